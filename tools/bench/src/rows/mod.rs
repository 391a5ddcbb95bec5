//! The rows, grouped by what they are measured on so that each fleet is built once.

mod abort;
mod admission;
mod adoption;
mod bare;
mod failover;
mod floor;
mod growth;
mod node;
mod pods;
mod profile;
mod repair;
mod replace;
mod rest;
mod review;
mod sets;
mod shared;
mod throughput;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::options::{Options, Row};
use crate::plot;
use crate::run::Run;

const MIB: f64 = 1024.0 * 1024.0;

pub fn measure(run: &Run, options: &Options) {
    allow_streams((options.pods * 2).max(options.sets));
    let row = |row, name, measure: &dyn Fn()| {
        if options.wants(row) {
            run.part(name, measure);
        }
    };
    node::measure(run, options);
    row(Row::Replace, "replace", &|| replace::measure(options));
    row(Row::Profile, "profile", &|| profile::measure(options.repeats * 2 - 1));
    let mut charts = Vec::new();
    if options.wants_any(&[Row::Fleet, Row::Growth, Row::Memory, Row::Failover]) {
        charts
            .push(run.part("one large set: fleet, growth, memory, failover", || pods::measure(run, options)));
    }
    if options.wants_any(&[Row::Growth, Row::Admission, Row::Webhook]) {
        charts.push(run.part("many sets: growth, webhook, admission", || sets::measure(run, options)));
    }
    if options.wants(Row::Growth)
        && let Some(charts) = charts.into_iter().collect::<Option<Vec<_>>>()
    {
        let charts: Vec<_> = charts.into_iter().flatten().collect();
        run.part("the plot", || std::fs::write(&options.plot, plot::svg(&charts)).unwrap());
    }
    row(Row::Adoption, "adoption", &|| adoption::measure(options));
    row(Row::Abort, "abort", &|| abort::measure(options.repeats));
    row(Row::Repair, "repair", &|| repair::measure(options.repeats));
    // These two mostly wait, and neither has a target for a time.
    std::thread::scope(|scope| {
        scope.spawn(|| row(Row::Rest, "rest", &|| rest::measure(options)));
        row(Row::Shared, "shared", &shared::measure);
    });
}

/// Each agent, and each stream of the floor, takes a file descriptor in this process.
fn allow_streams(agents: usize) {
    let (limit, needed) = (getrlimit(Resource::Nofile), agents as u64 + 500);
    assert!(
        limit.maximum.is_none_or(|maximum| maximum >= needed),
        "{agents} agents need {needed} open files: raise `ulimit -Hn`, or lower --pods and --sets"
    );
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
}
