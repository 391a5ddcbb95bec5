//! Random edits, scaling, failures, commands, lost writes and stale views, with the promises checked at
//! every step. A view is a past state of the pods, never older than the leader's previous view; a new
//! leader lists afresh.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::json;
use sluice_api::command::{Commands, Promote};
use sluice_api::condition::Reason;
use sluice_api::pod_status::Phase;
use sluice_api::revision::Id;
use sluice_api::spec::Amount;
use sluice_rollout::pod::State;
use sluice_rollout::{Decision, history};

use crate::world::{ModelPod, World};

type Pods = BTreeMap<String, ModelPod>;

struct Run {
    rng: Rng,
    world: World,
    /// States of the pods that the leader has yet to see. The first is the one that it saw last.
    backlog: Vec<Pods>,
    /// A pass that has written its status and then stalled.
    stalled: Option<(Decision, Pods)>,
    reasons: BTreeSet<&'static str>,
}

fn zone(pod: &ModelPod) -> Option<&String> {
    pod.pod.labels.get("zone")
}

fn share(amount: &Amount, total: usize) -> usize {
    (amount.of(total as u32).unwrap() as usize).min(total)
}

impl Run {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let steps = [
            json!([]),
            json!([]),
            json!([{"pods": 1, "bakeSeconds": 20}, {"pods": "50%", "manual": rng.bool()}]),
        ];
        let strategy = json!({
            "maxUnavailable": rng.choice([json!(1), json!(2), json!("30%")]),
            "matchLabelKeys": ["zone"],
            "minReadySeconds": rng.choice([0, 0, 5]),
            "autoRollback": rng.u8(..4) > 0,
            "steps": rng.choice(steps),
        });
        let mut world = World::new(rng.u32(1..12), strategy);
        world.set.spec.revision_history_limit = 1;
        for pod in world.pods.values_mut().filter(|_| rng.u8(..3) == 0) {
            pod.pod.labels.insert("zone".into(), "z".into());
        }
        Self { rng, backlog: vec![world.pods.clone()], world, stalled: None, reasons: BTreeSet::new() }
    }

    fn step(&mut self) {
        let Self { rng, world, .. } = self;
        let name = rng.choice(world.pods.keys()).cloned();
        let now = world.now;
        match (rng.u8(..100), name) {
            (0..3, _) => world.edit(rng.choice(["a", "b", "c", "d", "refused", "crash", "crash2"]).unwrap()),
            (3..5, _) => {
                let partitions =
                    [Amount::Count(0), Amount::Count(0), Amount::Count(2), Amount::Percent("50%".into())];
                world.set.spec.update_strategy.partition = rng.choice(partitions).unwrap();
            }
            (5..8, _) => {
                let status = world.status();
                let attempt = status.rollout.as_ref().unwrap().attempt;
                let mut commands = Commands { attempt, ..Commands::default() };
                match rng.u8(..7) {
                    0 => commands.pause = true,
                    1 => commands.abort = true,
                    2 => commands.attempt += 1,
                    3 => commands.promote = status.step.as_ref().map(|step| Promote::Through(step.number)),
                    4 => {
                        commands.rollback =
                            world.history().iter().find(|s| s.fate.promotion.is_some()).map(|s| s.id)
                    }
                    _ => {}
                }
                world.command(commands);
            }
            (8..11, _) if world.pods.len() < 20 => {
                for _ in 0..rng.u8(1..4) {
                    world.create_pod(world.status().start_revision.unwrap());
                }
            }
            (11..15, Some(name)) => drop(world.pods.remove(&name)),
            (15..17, Some(name)) => {
                world.pods.get_mut(&name).unwrap().set_health(State::Running(now), false, now)
            }
            (17..20, Some(name)) => world.pods.get_mut(&name).unwrap().connected = rng.u8(..3) > 0,
            (20..28, _) => world.wait(rng.i64(1..20)),
            (28..30, _) => self.collect(),
            (30..33, _) => {
                if let Some((decision, seen)) = self.stalled.take() {
                    let late = Decision { fates: Vec::new(), lapsed_commands: Vec::new(), ..decision };
                    world.carry_out(&late, &seen);
                }
            }
            (33..35, _) => self.backlog.clear(),
            (35..65, Some(name)) => world.run_agent(&name),
            _ => self.pass(),
        }
        self.backlog.push(self.world.pods.clone());
    }

    fn pass(&mut self) {
        let fresh = self.backlog.len() - 1;
        let seen = if self.rng.bool() { fresh } else { self.rng.usize(..=fresh) };
        self.backlog.drain(..seen);
        let view = self.backlog[0].clone();
        let before = self.world.status().reservations.clone();
        let (start, current) = (self.world.status().start_revision, self.world.status().current_revision);
        let decision = self.world.decide(&view);
        self.reasons.insert(self.world.reason().as_str());

        let update = decision.status.update_revision;
        if decision.status.start_revision == update
            && start != update
            && self.world.set.spec.update_strategy.partition != Amount::Count(0)
        {
            assert_eq!(current, update, "P2: new pods start on a revision that the partition holds");
        }
        let new: Vec<_> = decision.status.reservations.iter().filter(|new| !before.contains(new)).collect();
        for reservation in &new {
            self.check_move(&view, &view[&reservation.pod], reservation.revision);
        }
        let confirmed = |pod: &&ModelPod| {
            pod.phase() == Some(Phase::Accepted) && Some(pod.revision()) == update && pod.pod.ready
        };
        assert!(decision.status.updated_replicas as usize <= view.values().filter(confirmed).count(), "P3");

        if self.rng.u8(..5) == 0 {
            self.stalled = Some((decision, view));
        } else {
            self.world.carry_out(&decision, &view);
        }
    }

    /// P2. What Sluice itself has done counts as it really is, however stale the view. Failures and scaling
    /// count as far as the leader can know of them.
    fn check_move(&self, view: &Pods, moved: &ModelPod, to: Id) {
        let (status, strategy) = (self.world.status(), &self.world.set.spec.update_strategy);
        let group: Vec<_> = view.values().filter(|pod| zone(pod) == zone(moved)).collect();
        let real = |pod: &ModelPod| self.world.pods.get(&pod.pod.name);
        let reserved = |pod: &ModelPod| {
            let outstanding =
                |number| real(pod).is_none_or(|real| real.membership().assignment.number < number);
            status.reservations.iter().find(|r| r.pod == pod.pod.name && outstanding(r.number))
        };
        let is_out = |pod: &ModelPod| {
            !pod.pod.ready
                || pod.phase() == Some(Phase::Refused)
                || real(pod).is_some_and(ModelPod::in_flight)
        };
        let recent =
            |since| self.world.now.duration_since(since).as_secs() < strategy.min_ready_seconds.into();
        let was_available = !is_out(moved)
            && !moved.in_flight()
            && status
                .reservations
                .iter()
                .any(|r| r.pod == moved.pod.name && r.number == moved.membership().assignment.number + 1)
            && !recent(moved.pod.ready_changed)
            && !moved.report.as_ref().and_then(|report| report.since).is_some_and(recent);
        if was_available {
            let out = group.iter().filter(|pod| is_out(pod) || reserved(pod).is_some()).count();
            assert!(
                out <= share(&strategy.max_unavailable, group.len()),
                "P2: {out} of {} are unavailable",
                group.len()
            );
        }
        let had_it = real(moved).is_some_and(|real| real.revision() == to) || moved.revision() == to;
        if Some(to) != status.current_revision && !had_it {
            assert_eq!(
                (Some(to), &status.failure),
                (status.update_revision, &None),
                "P2: only the live target is given"
            );
            let has_it = |pod: &&&ModelPod| {
                reserved(pod).map(|r| r.revision).or(real(pod).map(ModelPod::revision)) == Some(to)
            };
            let step = status.step.as_ref().and_then(|step| strategy.steps.get(step.number as usize - 1));
            let allowed = (group.len() - share(&strategy.partition, group.len()))
                .min(step.map_or(usize::MAX, |step| share(&step.pods, group.len())));
            assert!(
                group.iter().filter(has_it).count() <= allowed,
                "P2: more than {allowed} have the update"
            );
        }
    }

    /// P7. The grace period lets the view catch up.
    fn collect(&mut self) {
        let world = &mut self.world;
        let by_pods =
            world.pods.values().flat_map(|pod| history::used_by(&pod.pod, "web", pod.report.as_ref()));
        let in_use = by_pods.chain(history::named_in(world.status())).collect();
        let surplus = world.history().surplus(&in_use, world.set.spec.revision_history_limit);
        world.revisions.retain(|id, _| !surplus.contains(id));
        let status = world.status();
        let needed = (world.pods.values().flat_map(|pod| [pod.revision(), pod.membership().injected.start]))
            .chain(
                [status.current_revision, status.update_revision, status.start_revision]
                    .into_iter()
                    .flatten(),
            )
            .chain(status.reservations.iter().map(|reservation| reservation.revision));
        needed.for_each(|id| assert!(world.revisions.contains_key(&id), "P7: {id} was removed"));
        assert!(world.revisions.len() <= BTreeSet::len(&in_use) + 1);
        (self.backlog, self.stalled) = (Vec::new(), None);
    }

    /// P4. Whatever state the pods are in, a good revision reaches them all.
    fn repair(&mut self) {
        let world = &mut self.world;
        world.pods.values_mut().for_each(|pod| pod.connected = true);
        world.set.spec.update_strategy.partition = Amount::Count(0);
        world.set.spec.update_strategy.steps.clear();
        world.edit("good");
        for _ in 0..50 {
            world.settle();
            world.wait(5);
        }
        assert_eq!(world.reason(), Reason::RolledOut, "P4: {}", world.versions());
        assert!(
            world.pods.values().all(|pod| world.version(pod.revision()) == "good" && pod.pod.ready),
            "P4"
        );
    }
}

#[test]
fn promises_hold_through_random_histories() {
    let seeds = std::env::var("SLUICE_SEEDS").map_or(150, |seeds| seeds.parse().unwrap());
    let mut reasons = BTreeSet::new();
    for seed in 0..seeds {
        let run = std::panic::catch_unwind(|| {
            let mut run = Run::new(seed);
            (0..400).for_each(|_| run.step());
            run.repair();
            run.reasons
        });
        reasons.extend(run.unwrap_or_else(|_| panic!("seed {seed} breaks a promise")));
    }
    let expected = [
        "Aborted",
        "AwaitingPromotion",
        "Baking",
        "CrashLooping",
        "PartitionHeld",
        "Paused",
        "Refused",
        "RolledBack",
        "Unhealthy",
    ];
    assert!(reasons.is_superset(&expected.into()), "the histories reach only {reasons:?}");
}
