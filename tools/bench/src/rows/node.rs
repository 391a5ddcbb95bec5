//! The rows with real pods, on the cluster's node. Files are read through `/proc`, as the container sees them.

use std::thread;
use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use sluice_api::names;
use sluice_tests::{App, Namespace, PodExt, Service, json, until};

use super::MIB;
use crate::gauge::{self, pause, poll, seconds};
use crate::options::{Options, Row};
use crate::report::{self, Samples, Target, Unit};
use crate::run::Run;
use crate::stage::edit::{Edit, SetName};

const PODS: usize = 10;
/// The kubelet goes over a pod a few more times just after it has turned Ready.
const SETTLE: Duration = Duration::from_secs(10);

pub fn measure(run: &Run, options: &Options) {
    let part = |rows: &[Row], name, measure: &dyn Fn(&Namespace)| {
        if options.wants_any(rows) {
            run.part(name, || in_namespace(measure));
        }
    };
    part(&[Row::Edit], "edit", &|namespace| edit(namespace, options.repeats));
    part(&[Row::Start], "start", &|namespace| start(namespace, options.repeats));
    part(&[Row::Rollout, Row::Memory], "rollout, memory", &|namespace| ten_pods(namespace, options));
}

pub fn in_namespace(measure: impl FnOnce(&Namespace)) {
    let namespace = Namespace::new("bench");
    measure(&namespace);
    // Its pods would take processor time from what follows.
    namespace.remove();
}

fn edit(namespace: &Namespace, repeats: usize) {
    let pods: Vec<_> = (0..repeats).map(|n| mounting(namespace, &format!("unaided-{n}"))).collect();
    thread::scope(|scope| {
        // This baseline only waits, for a minute, so the others run meanwhile.
        let unaided = pods.iter().map(|pod| {
            scope.spawn(move || {
                thread::sleep(SETTLE);
                edit_config_map(namespace, pod, false)
            })
        });
        let unaided: Vec<_> = unaided.collect();
        let (sluice, annotated) = edits(namespace, repeats * 7);
        let unaided = Samples::of(Unit::Seconds, unaided.into_iter().map(|edit| edit.join().unwrap()));
        report::heading("edit: from an edit to the file in a real pod");
        report::figure("inline data of a set", &sluice);
        report::figure("a ConfigMap, then annotating the pod", &annotated);
        report::figure("a ConfigMap alone", &unaided);
        report::ratio("time, to annotating", &sluice, &annotated, Target::AtMost(0.33));
        report::ratio("speed, to the ConfigMap alone", &unaided, &sluice, Target::AtLeast(500.0));
    });
}

/// A pod that mounts a ConfigMap of its own name, without Sluice.
fn mounting(namespace: &Namespace, name: &str) -> Pod {
    let data = json!({"config": Edit::new().content});
    namespace
        .apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}));
    let app = App::new(name, 1)
        .spec(json!({"volumes": [{"name": "config", "configMap": {"name": name}}]}))
        .container(json!({"volumeMounts": [{"name": "config", "mountPath": "/etc/app"}]}));
    run(namespace, &app, name)
}

pub fn run(namespace: &Namespace, app: &App, name: &str) -> Pod {
    namespace.apply(app.pod(name));
    poll(Duration::from_millis(25), || Some(namespace.pod(name)).filter(Pod::is_ready))
}

fn edits(namespace: &Namespace, count: usize) -> (Samples, Samples) {
    let set = namespace.create_set("single", Edit::new().spec());
    let (ours, theirs) = (run(namespace, &App::new("single", 1), "single"), mounting(namespace, "annotated"));
    let (mut sluice, mut annotated) = (Samples::new(Unit::Seconds), Samples::new(Unit::Seconds));
    for _ in 0..count {
        set.wait_ready(1);
        pause();
        let edit = Edit::new();
        sluice.push(seconds(|| {
            set.patch(edit.spec());
            await_file(&ours, &edit, Duration::from_millis(1));
        }));
        pause();
        annotated.push(edit_config_map(namespace, &theirs, true));
    }
    (sluice, annotated)
}

fn edit_config_map(namespace: &Namespace, pod: &Pod, annotate: bool) -> f64 {
    let edit = Edit::new();
    seconds(|| {
        namespace.patch::<ConfigMap>(pod.name(), json!({"data": {"config": edit.content}}));
        if annotate {
            let mark = json!({"metadata": {"annotations": {"edit": edit.content[..16]}}});
            namespace.patch::<Pod>(pod.name(), mark);
        }
        await_file(pod, &edit, Duration::from_millis(if annotate { 1 } else { 100 }));
    })
}

fn await_file(pod: &Pod, edit: &Edit, interval: Duration) {
    poll(interval, || pod.read("/etc/app/config").filter(|content| *content == edit.content));
}

