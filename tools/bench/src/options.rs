//! The command line.

use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;

/// Measures Sluice beside what Kubernetes itself can do
#[derive(clap::Parser)]
#[command(args_override_self = true, bin_name = "cargo xtask bench [--debug] [--no-build] [--commit COMMIT]")]
pub struct Options {
    /// What to measure [default: everything]
    #[arg(value_name = "ROW")]
    rows: Vec<Row>,
    /// How often a measurement is made. Quick ones are made more often, and the slowest a third as often.
    #[arg(long, default_value_t = 3, value_parser = at_least(1))]
    pub repeats: usize,
    /// Pods in the largest simulated fleet
    #[arg(long, default_value_t = 5000, value_parser = at_least(10))]
    pub pods: usize,
    /// The most sets, and the workloads to adopt
    #[arg(long, default_value_t = 1000, value_parser = at_least(10))]
    pub sets: usize,
    /// Pods that no set selects
    #[arg(long, default_value_t = 10_000, value_parser = at_least(1))]
    pub unrelated: usize,
    /// Where `growth` draws its plot [default: growth.svg in the target directory]
    #[arg(long, value_name = "FILE", default_value = "growth.svg", hide_default_value = true)]
    pub plot: PathBuf,
    /// Only check the command line
    #[arg(long, hide = true)]
    pub check: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Row {
    /// From an edit to the file in a real pod
    Edit,
    /// Ten real pods, one at a time
    Rollout,
    /// From a real pod's creation to Ready
    Start,
    /// The effect Replace on real pods: a start, ten pods, and requests to one replica
    Replace,
    /// An edit that the nginx profile checks, reloads and verifies
    Profile,
    /// A rollout to a simulated fleet
    Fleet,
    /// Time and memory with ten times the pods, and ten times the sets
    Growth,
    /// One label on a namespace full of workloads, and an edit of all their sources
    Adoption,
    /// A bad and a good edit of a source that 50 adopted workloads share, on real pods
    Shared,
    /// An abort while 200 other sets are changing
    Abort,
    /// Creating pods that Sluice covers, and pods that it does not
    Admission,
    /// The webhook's throughput
    Webhook,
    /// Resident memory
    Memory,
    /// Writes at rest, and memory for unrelated objects
    Rest,
    /// The death of a hub replica
    Failover,
    /// The repair of a damaged webhook configuration
    Repair,
}

fn at_least(least: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least..=1_000_000)
}

impl Options {
    pub fn wants(&self, row: Row) -> bool {
        self.rows.is_empty() || self.rows.contains(&row)
    }

    pub fn wants_any(&self, rows: &[Row]) -> bool {
        rows.iter().any(|row| self.wants(*row))
    }

    /// How often to make a measurement that takes a minute or so.
    pub fn slow_repeats(&self) -> usize {
        self.repeats.div_ceil(3)
    }

    /// How often to roll out at one of the [`Self::sizes`].
    pub fn repeats_at(&self, size: usize, largest: usize) -> usize {
        if size <= largest / 10 { self.repeats } else { self.slow_repeats() }
    }

    /// The sizes on the way to `largest`: a tenth of it first, when growth is measured.
    pub fn sizes(&self, largest: usize) -> Vec<usize> {
        if self.wants(Row::Growth) { vec![largest / 10, largest * 3 / 10, largest] } else { vec![largest] }
    }
}
