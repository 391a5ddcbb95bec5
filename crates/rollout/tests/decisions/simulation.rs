//! Random edits, scaling, failures, refusals, commands, reboots, lost writes and stale views, with the promises
//! checked at every step. A view is a past state of the pods, never older than the leader's previous view; a new
//! leader lists afresh.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};
use sluice_api::command::{Commands, Promote};
use sluice_api::condition::Reason;
use sluice_api::spec::{Amount, Effect};
use sluice_rollout::Decision;
use sluice_rollout::budget::DisruptionBudget;
use sluice_rollout::notes::Notes;
use sluice_rollout::pod::State;
use sluice_rollout::workload::Strategy;

use crate::model::{Bug, EditPolicy, Fault, Pods, Set, Shape, World};

const SEEDS: u64 = 400;
const STEPS: u32 = 400;

struct Run {
    rng: Rng,
    world: World,
    /// States of the pods that the leader has yet to see. The first is the one that it saw last.
    backlog: Vec<Pods>,
    /// The assignments of a pass that has written its status and then stalled.
    stalled: Option<(usize, Decision, Pods)>,
    reasons: BTreeSet<&'static str>,
}

fn strategy(rng: &mut Rng) -> Value {
    let steps = [json!([]), json!([{"pods": 1, "bakeSeconds": 20}, {"pods": "50%", "manual": rng.bool()}])];
    json!({
        "maxUnavailable": rng.choice([json!(1), json!(1), json!(2), json!("30%")]),
        "matchLabelKeys": ["zone"],
        "minReadySeconds": rng.choice([0, 0, 5]),
        "autoRollback": rng.u8(..4) > 0,
        "steps": rng.choice(steps),
    "probationSeconds": rng.choice([0, 120, 600]),
    })
}

impl Run {
    fn new(seed: u64, bug: Option<Bug>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let [ordered, parallel] = [true, false].map(|ordered| Shape::StatefulSet { ordered });
        let shape = rng
            .choice([Shape::Bare, Shape::Deployment, Shape::Deployment, ordered, parallel, Shape::Custom])
            .unwrap();
        let restart = |method| json!({"type": "ReStart", "restart": {"method": method, "drainSeconds": 2}});
        let mut effects =
            vec![restart("InPlace"), json!({"type": rng.choice(["HotUpdate", "PostHook", "Signal"])})];
        if shape != Shape::Bare {
            effects.extend([restart("Evict"), restart("Evict")]);
        }
        let is_replacing = rng.bool();
        if is_replacing {
            let variable = json!({"type": rng.choice(["HotUpdate", "ReStart"]), "variable": true});
            effects =
                [vec![json!({"type": "Replace"}); 4], vec![variable, rng.choice(effects).unwrap()]].concat();
        }
        let mut sets: Vec<_> = if !is_replacing
            && !matches!(shape, Shape::Bare | Shape::Custom)
            && rng.u8(..5) == 0
        {
            vec![(json!({"type": "RollingUpdate"}), json!({"autoRollback": rng.bool()}))]
        } else {
            (0..rng.u8(1..3)).map(|_| (rng.choice(&effects).unwrap().clone(), strategy(&mut rng))).collect()
        };

        let has_sources = seed % 3 == 2 && !matches!(shape, Shape::Bare | Shape::Custom);

        sets.iter_mut().for_each(|(effect, _)| effect["sources"] = has_sources.into());
        let mut world = World::with(shape, rng.u32(1..7), &sets);
        world.sets.iter_mut().for_each(|set| set.object.spec.revision_history_limit = 1);
        for pod in world.pods.values_mut() {
            if shape == Shape::Bare && rng.u8(..3) == 0 {
                pod.pod.labels.insert("zone".into(), "z".into());
            }
        }
        if shape != Shape::Bare && rng.u8(..4) == 0 {
            world.disruption_budgets = vec![DisruptionBudget {
                name: "pdb".into(),
                selector: Default::default(),
                allowed: 1,
                slack: 1,
                needs_none: false,
            }];
        }
        let rolling = |surge, unavailable| Strategy::Rolling { surge, unavailable };
        let strategies = match shape {
            Shape::Deployment if is_replacing => {
                vec![
                    rolling(1, 0),
                    rolling(1, 0),
                    rolling(2, 1),
                    rolling(1, 1),
                    rolling(0, 2),
                    Strategy::Recreate,
                ]
            }
            Shape::StatefulSet { .. } if is_replacing => {
                vec![rolling(0, 1), rolling(0, 1), Strategy::OnDelete]
            }
            _ => vec![Strategy::NONE],
        };
        world.controller.strategy = rng.choice(strategies).unwrap();
        (world.bug, world.backoff_seconds) = (bug, 10);
        Self { rng, backlog: vec![world.pods.clone()], world, stalled: None, reasons: BTreeSet::new() }
    }

