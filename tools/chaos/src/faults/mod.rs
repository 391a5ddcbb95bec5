//! Carrying out one fault, and waiting until Sluice has recovered from it. Processes are found by the
//! container ids of the cluster's own pods. Another fault may have the API server down, so every call is
//! repeated until it is answered.

pub mod limits;
mod nodes;
pub mod outage;

use std::fs::File;
use std::os::fd::AsRawFd;
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use rustix::process::{Pid, Signal, kill_process};
use sluice_api::names::AGENT_CONTAINER;
use sluice_tests::{PodExt, Program, SYSTEM, Service, Value, api, eventually, json, until};

use crate::run::Run;
use crate::schedule::Fault;
use crate::stage::ROLES;
use crate::workloads::requests;
use crate::{admissions, marks};

pub const REPLICAS: u32 = 2;
const HUB_PORT: &str = "8443";
/// An agent gives up on a silent hub after 30 s.
const PAST_KEEPALIVE: Duration = Duration::from_secs(35);

pub fn inflict(run: &Run, fault: Fault, rng: &mut Rng) {
    match fault {
        Fault::KillLeader => kill(Service::Reconciler, &leader(Service::Reconciler)),
        Fault::KillWebhook => {
            kill(Service::Webhook, &eventually("a webhook", || rng.choice(Service::Webhook.pods())));
            admissions::await_steady(run.namespace);
        }
        Fault::KillSyncer => {
            kill(Service::Syncer, &eventually("a syncer", || rng.choice(Service::Syncer.pods())));
        }
        Fault::KillAgent => kill_agent(run, rng),
        Fault::FreezeLeader => freeze_leader(rng),
        Fault::RestartKubelet => nodes::restart_kubelet(run, rng),
        Fault::RebootNode => nodes::reboot(run, rng),
        Fault::LoseNode => nodes::lose(run, rng),
        Fault::DrainNode => nodes::drain(run, rng),
        Fault::FillQuota => limits::fill_quota(run, rng),
        Fault::RefusePods => limits::refuse_pods(run, rng),
        Fault::ForbidEvictions => limits::forbid_evictions(run, rng),
        Fault::Freeze => limits::freeze(run, rng),
        Fault::CutOffAgent => cut_off(run, rng),
        Fault::DeleteRevision => delete_revision(run, rng),
        Fault::RotateCa => rotate_ca(run),
        Fault::RestartApiServer => {
            run.disruption.restart_api_server();
            admissions::await_steady(run.namespace);
        }
        Fault::Upgrade => {
            let template = json!({"metadata": {"annotations": {"upgrade": rng.u64(..).to_string()}}});
            for service in Service::ALL {
                patch(&service.deployment(), &json!({"spec": {"template": template}}));
            }
            Service::ALL.into_iter().for_each(Service::wait_settled);
        }
        Fault::StopHubs => outage::without(Service::Reconciler, || {
            outage::live_without_hub(run, rng);
            outage::roll_bystander(run, rng);
        }),
        Fault::StopWebhooks => {
            outage::without(Service::Webhook, || {
                outage::admit_without_webhook(run);
                outage::roll_bystander(run, rng);
            });
            admissions::await_steady(run.namespace);
        }
    }
    if fault.misleads_proxies() {
        requests::await_proxy(run);
    }
    if fault.may_change_the_leader() {
        leader(Service::Reconciler);
    }
}

#[track_caller]
pub fn patch(path: &str, patch: &Value) {
    until(&format!("{path} is patched"), || api::patch(path, patch).is_ok());
}

#[track_caller]
fn delete(path: &str) {
    until(&format!("{path} is deleted"), || api::delete(path).err().is_none_or(|error| error.code == 404));
}

pub fn signal(pod: &Pod, container: &str, signal: Signal) -> Option<()> {
    kill_process(Pid::from_raw(pod.pid(container)?.try_into().ok()?)?, signal).ok()
}

fn only_container(pod: &Pod) -> &str {
    pod.spec.as_ref().map_or("", |spec| &spec.containers[0].name)
}

fn lease(service: Service) -> Option<LeaseSpec> {
    let path = format!("/apis/coordination.k8s.io/v1/namespaces/{SYSTEM}/leases/{}", service.name());
    api::get(&path).ok()?.decode::<Lease>().spec
}

/// The pod that holds the lease, once it has been seen to renew it.
fn leader(service: Service) -> Pod {
    let asked = Timestamp::now();
    eventually("a leader renews its lease", || {
        let lease =
            lease(service).filter(|lease| lease.renew_time.as_ref().is_some_and(|at| at.0 > asked))?;
        service.pods().into_iter().find(|pod| Some(pod.name()) == lease.holder_identity.as_deref())
    })
}

