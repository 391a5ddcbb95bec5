//! Breaking promises on purpose once the run is over, to show that the observer would have noticed.
//! It is not told: each violation is made in the real cluster, and has to turn up in its list.

use std::fs;
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use rustix::process::Signal;
use sluice_api::names::{self, AGENT_CONTAINER};
use sluice_api::pod::Assignment;
use sluice_proto::layout::{ROOT, view_dir};
use sluice_tests::{
    Admission, Answer, Namespace, Node, PodExt, Service, api, config_map, eventually, json, until,
};

use crate::conduct::SECRET;
use crate::faults::{limits, outage, patch, signal};
use crate::promises::{Promise, REPAIR};
use crate::run::Run;
use crate::stage::{self, FILES, HOOK, HOT};
use crate::workloads::promises::SILENCE;
use crate::workloads::{EVICTED, Place, SHARED, SINGLE, SURGING, Workload, requests};

/// Returns how many were planted. It panics if one goes unnoticed.
pub fn plant_all(run: &Run) -> usize {
    let mut planted = among_agents(run);
    // A leader would mend or report these before they became violations.
    outage::without(Service::Reconciler, || planted += among_workloads(run));
    planted
}

type Plant<'a> = (Promise, &'a str, &'a dyn Fn());

fn plant(run: &Run, plants: &[Plant]) -> usize {
    for (promise, what, plant) in plants {
        let known = run.observer.violations().len();
        run.observer.log(format_args!("planting {what}"));
        plant();
        until(&format!("the observer catches {what}"), || {
            run.observer.violations()[known..].iter().any(|violation| violation.promise == *promise)
        });
    }
    plants.len()
}

fn among_agents(run: &Run) -> usize {
    let world = eventually("a pod of each set has confirmed", || {
        let world = run.observer.world();
        let is_steady = |set| world.members(set).all(|(pod, m)| m.is_confirmed() && pod.object.is_ready());
        (is_steady(HOT.name) && is_steady(HOOK.name) && world.live_pods().all(|pod| pod.reboots == 0))
            .then(|| world.clone())
    });
    let (pod, member) = world.members(HOT.name).next().expect("the set has pods");
    let (other, _) = world.members(HOOK.name).next().expect("the set has pods");
    let directory = view_dir(ROOT.as_ref(), HOT.name, 0);
    let directory = pod.object.path(AGENT_CONTAINER, &directory.to_string_lossy()).expect("the agent runs");
    let overwrite =
        |files: &[&str]| files.iter().for_each(|file| fs::write(directory.join(file), "x").unwrap());
    let current = run.namespace.path::<ConfigMap>(&member.target.revision.object_name(HOT.name));
    let assignment = Assignment { number: member.target.number + 1, ..Assignment::default() };
    let forged = json!({"metadata": {
        "labels": {names::revision(HOT.name): "0000000000000000"},
        "annotations": {names::assignment(HOT.name): json!(assignment).to_string()},
    }});

    let plants: [Plant; 5] = [
        (Promise::P1, "one file from elsewhere", &|| overwrite(&FILES[..1])),
        (Promise::P3, "files other than the confirmed ones", &|| overwrite(&FILES)),
        (Promise::P7, "the current revision removed", &|| drop(api::delete(&current).unwrap())),
        (Promise::Restart, "an application killed", &|| signal(&other.object, "main", Signal::KILL).unwrap()),
        (Promise::P2, "a pod given a revision that is not due", &|| {
            patch(&run.namespace.path::<Pod>(pod.name()), &forged);
        }),
    ];
    plant(run, &plants)
}

fn among_workloads(run: &Run) -> usize {
    let [adopted, written, chart] =
        [Place::Adopted, Place::Written, Place::Chart].map(|it| run.places.of(it));
    until("no fault explains a loss any more", || {
        run.are_proxies_right() && run.observer.scene().workloads().all(|(_, group)| group.mishaps.is_empty())
    });
    let scene = run.observer.scene();
    let pods = |workload: Workload| scene.group(workload).live_pods().map(|pod| &*pod.object);
    let take = |namespace: &Namespace, pod: &Pod| namespace.delete::<Pod>(pod.name());
    let no_pods = || json!({"pods": "0"});
    let refusing = |probe: &dyn Fn()| {
        let _webhook = Admission::start(chart, "CREATE", "pods", |_| Answer::Refuse(403, "planted"));
        probe();
    };
    let start_on_a_bad_copy = |name: &str| {
        adopted.apply(config_map("planted", stage::data(&SHARED.stamp(0, true))));
        let volumes = json!({"volumes": [{"name": "config", "configMap": {"name": "planted"}}]});
        adopted.apply(SURGING.app().spec(volumes).label(names::INJECT, "false").pod(name));
        until("the pod is seen", || run.observer.scene().group(SURGING).pods.contains_key(name));
    };
    let a_little = Duration::from_secs(1);
    let log = Node::first().directory().join("log/pods/planted.log");

    let planted = plant(
        run,
        &[
            (Promise::P5, "a pod refused where no set was written", &|| {
                refusing(&|| outage::admit_without_webhook(run))
            }),
            (Promise::P11, "an adopted workload that cannot roll", &|| {
                refusing(&|| outage::roll_bystander(run, &mut fastrand::Rng::new()));
            }),
            (Promise::P8, "a source edited", &|| {
                adopted.patch::<ConfigMap>(SHARED.name, json!({"data": {"d": ""}}))
            }),
            (Promise::P9, "a Secret's value in a ConfigMap", &|| {
                drop(chart.apply(config_map("planted", json!({"x": SECRET}))))
            }),
            (Promise::P9, "a Secret's value in a log", &|| fs::write(&log, SECRET).unwrap()),
            (Promise::P10, "a request that fails", &|| {
                let closed = pods(SINGLE).map(|pod| format!("{}:{}", pod.ip(), stage::PORT + 1));
                closed.for_each(|address| _ = requests::ask(run, SINGLE, &address));
            }),
            (Promise::P10, "a pod taken with no surge", &|| {
                pods(SURGING).take(1).for_each(|pod| take(adopted, pod))
            }),
            (Promise::P12, "a second pod taken while the first is refused", &|| {
                limits::with_quota(written, no_pods(), || {
                    pods(EVICTED).take(2).for_each(|pod| take(written, pod))
                });
            }),
            (Promise::P2, "two canaries", &|| {
                ["planted-1", "planted-2"].into_iter().for_each(start_on_a_bad_copy)
            }),
            (Promise::P13, "a minute's silence about them", &|| run.observer.skip(SILENCE + a_little)),
            (Promise::P4, "no repair of them", &|| run.observer.skip(REPAIR)),
        ],
    );
    fs::remove_file(log).unwrap();
    adopted.kubectl(&["delete", "pod", "planted-1", "planted-2", "--wait=false"]).succeeds();
    planted
}