    fn step(&mut self) {
        let set = self.rng.usize(..self.world.sets.len());
        let name = self.rng.choice(self.world.pods.keys()).cloned();
        match (self.rng.u8(..100), name) {
            (0..6, _) => {
                self.operate(set);
                self.upgrade();
            }
            (6..11, Some(name)) => self.disturb(&name),
            (11..14, _) => self.upset_the_cluster(set),
            (14..26, _) => self.world.wait(self.rng.choice([1, 1, 2, 3, 8, 20]).unwrap()),
            (26..38, _) => self.world.run_controller(),
            (38..58, Some(name)) => self.world.run_pod(&name),
            (58..68, _) => self.world.run_pods(),
            _ => self.pass(set),
        }
        self.backlog.push(self.world.pods.clone());
    }

    /// What a user does to a set.
    fn operate(&mut self, index: usize) {
        let (rng, set) = (&mut self.rng, &mut self.world.sets[index]);
        let attempt = set.status().rollout.as_ref().unwrap().attempt;
        let mut commands = Commands { attempt, ..Commands::default() };
        let partition =
            rng.choice([Amount::Count(0), Amount::Count(0), Amount::Count(1), Amount::Percent("50%".into())]);
        let may_hold = set.object.spec.effect_policy.kind != Effect::RollingUpdate;
        match rng.u8(..20) {
            0..7 => {
                return set.edit(
                    rng.choice(["a", "b", "c", "d", "refused", "crash", "crash2", "late", "dull"]).unwrap(),
                );
            }
            7 => return set.content.remark = rng.u8(..3).to_string(),
            8..10 => {
                return set.content.password =
                    format!("{}{}", rng.choice(["", "", "", "crash"]).unwrap(), rng.u32(..));
            }
            10..13 if may_hold => return set.object.spec.update_strategy.partition = partition.unwrap(),
            13 => {
                return (set.is_invalid, set.object.spec.update_strategy.partition) =
                    (true, Amount::Count(0));
            }
            14 => commands.pause = true,
            15 => commands.abort = true,
            16 => {
                commands.attempt += 1;
                // Whoever retries has written the lost pods off.
                self.world.controller.lost.clear();
            }
            17 => commands.promote = set.status().step.as_ref().map(|step| Promote::Through(step.number)),
            18 => {
                commands.rollback =
                    set.history().iter().find(|it| it.fate.promotion.is_some()).map(|it| it.id)
            }
            _ => {}
        }
        set.command(commands);
    }

    /// What Helm does to the template along with an edit, and an outage of the webhook that an adopted workload ignores.
    fn upgrade(&mut self) {
        let Self { rng, world, .. } = self;
        if world.sets[0].object.spec.data_from.is_empty() {
            return;
        }
        let may_be_adopted =
            world.sets.len() == 1 && world.sets[0].object.spec.effect_policy.kind == Effect::Replace;
        match rng.u8(..10) {
            0..2 => world.change_template(Some(rng.u32(..3))),
            2..4 => world.change_template(None),
            4 => world.controller.is_overdue = true,
            5..7 if may_be_adopted => world.webhook_is_down = rng.bool(),
            _ => {}
        }
    }

    /// What happens to one pod.
    fn disturb(&mut self, name: &str) {
        let (rng, now) = (&mut self.rng, self.world.now);
        let pod = self.world.pods.get_mut(name).unwrap();
        let policies =
            [EditPolicy::Refuses, EditPolicy::RefusesLate, EditPolicy::Undoes, EditPolicy::Conflicts];
        match rng.u8(..14) {
            0..2 => self.world.terminate(name),
            2 if pod.pod.containers[0].started().is_some() => pod.set_health(State::Running(now), false, now),
            3 => pod.connected = false,
            4 if pod.pod.containers[0].id.is_none() => pod.fault = Some(Fault::Unschedulable),
            4 => pod.fault = rng.choice([Fault::Standby, Fault::Crashes]),
            5..7 => pod.reboot(now),
            7 => pod.edits = rng.choice(policies).unwrap(),
            _ => self.world.pods.values_mut().for_each(|pod| pod.connected = true),
        }
    }