fn start(namespace: &Namespace, repeats: usize) {
    let count = repeats * 3;
    namespace.create_set("injected", Edit::new().spec());
    let main = App::new("plain", 1).template()["spec"]["containers"][0].take();
    let seed = json!({"name": "seed", "image": main["image"], "command": ["true"]});
    let second = json!({"name": "second", "image": main["image"], "command": main["command"]});
    let mut sidecar = second.clone();
    sidecar["restartPolicy"] = json!("Always");
    // Pods get a token by default, and the kubelet waits for volumes only if a pod has any.
    let usual = |name| App::new(name, 1).spec(json!({"automountServiceAccountToken": true}));
    let plain = |spec| usual("plain").spec(spec);
    let mut shapes = [
        ("an injected pod", usual("injected")),
        ("a plain pod", plain(json!({}))),
        ("a plain pod with no volume, not even a token", App::new("plain", 1)),
        ("busybox as init container and sidecar", plain(json!({"initContainers": [seed, sidecar]}))),
        (
            "busybox as init container and second container",
            plain(json!({"initContainers": [seed], "containers": [main, second]})),
        ),
    ]
    .map(|(label, app)| (label, app, Samples::new(Unit::Seconds)));
    for round in 0..count {
        // The shapes after the first two only explain the difference between those.
        let measured = if round % 3 == 1 { shapes.len() } else { 2 };
        for (shape, (_, app, samples)) in shapes.iter_mut().enumerate().take(measured) {
            // The kubelet looks at its containers once a second, and a round must not fall in step with that.
            thread::sleep(Duration::from_secs(1).mul_f64(round as f64 / count as f64));
            let name = format!("start-{shape}-{round}");
            samples.push(seconds(|| drop(run(namespace, app, &name))));
        }
    }
    report::heading("start: from a real pod's creation to Ready");
    shapes.iter().for_each(|(label, _, samples)| report::figure(label, samples));
    let delay = shapes[0].2.median() - shapes[1].2.median();
    report::judge("longer than a plain pod", delay, Unit::Seconds, Target::AtMost(2.3));
}

fn ten_pods(namespace: &Namespace, options: &Options) {
    let set = namespace.create_set("web", Edit::new().spec());
    let pods = namespace.deploy(&App::new("web", PODS));
    set.wait_ready(PODS as u32);
    let rollout = |_| {
        pause();
        let edit = Edit::new();
        let seconds = edit.roll_out(&[SetName::new(&namespace.name, "web")], PODS).seconds;
        assert!(pods.iter().all(|pod| pod.read("/etc/app/config").as_ref() == Some(&edit.content)));
        seconds
    };
    let sluice = Samples::of(Unit::Seconds, (0..options.repeats * 3).map(rollout));
    if options.wants(Row::Memory) {
        report::heading("memory: resident, in real pods, idle after rollouts");
        memory("agent", &pods, Some(names::AGENT_CONTAINER), 5.0);
        report::figure("webhook", resident(&Service::Webhook.pods(), None));
        memory("syncer", &Service::Syncer.pods(), None, 20.0);
    }
    if options.wants(Row::Rollout) {
        namespace.deploy(&App::new("restarted", PODS));
        let sample = |_| {
            until("the old pods are gone", || namespace.list::<Pod>("app=restarted").len() == PODS);
            pause();
            seconds(|| restart(namespace, "restarted"))
        };
        let restart = Samples::of(Unit::Seconds, (0..options.repeats).map(sample));
        report::heading("rollout: ten real pods, from the edit to Ready");
        report::figure("HotUpdate, one at a time", &sluice);
        report::figure("a rolling restart, default strategy", &restart);
        report::ratio("speed", &restart, &sluice, Target::AtLeast(10.0));
    }
}

/// What `kubectl rollout restart` and `kubectl rollout status` do, without the time that kubectl takes to start.
pub fn restart(namespace: &Namespace, name: &str) {
    let mark = json!({"kubectl.kubernetes.io/restartedAt": jiff::Timestamp::now()});
    namespace.patch::<Deployment>(name, json!({"spec": {"template": {"metadata": {"annotations": mark}}}}));
    poll(Duration::from_millis(25), || {
        let Deployment { metadata, spec, status } = namespace.get(name)?;
        let (wanted, status) = (spec?.replicas, status?);
        let counts = [status.replicas, status.updated_replicas, status.available_replicas];
        (status.observed_generation == metadata.generation && counts == [wanted; 3]).then_some(())
    });
}

pub fn memory(label: &str, pods: &[Pod], container: Option<&str>, mebibytes: f64) {
    report::judge(label, resident(pods, container).median(), Unit::Bytes, Target::AtMost(mebibytes * MIB));
}

/// Of the named container, or else of each pod's first.
fn resident(pods: &[Pod], container: Option<&str>) -> Samples {
    let resident = pods.iter().map(|pod| {
        let container = container.unwrap_or(&pod.spec.as_ref().unwrap().containers[0].name);
        gauge::resident(pod.pid(container).expect("the container is running"))
    });
    Samples::of(Unit::Bytes, resident)
}
