use jiff::SignedDuration;

use super::*;

const POLICY: Policy = Policy {
    ca_validity: SignedDuration::from_secs(300),
    serving_validity: SignedDuration::from_secs(90),
    wait: SignedDuration::from_secs(10),
};

/// The two Secrets, and every bundle published so far, one for each second.
struct World {
    now: Timestamp,
    ca: Option<Secret>,
    serving: Option<Secret>,
    names: Vec<String>,
    bundles: Vec<Vec<Certificate>>,
}

impl World {
    fn new() -> Self {
        let now = Timestamp::constant(1_800_000_000, 0);
        let mut world =
            Self { now, ca: None, serving: None, names: vec!["hub.svc".into()], bundles: Vec::new() };
        world.tick();
        world
    }

    /// Lets a second pass and syncs. Returns the stage.
    fn tick(&mut self) -> Stage {
        self.now += SignedDuration::from_secs(1);
        let serving = [Serving::read(self.serving.as_ref(), self.names.clone())];
        let (mut authority, until) =
            Authority::advance(self.ca.as_ref(), &serving, POLICY, self.now).unwrap();
        let (pair, due) = authority.certify(&serving[0], POLICY, self.now).unwrap();
        assert!(until > self.now && due > self.now, "a deadline in the past would spin");
        store(self.serving.get_or_insert_default(), &pair, &authority.roots());
        if authority.stage != Stage::Steady {
            authority.published.get_or_insert(self.now);
        }
        authority.store(self.ca.get_or_insert_default());
        self.bundles.push(authority.roots());
        authority.stage
    }

    fn leaf(&self) -> Certificate {
        pair(self.serving.as_ref().unwrap(), "tls").unwrap().certificate
    }

    /// Whether a client whose bundle is `lag` seconds old accepts the server.
    fn connects(&self, lag: usize) -> bool {
        self.leaf().is_trusted(
            &self.bundles[self.bundles.len().saturating_sub(lag + 1)],
            &self.names,
            self.now,
        )
    }

    fn request(&mut self, how: &str) {
        self.ca.as_mut().unwrap().annotations_mut().insert(ROTATE.into(), how.into());
    }
}

#[test]
fn client_lagging_by_a_whole_wait_connects_through_rotations_and_losses() {
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut world = World::new();
        let first = world.bundles[0][0].clone();
        let mut stage = Stage::Steady;
        for second in 0..450 {
            match random.u32(..150) {
                // Seed 0 is left alone, so that only age rotates its CA.
                _ if seed == 0 => {}
                0 => world.request("staged"),
                1 if stage == Stage::Steady => world.ca = None,
                2 if stage != Stage::Trusting || pair(world.ca.as_ref().unwrap(), "outgoing").is_some() => {
                    world.serving = None;
                }
                _ => {}
            }
            stage = world.tick();
            assert!(world.connects(0) && world.connects(10), "seed {seed}, second {second}");
            assert!(world.bundles.last().unwrap().len() <= 2);
        }
        assert!(!world.bundles.last().unwrap().contains(&first), "seed {seed}");
    }
}

#[test]
fn nothing_due_changes_nothing() {
    let mut world = World::new();
    let before = (world.ca.clone(), world.serving.clone());
    for _ in 0..59 {
        world.tick();
    }
    assert!(before == (world.ca.clone(), world.serving.clone()));
    world.tick();
    assert!(before.0 == world.ca && before.1 != world.serving, "only the serving certificate is renewed");
}

#[test]
fn request_during_a_rotation_starts_another_after_it() {
    let mut world = World::new();
    world.request("staged");
    world.tick();
    world.request("staged");
    let mut stages: Vec<_> = (0..45).map(|_| world.tick()).collect();
    stages.dedup();
    assert_eq!(stages, [Stage::Trusting, Stage::Switched, Stage::Trusting, Stage::Switched, Stage::Steady]);
}

#[test]
fn expired_ca_or_immediate_request_replaces_everything_at_once() {
    let faults: [fn(&mut World); 2] =
        [|world| world.now += POLICY.ca_validity, |world| world.request("immediate")];
    for fault in faults {
        let mut world = World::new();
        fault(&mut world);
        assert_eq!(world.tick(), Stage::Steady);
        assert!(world.connects(0) && !world.connects(1));
        assert_eq!(world.bundles[1].len(), 1);
    }
}

#[test]
fn corrupt_ca_is_succeeded_without_touching_the_serving_certificate() {
    let mut world = World::new();
    let leaf = world.leaf();
    world.ca.as_mut().unwrap().data.as_mut().unwrap().insert("tls.key".into(), ByteString("junk".into()));
    assert_eq!(world.tick(), Stage::Trusting);
    assert_eq!(world.leaf(), leaf);
}

#[test]
fn new_name_reissues_the_certificate_under_the_same_ca() {
    let mut world = World::new();
    world.names.push("10.0.0.1".into());
    world.tick();
    assert!(world.connects(1));
}
