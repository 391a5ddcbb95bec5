//! Edits that keep coming, and files of an odd size.

use super::*;

for_both!(
    generator_that_alternates_good_and_bad_files_is_slowed_down,
    good_edits_faster_than_the_bake_reach_every_pod,
    doubled_or_emptied_file_waits_for_promote,
);

fn generator_that_alternates_good_and_bad_files_is_slowed_down(flavor: Flavor) {
    // The first wait is twice this.
    let shop = Shop::open(flavor, Settings { unhealthy: 600, bake: 600, pods: 3, ..USUAL });
    // A container that has crashed waits longer each time, so the agent's pods take turns.
    for edit in 0..3 {
        let recorder = shop.ns.record();
        shop.edit(&format!("crash{edit}"));
        until("a pod has crashed on it", || {
            shop.set().status().failure.is_some()
                || shop.set().status().condition(Kind::PodsHealthy).is_some_and(|it| it.status == "False")
        });
        shop.roll_out("v1");
        assert_eq!(crashed(&recorder).len(), 1);
        shop.ns
            .pods("")
            .iter()
            .filter(|pod| pod.restarts() > 0)
            .for_each(|pod| shop.ns.delete::<Pod>(pod.name()));
        shop.wait_running("v1/p1");
    }
    let recorder = shop.ns.record();
    shop.edit("crash3");
    let waiting = shop.set().wait_reason(Reason::BackingOff);
    assert!(message(&waiting).contains("3 revisions have failed in a row"));
    shop.roll_out("v1");
    assert_eq!(reached(&recorder, "web", waiting.update_revision), [].into());
    shop.edit("v2");
    shop.set().wait_reason(Reason::BackingOff);
    shop.ns.plugin(&["retry", "web"]).succeeds();
    shop.set().wait_reason(Reason::Baking);
}

fn good_edits_faster_than_the_bake_reach_every_pod(flavor: Flavor) {
    let shop = Shop::open(flavor, Settings { bake: 5, unhealthy: 60, ..USUAL });
    let (first, mut edits) = (shop.set().status().current_revision, 2..);
    until("a revision is finished while the edits go on", || {
        shop.target(&format!("v{}", edits.next().unwrap())).current_revision != first
    });
    assert!(shop.ns.pods("").iter().all(|pod| pod.revision("web") != first));
    shop.edit("last");
    shop.wait_running("last/p1");
}

fn doubled_or_emptied_file_waits_for_promote(flavor: Flavor) {
    let shop = Shop::open(flavor, Settings { max_size_change: Some(50), pods: 1, ..USUAL });
    let recorder = shop.ns.record();
    for (content, change) in [("", "shrunk by more than 50%"), ("v1v1", "from 2 to 4 bytes")] {
        shop.edit(content);
        let waiting = shop.set().wait(change, |status| message(status).contains(change));
        assert_eq!(waiting.reason(Kind::Reconciling), Some(Reason::AwaitingPromotion));
        assert_eq!(reached(&recorder, "web", waiting.update_revision), [].into());
    }
    shop.ns.plugin(&["promote", "web"]).succeeds();
    shop.wait_running("v1v1/p1");
}
