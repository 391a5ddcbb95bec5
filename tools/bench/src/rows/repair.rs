//! How long a webhook configuration stays damaged.

use std::thread;
use std::time::Duration;

use sluice_tests::{MUTATING, api, json};

use crate::gauge::{poll, seconds};
use crate::report::{self, Samples, Target, Unit};
use crate::stage::site::Site;

/// So that each repair finds the syncer idle.
const PAUSE: Duration = Duration::from_secs(2);

pub fn measure(repeats: usize) {
    let _site = Site::start();
    let entries = || api::get(MUTATING).ok().map(|mut reply| reply.body["webhooks"].take());
    let wipe = json!([{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]);
    let damages: [(&str, &dyn Fn() -> api::Result); 2] =
        [("deleted", &|| api::delete(MUTATING)), ("its CA bundle wiped", &|| api::patch(MUTATING, &wipe))];
    report::heading("repair: from damage to a webhook configuration until it is whole");
    for (label, damage) in damages {
        let repair = |_| {
            thread::sleep(PAUSE);
            let sound = entries().expect("the webhook is registered");
            damage().unwrap();
            seconds(|| drop(poll(Duration::from_millis(5), || entries().filter(|now| *now == sound))))
        };
        let times = Samples::of(Unit::Seconds, (0..repeats).map(repair));
        report::judge(label, times.median(), Unit::Seconds, Target::AtMost(2.0));
    }
}
