//! What has to go on working while one of Sluice's services is down: P5 and P11.

use fastrand::Rng;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use rustix::process::Signal;
use sluice_tests::{PodExt, Service, api, json, until, wait};

use super::{REPLICAS, delete, only_container, patch, signal};
use crate::admissions;
use crate::promises::Promise;
use crate::run::Run;
use crate::stage::{self, FILES, PORT};
use crate::workloads::{BYSTANDER, Place};

pub fn without(service: Service, meanwhile: impl FnOnce()) {
    struct Stopped(Service);
    impl Drop for Stopped {
        fn drop(&mut self) {
            api::patch(&self.0.deployment(), &json!({"spec": {"replicas": REPLICAS}})).ok();
        }
    }
    let stopped = Stopped(service);
    patch(&service.deployment(), &json!({"spec": {"replicas": 0}}));
    for pod in service.pods() {
        signal(&pod, only_container(&pod), Signal::KILL);
    }
    until("no replica runs", || service.pods().iter().all(|pod| pod.is_terminating() || !pod.is_ready()));
    meanwhile();
    drop(stopped);
    service.wait_settled();
}

/// P5: a pod starts, turns Ready, serves and can be deleted.
pub fn live_without_hub(run: &Run, rng: &mut Rng) {
    let name = format!("pair-alone-{}", rng.u16(..));
    let path = run.namespace.path::<Pod>(&name);
    until("a pod is admitted", || {
        let created = api::post(&run.namespace.path::<Pod>(""), &stage::pair().pod(&name));
        created.err().is_none_or(|refusal| refusal.code == 409)
    });
    until("it turns Ready and serves its file", || {
        let pod = api::get(&path).map(api::Reply::decode::<Pod>).ok().filter(Pod::is_ready);
        pod.and_then(|pod| pod.get(PORT, &format!("/{}", FILES[0])).ok()).is_some_and(|got| got.status == 200)
    });
    delete(&path);
    until("it is gone", || api::get(&path).is_err_and(|refusal| refusal.code == 404));
}

/// P5: only pods of a namespace that holds a set wait.
pub fn admit_without_webhook(run: &Run) {
    let broken = |what: String| run.observer.report(Promise::P5.broken(what), "with no webhook");
    if let Err(refusal) = admissions::attempt(&run.places.of(Place::Chart).name) {
        broken(format!("a pod was refused in a namespace with no written set: {refusal}"));
    }
    if admissions::attempt(&run.namespace.name).is_ok_and(|injected| !injected) {
        broken("a pod was admitted without its files".into());
    }
    let world = run.observer.world();
    if let Some(pod) = world.live_pods().next() {
        let deleted = api::delete(&format!("{}?dryRun=All", run.namespace.path::<Pod>(pod.name())));
        if let Some(refusal) = deleted.err().filter(|refusal| refusal.code != 404) {
            broken(format!("a pod could not be deleted: {refusal}"));
        }
    }
}

/// P11: an adopted workload scales and rolls.
pub fn roll_bystander(run: &Run, rng: &mut Rng) {
    let _turn = run.rolling.lock();
    let namespace = run.places.of(Place::Chart);
    let broken = |what: &str, why: &str| run.observer.report(Promise::P11.broken(what), why);
    let path = namespace.path::<Deployment>(BYSTANDER.name);
    let template = json!({"metadata": {"annotations": {"restarted": rng.u64(..).to_string()}}});
    let replicas = rng.usize(1..=2);
    patch(&path, &json!({"spec": {"replicas": replicas, "template": template}}));
    let started = std::time::Instant::now();
    wait::within(wait::LIMIT * 2, "the verdict on the workload", || {
        let deployment = api::get(&path).ok()?.decode::<Deployment>();
        let status =
            deployment.status.filter(|it| it.observed_generation == deployment.metadata.generation)?;
        let refusal = status.conditions.iter().flatten().find(|it| it.type_ == "ReplicaFailure");
        if let Some(refusal) = refusal {
            broken("an adopted workload's pod was refused", refusal.message.as_deref().unwrap_or_default());
        } else if started.elapsed() > wait::LIMIT {
            broken("an adopted workload did not roll", &format!("{status:?}"));
        } else if [status.replicas, status.updated_replicas, status.ready_replicas]
            != [Some(replicas as i32); 3]
        {
            return None;
        }
        Some(())
    });
}
