//! What happens once every pod has the revision.

use sluice_api::trial::ComparisonStage;

use super::*;

for_both!(
    crash_after_the_last_pod_has_moved_is_undone,
    crash_after_six_more_edits_goes_back_past_them_all,
    pods_that_stay_up_and_turn_unready_go_back,
    drain_and_failing_backend_roll_nothing_back,
);

fn crash_after_the_last_pod_has_moved_is_undone(flavor: Flavor) {
    let shop = Shop::open(flavor, USUAL);
    let good = shop.set().status().current_revision;
    assert_eq!(shop.roll_out("late").last_good_revision, good);
    assert!(shop.ns.plugin(&["status", "web"]).succeeds().contains("on probation for"));
    shop.switch("lit", true);
    let status = shop.wait_undone(Reason::CrashLooping, "v1/p1");
    assert!(
        status.current_revision == good && message(&status).contains("on probation"),
        "{}",
        message(&status)
    );
    assert!(shop.ns.plugin(&["doctor"]).fails().contains("keeps crashing"));
}

/// With one replica no pod stays behind for comparison, so the revision has to fail twice.
fn crash_after_six_more_edits_goes_back_past_them_all(flavor: Flavor) {
    let shop = Shop::open(flavor, Settings { pods: if flavor == Flavor::Adopted { 1 } else { 2 }, ..USUAL });
    for edit in 0..7 {
        shop.roll_out(&format!("late{edit}"));
    }
    shop.switch("lit", true);
    shop.wait_undone(Reason::CrashLooping, "v1/p1");
}

fn pods_that_stay_up_and_turn_unready_go_back(flavor: Flavor) {
    let shop = Shop::open(flavor, USUAL);
    shop.roll_out("dull");
    shop.switch("lit", true);
    shop.wait_undone(Reason::Unhealthy, "v1/p1");
}

fn drain_and_failing_backend_roll_nothing_back(flavor: Flavor) {
    let shop = Shop::open(flavor, USUAL);
    let current = shop.roll_out("v2").current_revision;
    let recorder = shop.ns.record();
    for pod in shop.wait_running("v2/p1") {
        shop.ns.try_evict(pod.name()).unwrap();
    }
    shop.wait_running("v2/p1");
    shop.switch("down", true);
    shop.set().wait("the set says that the cause is elsewhere", |status| {
        let is_cleared = status.comparison.as_ref().is_some_and(|it| it.stage == ComparisonStage::Cleared);
        is_cleared && message(status).contains("the cause is elsewhere")
    });
    // The count is of one pod or two, as the compared pod's successor may have yet to come.
    let doctor = shop.ns.plugin(&["doctor"]).fails();
    assert!(doctor.contains("failing: container main of pod web-"), "{doctor}");
    shop.switch("down", false);
    shop.wait_running("v2/p1");
    shop.set().wait_reason(Reason::RolledOut);
    assert!(
        statuses(&recorder)
            .iter()
            .all(|status| status.failure.is_none() && status.current_revision == current)
    );
    assert_eq!(
        recorder.peak(|moment| moment.live_pods().filter(|pod| pod.revision("web") != current).count()),
        1
    );
}