    fn upset_the_cluster(&mut self, set: usize) {
        let Self { rng, world, .. } = self;
        match rng.u8(..12) {
            0 if world.controller.shape == Shape::Bare => drop(world.create_next_pod()),
            0 if world.controller.shape != Shape::Custom => world.scale(rng.u32(0..7)),
            1 if world.controller.strategy != Strategy::NONE => world.controller.is_crowded = rng.bool(),
            1..4 => world.controller.is_refused = rng.bool(),
            4 => world.api_fails = rng.u8(..3) == 0,
            5 => world.hub_is_silent = rng.u8(..3) == 0,
            6 => {
                world.sets.iter_mut().for_each(|set| set.notes = Notes::default());
                self.backlog.clear();
            }
            // The grace period lets the view catch up.
            7..9 => {
                world.collect(set);
                (self.backlog, self.stalled) = (Vec::new(), None);
            }
            _ => {
                world.api_fails = false;
                if let Some((set, decision, seen)) = self.stalled.take() {
                    world.carry_out(set, &decision, &seen);
                }
            }
        }
    }

    fn pass(&mut self, set: usize) {
        let fresh = self.backlog.len() - 1;
        let seen = if self.rng.bool() { fresh } else { self.rng.usize(..=fresh) };
        self.backlog.drain(..seen);
        let view = self.backlog[0].clone();
        let decision = self.world.decide(set, &view);
        self.reasons.insert(self.world.sets[set].reason().as_str());
        if self.rng.u8(..6) == 0 {
            let Decision { status, assignments, .. } = decision;
            self.stalled = Some((set, Decision { status, assignments, ..Decision::default() }, view));
            return;
        }
        let before = self.world.evictions;
        self.world.carry_out(set, &decision, &view);
        // The leader reads an evicted pod back, and watches keep their order.
        if self.world.evictions > before {
            self.backlog.clear();
        }
        if seen == fresh && self.rng.u8(..6) == 0 {
            self.world.check_timer(set);
        }
    }

    /// Lets everybody take turns until nothing has been moved for longer than any timer runs.
    fn run_fairly(&mut self) -> Result<(), String> {
        let (world, mut quiet) = (&mut self.world, 0);
        for _ in 0..600 {
            if !world.violations.is_empty() {
                break;
            }
            let before = (world.evictions, world.assignments);
            world.delete_by_hand();
            world.round(if quiet < 8 { 2 } else { 10 });
            world.trace();
            quiet = if (world.evictions, world.assignments) == before { quiet + 1 } else { 0 };
            self.reasons.extend(world.sets.iter().map(|set| set.reason().as_str()));
            let is_busy = |set: &Set| matches!(set.reason(), Reason::Progressing | Reason::BackingOff);
            if quiet >= 16 && (quiet >= 60 || !world.sets.iter().any(is_busy)) {
                world.check_truth_at_rest();
                return Ok(());
            }
        }
        Err(format!("a fair run does not end, after {} evictions", world.evictions))
    }