/// A pod's first death restarts its container. Its second takes the pod along, as a lost node would,
/// since the kubelet would now back off.
fn kill(service: Service, pod: &Pod) {
    let path = format!("/api/v1/namespaces/{SYSTEM}/pods/{}", pod.name());
    signal(pod, only_container(pod), Signal::KILL).expect("the service is running");
    if pod.restarts() == 0 {
        until("the container restarts", || {
            api::get(&path).is_ok_and(|now| now.decode::<Pod>().restarts() > 0)
        });
    } else {
        delete(&format!("{path}?gracePeriodSeconds=0"));
    }
    service.wait_settled();
}

fn kill_agent(run: &Run, rng: &mut Rng) {
    eventually("an agent is killed", || {
        let world = run.observer.world();
        let pod = &rng.choice(world.live_pods().collect::<Vec<_>>())?.object;
        // From the third death on, the kubelet's back-off would be most of what is tested.
        pod.container(AGENT_CONTAINER).filter(|agent| agent.restart_count < 2)?;
        signal(pod, AGENT_CONTAINER, Signal::KILL)
    });
}

fn freeze_leader(rng: &mut Rng) {
    struct Frozen(Pod);
    impl Drop for Frozen {
        fn drop(&mut self) {
            signal(&self.0, only_container(&self.0), Signal::CONT);
        }
    }
    let frozen = Frozen(leader(Service::Reconciler));
    signal(&frozen.0, only_container(&frozen.0), Signal::STOP).expect("the leader is running");
    until("the other replica leads", || {
        let holder = lease(Service::Reconciler).and_then(|lease| lease.holder_identity);
        holder.is_some_and(|holder| holder != frozen.0.name())
    });
    sleep(Duration::from_millis(rng.u64(..2000)));
    drop(frozen);
    Service::Reconciler.wait_settled();
}

/// Swallows or resets one pod's packets to the hub, by a rule in that pod's own network namespace.
fn cut_off(run: &Run, rng: &mut Rng) {
    let network = eventually("a pod with a network", || {
        let world = run.observer.world();
        let pid = rng.choice(world.live_pods().collect::<Vec<_>>())?.object.pid(AGENT_CONTAINER)?;
        File::open(format!("/proc/{pid}/ns/net")).ok()
    });
    let (target, time) = match rng.u8(..20) {
        0 => (&["DROP"][..], PAST_KEEPALIVE),
        1..10 => (&["DROP"][..], Duration::from_secs(rng.u64(2..8))),
        _ => (&["REJECT", "--reject-with", "tcp-reset"][..], Duration::from_secs(rng.u64(2..12))),
    };
    let enter = format!("--net=/proc/{}/fd/{}", std::process::id(), network.as_raw_fd());
    let iptables = |verb| {
        let rule = [&enter, "iptables", "--wait", verb, "OUTPUT", "-p", "tcp", "--dport", HUB_PORT, "-j"];
        Program::new("nsenter").args(&rule).args(target).succeeds()
    };
    iptables("--append");
    sleep(time);
    iptables("--delete");
}

fn delete_revision(run: &Run, rng: &mut Rng) {
    // The fault before this one ended with a renewal. By the next, the leader has read the revisions in use.
    leader(Service::Reconciler);
    let (id, path, uid) = eventually("a revision in use is marked", || {
        let world = run.observer.world();
        let id = rng.choice(world.in_use().into_keys())?;
        let role =
            ROLES.into_iter().find(|role| world.stamp(id).is_some_and(|s| s.starts_with(role.name)))?;
        let path = run.namespace.path::<ConfigMap>(&id.object_name(role.name));
        let marked = api::patch(&path, &marks::doom()).ok()?;
        Some((id, path, marked.decode::<ConfigMap>().metadata.uid))
    });
    delete(&path);
    until("the revision is back, or out of use", || {
        api::get(&path).is_ok_and(|reply| reply.decode::<ConfigMap>().metadata.uid != uid)
            || !run.observer.world().in_use().contains_key(&id)
    });
}

fn rotate_ca(run: &Run) {
    const STAGE: &str = "sluice.dev/rotation-stage";
    let path = format!("/api/v1/namespaces/{SYSTEM}/secrets/sluice-ca");
    let annotation = |key: &str| api::get(&path).ok()?.decode::<Secret>().metadata.annotations?.remove(key);
    patch(&path, &json!({"metadata": {"annotations": {"sluice.dev/rotate": "staged"}}}));
    let published = eventually("both CAs are trusted", || annotation("sluice.dev/rotation-published"));
    // The hours that a rotation would wait for mounted bundles are cut short: any edit of a pod makes
    // the kubelet refresh them.
    let edit = json!({"metadata": {"annotations": {"rotation": published}}});
    for pod in run.observer.world().live_pods() {
        api::patch(&run.namespace.path::<Pod>(pod.name()), &edit).ok();
    }
    until("the old CA is dropped", || annotation(STAGE).is_some_and(|stage| stage == "Steady"));
}
