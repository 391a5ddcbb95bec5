//! The replica that leads and holds every stream is killed, and another is standing by.

use std::fs;
use std::time::{Instant, SystemTime};

use sluice_tests::wait;

use crate::gauge::Writes;
use crate::report::{self, Samples, Target, Unit};
use crate::stage::fleet::{Fleet, PATIENCE};
use crate::stage::site::{Reconciler, Site};

/// Updates are what a hub makes to status objects. The leader adds one to its lease every few seconds.
const UPDATES: &str = r#"sluice_api_requests_total{verb="update",code="200"}"#;

pub fn measure(site: &mut Site, mut doomed: Reconciler, fleet: &Fleet, repeats: usize) {
    let pods = fleet.members.len();
    let [mut reconnected, mut recorded, mut leading] = [Unit::Seconds; 3].map(Samples::new);
    let mut memory = Samples::new(Unit::Bytes);
    let (before, files) = (Writes::so_far(), written(fleet));
    for _ in 0..repeats {
        report::progress(format_args!("killing a replica with {pods} streams"));
        let heir = site.stand_by();
        site.route_to(&heir);
        let start = Instant::now();
        doomed.kill();
        let mut times = [None; 3];
        wait::within(PATIENCE, "the other replica has taken over", || {
            let reached = [
                heir.process.metric("sluice_hub_streams") == pods as f64,
                heir.process.metric(UPDATES) >= pods as f64,
                heir.process.is_reconciling(),
            ];
            for (time, _) in times.iter_mut().zip(reached).filter(|(_, reached)| *reached) {
                time.get_or_insert(start.elapsed().as_secs_f64());
            }
            times.iter().all(Option::is_some).then_some(())
        });
        for (samples, time) in [&mut reconnected, &mut recorded, &mut leading].into_iter().zip(times) {
            samples.push(time.unwrap());
        }
        fleet.wait_settled();
        memory.push(heir.process.resident());
        doomed = heir;
    }
    let writes = before.until_now();
    // Each replica's own pod is created, given a status and deleted.
    let pod_writes = writes.to("pods") - 3.0 * repeats as f64;
    let swapped = written(fleet).iter().zip(&files).filter(|(now, then)| now != then).count();
    report::heading(format_args!("failover: the leader dies with {pods} streams"));
    report::figure("until every agent has a stream again", &reconnected);
    report::figure("until every pod's status object says so", &recorded);
    report::figure("until the other replica reconciles", &leading);
    report::figure("its memory then", &memory);
    report::figure("writes, in all", &writes);
    report::judge("writes to the fleet's pods", pod_writes, Unit::Count, Target::AtMost(0.0));
    report::judge("files written again", swapped as f64, Unit::Count, Target::AtMost(0.0));
}

fn written(fleet: &Fleet) -> Vec<SystemTime> {
    fleet.members.iter().map(|member| fs::metadata(member.file()).unwrap().modified().unwrap()).collect()
}
