//! The rows, grouped by what they are measured on so that each fleet is built once.

mod abort;
mod admission;
mod adoption;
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
use crate::{plot, report};

const MIB: f64 = 1024.0 * 1024.0;

pub fn measure(options: &Options) {
    allow_streams((options.pods * 2).max(options.sets));
    let mut charts = Vec::new();
    if options.wants_any(&[Row::Edit, Row::Rollout, Row::Start, Row::Memory]) {
        node::measure(options);
    }
    if options.wants(Row::Replace) {
        replace::measure(options.repeats);
    }
    if options.wants(Row::Profile) {
        profile::measure(options.repeats * 3);
    }
    if options.wants_any(&[Row::Fleet, Row::Growth, Row::Memory, Row::Failover]) {
        charts.extend(pods::measure(options));
    }
    if options.wants_any(&[Row::Growth, Row::Admission, Row::Webhook]) {
        charts.extend(sets::measure(options));
    }
    if options.wants(Row::Growth) {
        std::fs::write(&options.plot, plot::svg(&charts)).expect("the plot can be written");
        report::progress(format_args!("drew {}", options.plot.display()));
    }
    if options.wants(Row::Adoption) {
        adoption::measure(options);
    }
    if options.wants(Row::Shared) {
        shared::measure();
    }
    if options.wants(Row::Abort) {
        abort::measure(options.repeats * 7);
    }
    if options.wants(Row::Rest) {
        rest::measure(options);
    }
    if options.wants(Row::Repair) {
        repair::measure(options.repeats);
    }
    report::progress("done");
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
