//! Samples, targets, and the lines that compare them. Results go to standard output and progress to
//! standard error.

use std::fmt::{self, Display};
use std::sync::LazyLock;
use std::time::Instant;

#[derive(Clone, Copy, Debug)]
pub enum Unit {
    Seconds,
    Bytes,
    PerSecond,
    Times,
    Count,
}

impl Unit {
    /// Three significant digits, and a prefix that suits them.
    pub fn show(self, value: f64) -> String {
        const MIB: f64 = 1024.0 * 1024.0;
        let (value, suffix) = match self {
            Self::Seconds if value.abs() < 0.001 => (value * 1e6, " µs"),
            Self::Seconds if value.abs() < 1.0 => (value * 1000.0, " ms"),
            Self::Seconds => (value, " s"),
            Self::Bytes if value.abs() < 1024.0 => (value, " B"),
            Self::Bytes if value.abs() < MIB => (value / 1024.0, " KiB"),
            Self::Bytes => (value / MIB, " MiB"),
            Self::PerSecond => (value, "/s"),
            Self::Times => (value, "x"),
            Self::Count => (value, ""),
        };
        let decimals = match value.abs() {
            size if size >= 100.0 || size.fract() == 0.0 => 0,
            10.0.. => 1,
            _ => 2,
        };
        format!("{value:.decimals$}{suffix}")
    }
}

/// Repeated measurements of one thing.
#[derive(Clone, Debug)]
pub struct Samples {
    unit: Unit,
    values: Vec<f64>,
}

impl Samples {
    pub fn new(unit: Unit) -> Self {
        Self { unit, values: Vec::new() }
    }

    pub fn of(unit: Unit, values: impl IntoIterator<Item = f64>) -> Self {
        Self { unit, values: values.into_iter().collect() }
    }

    pub fn push(&mut self, value: f64) {
        self.values.push(value);
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    pub fn quantile(&self, share: f64) -> f64 {
        let mut sorted = self.values.clone();
        sorted.sort_by(f64::total_cmp);
        let place = share * (sorted.len() - 1) as f64;
        let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
        below + (above - below) * place.fract()
    }
}

impl Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [least, median, most] = [0.0, 0.5, 1.0].map(|share| self.unit.show(self.quantile(share)));
        match self.values.len() {
            1 => write!(f, "{median}"),
            count => write!(f, "{median} (median of {count}; {least} to {most})"),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
}

impl Target {
    fn verdict(self, value: f64, unit: Unit) -> String {
        let (met, side, bound) = match self {
            Self::AtMost(bound) => (value <= bound, "at most", bound),
            Self::AtLeast(bound) => (value >= bound, "at least", bound),
        };
        let word = if met { "met" } else { "MISSED" };
        format!("{}, target {side} {}: {word}", unit.show(value), unit.show(bound))
    }
}

/// Keeps other threads' results from coming between the lines that `print` prints.
pub fn in_one_piece(print: impl FnOnce()) {
    let _output = std::io::stdout().lock();
    print();
}

pub fn heading(text: impl Display) {
    println!("\n{text}");
}

pub fn figure(label: impl Display, value: impl Display) {
    println!("  {:<52} {value}", label.to_string());
}

pub fn judge(label: impl Display, value: f64, unit: Unit, target: Target) {
    figure(format_args!("=> {label}"), target.verdict(value, unit));
}

pub fn ratio(label: impl Display, above: &Samples, below: &Samples, target: Target) {
    judge(label, above.median() / below.median(), Unit::Times, target);
}

pub fn progress(text: impl Display) {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    eprintln!("[{:>4} s] {text}", START.elapsed().as_secs());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_show_their_median_and_range() {
        let samples = Samples::of(Unit::Seconds, [2.5, 0.0123, 0.1, 0.3]);
        assert_eq!(samples.to_string(), "200 ms (median of 4; 12.3 ms to 2.50 s)");
        assert_eq!(Samples::of(Unit::Bytes, [3.5 * 1024.0 * 1024.0]).to_string(), "3.50 MiB");
    }

    #[test]
    fn value_past_its_bound_or_undefined_is_a_miss() {
        for (target, value, met) in [
            (Target::AtMost(1.25), 1.25, true),
            (Target::AtMost(1.25), 1.251, false),
            (Target::AtLeast(10.0), 9.9, false),
            (Target::AtLeast(10.0), 40.0, true),
            (Target::AtMost(1.0), f64::NAN, false),
        ] {
            assert_eq!(target.verdict(value, Unit::Times).ends_with(": met"), met, "{value}");
        }
    }
}
