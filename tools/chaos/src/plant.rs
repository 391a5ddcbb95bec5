//! Breaking promises on purpose once the run is over, to show that the observer would have noticed.
//! It is not told: each violation is made in the real cluster, and has to turn up in its list.

use std::fs;

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use rustix::process::Signal;
use sluice_api::names::{self, AGENT_CONTAINER};
use sluice_api::pod::Assignment;
use sluice_proto::layout::{ROOT, view_dir};
use sluice_tests::{PodExt, api, eventually, json, until};

use crate::faults::{patch, signal};
use crate::promises::Promise;
use crate::run::Run;
use crate::stage::{FILES, HOOK, HOT};

/// Returns how many were planted. It panics if one goes unnoticed.
pub fn plant_all(run: &Run) -> usize {
    let world = eventually("a pod of each set has confirmed", || {
        let world = run.observer.world();
        let is_steady = |set| world.members(set).all(|(pod, m)| m.is_confirmed() && pod.object.is_ready());
        (is_steady(HOT.name) && is_steady(HOOK.name)).then(|| world.clone())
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

    let plants: [(Promise, &str, &dyn Fn()); 5] = [
        (Promise::P1, "one file from elsewhere", &|| overwrite(&FILES[..1])),
        (Promise::P3, "files other than the confirmed ones", &|| overwrite(&FILES)),
        (Promise::P7, "the current revision removed", &|| drop(api::delete(&current).unwrap())),
        (Promise::Restart, "an application killed", &|| signal(&other.object, "main", Signal::KILL).unwrap()),
        (Promise::P2, "a pod given a revision that is not due", &|| {
            patch(&run.namespace.path::<Pod>(pod.name()), &forged);
        }),
    ];
    for (promise, what, plant) in plants {
        let known = run.observer.violations().len();
        run.observer.log(format_args!("planting {what}"));
        plant();
        until(&format!("the observer catches {what}"), || {
            run.observer.violations()[known..].iter().any(|violation| violation.promise == promise)
        });
    }
    plants.len()
}
