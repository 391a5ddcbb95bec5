//! What users do meanwhile: each set is edited again and again, and pods come and go. An edit that is
//! not overtaken by the next must reach its end, rolled out or rolled back, whatever the faults.

use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use k8s_openapi::api::core::v1::Pod;
use sluice_api::condition::{Kind, Reason};
use sluice_api::names::AGENT_CONTAINER;
use sluice_tests::{PodExt, api, json, until};

use crate::promises::Promise;
use crate::run::Run;
use crate::stage::{self, BAD, HOOK, Role};
use crate::world::World;

pub const ROLLOUT_LIMIT: Duration = Duration::from_secs(180);

#[derive(Default)]
pub struct Tally {
    pub edits: u32,
    pub rolled_out: u32,
    pub rolled_back: u32,
}

pub fn keep_editing(run: &Run, role: Role, mut rng: Rng) -> Tally {
    let mut tally = Tally::default();
    loop {
        // The last edit is a good one for every pod.
        let last = run.is_ending();
        let bad = !last && role.loads() && rng.u8(..4) == 0;
        let partition = if last || role == HOOK { 0 } else { rng.u32(..3) };
        tally.edits += 1;
        let world = run.observer.world();
        let current = world.sets[role.name].status.current_revision.and_then(|id| world.stamp(id));
        let reverted = if current.is_some() && !last && !bad && rng.u8(..8) == 0 { current } else { None };
        let stamp = reverted.map_or_else(|| role.stamp(tally.edits, bad), str::to_owned);
        let edit =
            |partition| until("the edit is stored", || role.edit(run.namespace, &stamp, partition).is_ok());
        edit(partition);
        let patience = match rng.u8(..8) {
            _ if last => None,
            0 => None,
            1 | 2 => Some(Duration::from_millis(rng.u64(..3000))),
            _ => Some(Duration::from_secs(rng.u64(8..20))),
        };
        let mut ended = await_end(run, role, &stamp, partition, patience);
        if ended && partition > 0 && !bad {
            sleep(Duration::from_millis(rng.u64(1000..4000)));
            edit(0);
            ended = await_end(run, role, &stamp, 0, patience);
        }
        if ended {
            *(if bad { &mut tally.rolled_back } else { &mut tally.rolled_out }) += 1;
        }
        if last {
            return tally;
        }
        if ended {
            sleep(Duration::from_millis(rng.u64(2000..4000)));
        }
    }
}

/// Whether the rollout ended before the user's `patience` did.
fn await_end(run: &Run, role: Role, stamp: &str, partition: u32, patience: Option<Duration>) -> bool {
    let started = Instant::now();
    loop {
        let world = run.observer.world();
        if has_ended(&world, role, stamp, partition) {
            return true;
        }
        if patience.is_some_and(|patience| started.elapsed() > patience) {
            return false;
        }
        let status = &world.sets[role.name].status;
        let is_seen = status.update_revision.and_then(|id| world.stamp(id)) == Some(stamp);
        // Edits that overtake one another can make a long row of failures, and the set then asks for this.
        if is_seen && !stamp.contains(BAD) && status.reason(Kind::Ready) == Some(Reason::BackingOff) {
            run.namespace.plugin(&["retry", role.name]).output();
            sleep(Duration::from_secs(3));
        }
        let is_moving = world
            .members(role.name)
            .any(|(_, member)| member.target.number > 0 && world.now - member.targeted_at < ROLLOUT_LIMIT);
        // While faults last they can hold a rollout up for long, but not keep it from moving.
        if started.elapsed() > ROLLOUT_LIMIT * if is_moving { 3 } else { 1 } {
            let ready = world.sets[role.name].status.condition(Kind::Ready);
            let stuck = Promise::P4.broken(format!("the rollout of {stamp} is stuck"));
            run.observer.report(stuck, ready.map_or("", |ready| &ready.message));
            return false;
        }
        sleep(Duration::from_millis(100));
    }
}

fn has_ended(world: &World, role: Role, stamp: &str, partition: u32) -> bool {
    let set = &world.sets[role.name];
    let status = &set.status;
    let is_seen = status.observed_generation == set.generation
        && set.strategy.partition.of(0) == Some(partition)
        && status.update_revision.and_then(|id| world.stamp(id)) == Some(stamp);
    let is_undone = |failed| {
        world.members(role.name).all(|(_, member)| {
            member.target.revision != failed && (member.is_confirmed() || member.target.number == 0)
        })
    };
    is_seen && status.failed_revision.map_or(status.is(Kind::Ready), is_undone)
}

/// Deletes pods and resizes a Deployment. Returns how often.
pub fn keep_churning(run: &Run, mut rng: Rng) -> u32 {
    let pair = stage::pair();
    let scale = format!("/apis/apps/v1/namespaces/{}/deployments/{}/scale", run.namespace.name, pair.name);
    let mut changes = 0;
    while !run.is_ending() {
        let world = run.observer.world();
        let mut pods: Vec<_> = world.live_pods().map(|pod| &*pod.object).collect();
        pods.retain(|pod| pod.metadata.owner_references.is_some());
        rng.shuffle(&mut pods);
        // Agents that have died twice are killed no more, so their pods make room first.
        pods.sort_by_key(|pod| pod.container(AGENT_CONTAINER).is_none_or(|agent| agent.restart_count < 2));
        let done = match pods.first() {
            Some(pod) if rng.u8(..5) > 0 => api::delete(&run.namespace.path::<Pod>(pod.name())),
            _ => api::patch(&scale, &json!({"spec": {"replicas": rng.usize(3..=pair.replicas + 2)}})),
        };
        changes += u32::from(done.is_ok());
        sleep(Duration::from_millis(rng.u64(5000..11000)));
    }
    changes
}
