//! Faults of a whole node. Sluice's own pods are on every node, and go down with it like any others.

use fastrand::Rng;
use k8s_openapi::api::core::v1::Pod;
use sluice_api::names::INJECT;
use sluice_tests::{App, Node, PodExt, Service, api, json, until};

use super::delete;
use crate::admissions;
use crate::marks::{Upset, upsetting};
use crate::run::Run;

pub fn restart_kubelet(run: &Run, rng: &mut Rng) {
    upset(run, &Node::first(), Upset::Unready, rng, |_| run.disruption.restart_kubelet());
}

pub fn reboot(run: &Run, rng: &mut Rng) {
    upset(run, &worker(rng), Upset::Off, rng, |node| drop(node.cut_power()));
}

/// The node stays off until its pods have been given up, and then comes back empty.
pub fn lose(run: &Run, rng: &mut Rng) {
    upset(run, &worker(rng), Upset::Off, rng, |node| {
        let cut = node.cut_power();
        cut.wait_noticed();
        cut.give_up();
        let pods = format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{}", node.0);
        until("its pods are gone", || api::get(&pods).is_ok_and(|list| list.body["items"] == json!([])));
    });
}

/// A PodDisruptionBudget may hold the drain up for longer than its administrator waits.
pub fn drain(run: &Run, rng: &mut Rng) {
    upset(run, &worker(rng), Upset::Drained, rng, |node| {
        let cordon = node.cordon();
        let output = cordon.drain(&["--delete-emptydir-data", "--timeout=20s"]).output();
        assert!(output.code == 0 || output.stdout.contains("evicting pod"), "{output:?}");
    });
}

fn worker(rng: &mut Rng) -> Node {
    rng.choice(Node::workers()).expect("the cluster has several nodes")
}

fn upset(run: &Run, node: &Node, upset: Upset, rng: &mut Rng, fault: impl FnOnce(&Node)) {
    upsetting(node, upset, || {
        fault(node);
        await_kubelet(node, rng);
        Service::ALL.into_iter().for_each(Service::wait_settled);
    });
    admissions::await_steady(run.namespace);
}

/// A new kubelet first reports every pod as unready, and then probes them. By the time that it has started
/// a new pod it has been over the old ones.
fn await_kubelet(node: &Node, rng: &mut Rng) {
    let (pods, name) = ("/api/v1/namespaces/default/pods", format!("after-the-kubelet-{}", rng.u32(..)));
    let app = App::new("probe", 1).label(INJECT, "false");
    let pod = app.spec(json!({"nodeSelector": {"kubernetes.io/hostname": node.0}})).pod(&name);
    until("a pod is created", || api::post(pods, &pod).err().is_none_or(|refusal| refusal.code == 409));
    let path = format!("{pods}/{name}");
    until("it is Ready", || api::get(&path).is_ok_and(|reply| reply.decode::<Pod>().is_ready()));
    delete(&path);
    until("it is gone", || api::get(&path).is_err_and(|refusal| refusal.code == 404));
}
