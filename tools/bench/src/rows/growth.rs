//! Rollouts to a fleet of one size, and how their cost grows from the smallest fleet to the largest.

use super::MIB;
use crate::gauge::{self, Writes};
use crate::plot::Chart;
use crate::report::{self, Samples, Target, Unit};
use crate::stage::edit::Rollout;
use crate::stage::fleet::Fleet;
use crate::stage::process::Process;

pub struct Point {
    pub pods: usize,
    pub time: Samples,
    /// The reconciler's, after each rollout.
    pub memory: Samples,
    /// The reconciler's processor time.
    pub processor: Samples,
    /// This program's, in which the agents run.
    pub agents_processor: Samples,
    pub refused_edits: usize,
    pub writes_per_pod: Samples,
    /// Those of the last rollout.
    pub writes: Writes,
    pub baseline: Option<Samples>,
}

impl Point {
    pub fn measure(fleet: &mut Fleet, reconciler: &Process, repeats: usize) -> Self {
        let mut point = Self {
            pods: fleet.members.len(),
            time: Samples::new(Unit::Seconds),
            memory: Samples::new(Unit::Bytes),
            processor: Samples::new(Unit::Seconds),
            agents_processor: Samples::new(Unit::Seconds),
            refused_edits: 0,
            writes_per_pod: Samples::new(Unit::Count),
            writes: Writes::default(),
            baseline: None,
        };
        for _ in 0..repeats {
            let writes = Writes::so_far();
            gauge::pause();
            let (processor, own) = (reconciler.processor(), gauge::processor(std::process::id()));
            let Rollout { seconds, refused_edits } = fleet.roll_out();
            point.agents_processor.push(gauge::processor(std::process::id()) - own);
            point.refused_edits += refused_edits;
            report::progress(format_args!("rolled out to {} pods in {seconds:.1} s", point.pods));
            point.time.push(seconds);
            point.processor.push(reconciler.processor() - processor);
            point.memory.push(reconciler.resident());
            point.writes = writes.until_now();
            point.writes_per_pod.push(point.writes.total() / point.pods as f64);
        }
        point
    }
}

/// Prints the points, of which the last has ten times the first's `counted`, and returns their charts.
pub fn judge(counted: &'static str, points: &[Point]) -> [Chart; 2] {
    report::heading(format_args!("growth: with the number of {counted}"));
    for point in points {
        report::figure(format_args!("{}: time", point.pods), &point.time);
        if let Some(baseline) = &point.baseline {
            report::figure(format_args!("{}: a bare client's time", point.pods), baseline);
        }
        report::figure(format_args!("{}: the reconciler's memory", point.pods), &point.memory);
        report::figure(format_args!("{}: its processor time", point.pods), &point.processor);
        report::figure(format_args!("{}: writes for each", point.pods), &point.writes_per_pod);
    }
    let (first, last) = (&points[0], &points[points.len() - 1]);
    report::ratio("time, for ten times as many", &last.time, &first.time, Target::AtMost(11.0));
    report::ratio("memory, for ten times as many", &last.memory, &first.memory, Target::AtMost(11.0));
    let refused: usize = points.iter().map(|point| point.refused_edits).sum();
    report::judge("edits refused", refused as f64, Unit::Count, Target::AtMost(0.0));

    let line = |name, value: fn(&Point) -> Option<f64>| {
        let line: Option<_> = points.iter().map(|point| Some((point.pods, value(point)?))).collect();
        line.map(|line| (name, line))
    };
    let chart =
        |title, lines: &[_]| Chart { title, counted, lines: lines.iter().flatten().cloned().collect() };
    let sluice = line("Sluice", |point| Some(point.time.median()));
    let bare = line("a bare client", |point| Some(point.baseline.as_ref()?.median()));
    let memory = line("reconciler", |point| Some(point.memory.median() / MIB));
    [chart("Edit to Ready, seconds", &[sluice, bare]), chart("Resident memory, MiB", &[memory])]
}