    /// P4. Whatever state the pods are in, a good revision reaches them all once the cluster is in order.
    fn repair(&mut self) -> Result<(), String> {
        let world = &mut self.world;
        (world.controller.is_refused, world.controller.is_crowded, world.hub_is_silent) =
            (false, false, false);
        world.webhook_is_down = false;
        world.pods.values_mut().for_each(|pod| (pod.fault, pod.edits) = (None, EditPolicy::Allows));
        // First a canary on all pods but one, in which the sets cannot keep out of each other's way.
        for set in &mut world.sets {
            let may_hold = set.object.spec.effect_policy.kind != Effect::RollingUpdate;
            set.object.spec.update_strategy.partition = Amount::Count(may_hold.into());
            set.object.spec.update_strategy.steps.clear();
            set.content.password = "mended".into();
            set.edit("canary");
        }
        self.run_fairly()?;
        for set in &mut self.world.sets {
            set.object.spec.update_strategy.partition = Amount::Count(0);
            set.edit("good");
        }
        // One set's update is blamed for a new pod that another set's current revision breaks, and needs a `retry`.
        let is_poisonous = |set: &Set| {
            ["crash", "late", "dull"]
                .iter()
                .any(|it| set.content_of(set.status().start_revision.unwrap()).version.starts_with(it))
        };
        let wronged: Vec<_> = self
            .world
            .sets
            .iter()
            .rev()
            .map(|other| self.world.sets.len() == 2 && is_poisonous(other))
            .collect();
        self.run_fairly()?;
        for (index, _) in wronged.into_iter().enumerate().filter(|(_, is_wronged)| *is_wronged) {
            if self.world.sets[index].status().failure.is_some() {
                self.world.sets[index].command(Commands { attempt: 1, ..Commands::default() });
                self.run_fairly()?;
            }
        }
        let world = &self.world;
        let is_whole = world.controller.shape == Shape::Bare || world.absent() == 0;
        for (index, set) in world.sets.iter().enumerate() {
            let is_done = world.pods.values().all(|pod| {
                pod.is_serving() && pod.pod.ready && *set.content_of(pod.loaded[index]) == set.content
            });
            if !(is_whole && is_done && (set.reason() == Reason::RolledOut || world.pods.is_empty())) {
                return Err(format!("P4: {} stays {}: {}", set.name(), set.reason(), set.message()));
            }
        }
        Ok(())
    }

    fn check(&self) -> Result<(), String> {
        self.world.violations.first().cloned().map_or(Ok(()), Err)
    }

    /// The first promise that is broken.
    fn play(&mut self) -> Result<(), String> {
        for _ in 0..STEPS {
            self.step();
            self.world.trace();
            self.check()?;
        }
        self.world.api_fails = false;
        self.world.pods.values_mut().for_each(|pod| pod.connected = true);
        let outcome = self.run_fairly().and_then(|()| self.repair());
        self.check().and(outcome)
    }
}

#[test]
fn promises_hold_through_random_histories() {
    let (mut reasons, mut broken) = (BTreeSet::new(), Vec::new());
    for seed in crate::seeds(SEEDS) {
        let mut run = Run::new(seed, None);
        broken.extend(run.play().err().map(|violation| format!("seed {seed}: {violation}")));
        reasons.extend(run.reasons);
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
    if std::env::var_os("SLUICE_SEED").is_some() {
        return;
    }
    use Reason::*;
    let expected = [
        Aborted,
        AwaitingPromotion,
        BackingOff,
        Baking,
        CrashLooping,
        OutageElsewhere,
        PodsFailing,
        PodsRefused,
        Rotating,
        RotationFailed,
        InvalidFile,
        PartitionHeld,
        Paused,
        PodCannotMove,
        PodNotReplaced,
        Refused,
        ReleaseFailed,
        Releasing,
        RolledBack,
        Unhealthy,
        WaitingForDisruptionBudget,
    ];
    assert!(
        expected.iter().all(|reason| reasons.contains(reason.as_str())),
        "the histories reach only {reasons:?}"
    );
}

#[test]
fn planted_bugs_are_found() {
    let cases = [
        (Bug::EndlessEviction, "a fair run does not end"),
        (Bug::StalledEdit, "not the live target"),
        (Bug::ForgottenPod, "pods are lost"),
        (Bug::DrainAfterReboot, "from before its reboot"),
        (Bug::SpentClaim, "the place that it is due"),
        (Bug::AbsenceIgnored, "pods are out"),
        (Bug::NoTimer, "timer: "),
        (Bug::HastyHandover, "before another served"),
        (Bug::ForgottenStandIn, "P4: "),
        (Bug::TemplateIgnored, "another template's revision"),
        (Bug::CrashUnseen, "P13: "),
    ];
    for (bug, expected) in cases {
        let is_found = |seed: &u64| {
            Run::new(*seed, Some(bug)).play().is_err_and(|violation| violation.contains(expected))
        };
        let seed = (0..SEEDS).find(is_found);
        println!("{bug:?} is found by seed {seed:?}");
        assert!(seed.is_some(), "{bug:?} is not found");
    }
}
