//! Judging a revision by Prometheus: what to ask, when, and what the answers mean.

use jiff::Timestamp;
use sluice_api::spec::Analysis;
use sluice_api::status::{Measurement, Verdict};

use crate::Clock;
use sluice_api::words;

/// The answer to one query.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// The analysis.
    pub name: String,
    /// When the query was sent.
    pub at: Timestamp,
    /// One value for each series, or why there is no answer.
    pub values: Result<Vec<f64>, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub name: String,
    pub promql: String,
    /// The Secret to authenticate with.
    pub secret: Option<String>,
}

/// The measurements after taking in `samples`. One that was taken in before, or that predates the
/// attempt, changes nothing.
pub fn record(
    analyses: &[Analysis],
    before: &[Measurement],
    samples: &[Sample],
    started_at: Timestamp,
) -> Vec<Measurement> {
    let latest = analyses.iter().filter_map(|analysis| {
        let before = before.iter().find(|measurement| measurement.name == analysis.name);
        let is_new =
            |sample: &&Sample| sample.at >= started_at && before.is_none_or(|before| before.at < sample.at);
        let Some(sample) = samples.iter().filter(|sample| sample.name == analysis.name).find(is_new) else {
            return before.cloned();
        };
        let (verdict, message) = judge(analysis, &sample.values);
        let failures = before.map_or(0, |before| before.failures) + u32::from(verdict == Verdict::Failed);
        Some(Measurement { name: analysis.name.clone(), at: sample.at, verdict, message, failures })
    });
    latest.collect()
}

fn judge(analysis: &Analysis, values: &Result<Vec<f64>, String>) -> (Verdict, String) {
    let values = match values {
        Ok(values) => values,
        Err(error) => return (Verdict::Inconclusive, words::excerpt(error, 300)),
    };
    let broken_bound = values.iter().find_map(|value| match (analysis.min, analysis.max) {
        (_, Some(max)) if *value > max => Some(format!("{value} is above the maximum of {max}")),
        (Some(min), _) if *value < min => Some(format!("{value} is below the minimum of {min}")),
        _ => None,
    });
    match (broken_bound, &values[..]) {
        (Some(message), _) => (Verdict::Failed, message),
        (None, []) => (Verdict::Inconclusive, "the query returned no data".into()),
        _ if values.iter().any(|value| value.is_nan()) => {
            (Verdict::Inconclusive, "the query returned NaN".into())
        }
        (None, [value]) => (Verdict::Passed, format!("{value} is within bounds")),
        (None, values) => (Verdict::Passed, format!("all {} values are within bounds", values.len())),
    }
}

/// Why the revision has failed, if an analysis is past its limit.
pub fn failure(analyses: &[Analysis], measurements: &[Measurement]) -> Option<String> {
    analyses.iter().find_map(|analysis| {
        let Measurement { name, failures, message, .. } = latest(analysis, measurements)?;
        let limit = analysis.failure_limit;
        (*failures > limit)
            .then(|| format!("analysis {name} went past its failureLimit of {limit}: {message}"))
    })
}

/// What a step that was reached at `since` still waits for.
pub fn pending(analyses: &[Analysis], measurements: &[Measurement], since: Timestamp) -> Option<String> {
    analyses.iter().find_map(|analysis| {
        match latest(analysis, measurements).filter(|latest| latest.at >= since) {
            Some(latest) if latest.verdict == Verdict::Passed => None,
            Some(latest) => Some(format!("analysis {} has not passed: {}", analysis.name, latest.message)),
            None => Some(format!("analysis {} is being measured", analysis.name)),
        }
    })
}

/// Whether to measure now: at the interval, and as soon as a step is reached.
pub fn is_due(
    analysis: &Analysis,
    measurements: &[Measurement],
    reached: Option<Timestamp>,
    clock: &Clock,
) -> bool {
    latest(analysis, measurements).is_none_or(|latest| {
        reached.is_some_and(|reached| latest.at < reached)
            || clock.elapsed(latest.at, analysis.interval_seconds)
    })
}

fn latest<'a>(analysis: &Analysis, measurements: &'a [Measurement]) -> Option<&'a Measurement> {
    measurements.iter().find(|measurement| measurement.name == analysis.name)
}

/// The query with its placeholders filled in.
pub fn query(analysis: &Analysis, namespace: &str, updated: &[&str], stable: &[&str]) -> Query {
    let promql = (analysis.prometheus.query.replace("{{pods}}", &any_of(updated)))
        .replace("{{stablePods}}", &any_of(stable))
        .replace("{{namespace}}", namespace);
    Query { name: analysis.name.clone(), promql, secret: analysis.prometheus.secret_name.clone() }
}

/// A regular expression for exactly these names. It has no backslash or quote, so it means the same
/// in each of PromQL's three kinds of string. An empty one would match series with no such label.
fn any_of(names: &[&str]) -> String {
    let escape = |name: &&str| -> String {
        let literal = |c: char| c.is_ascii_alphanumeric() || c == '-';
        name.chars().map(|c| if literal(c) { c.to_string() } else { "[.]".into() }).collect()
    };
    if names.is_empty() {
        "[.]none[.]".into()
    } else {
        names.iter().map(escape).collect::<Vec<_>>().join("|")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn analysis(query: &str) -> Analysis {
        let fields = serde_json::json!({"name": "e", "prometheus": {"query": query}, "min": 0, "max": 1});
        serde_json::from_value(fields).unwrap()
    }

    #[test]
    fn only_a_value_out_of_bounds_fails() {
        let cases = [
            (Ok(vec![0.0, 1.0]), Verdict::Passed),
            (Ok(vec![0.5, 1.5]), Verdict::Failed),
            (Ok(vec![-0.1]), Verdict::Failed),
            (Ok(vec![f64::INFINITY]), Verdict::Failed),
            (Ok(vec![f64::NAN, 2.0]), Verdict::Failed),
            (Ok(vec![f64::NAN, 0.5]), Verdict::Inconclusive),
            (Ok(vec![]), Verdict::Inconclusive),
            (Err("unreachable".into()), Verdict::Inconclusive),
        ];
        for (values, verdict) in cases {
            assert_eq!(judge(&analysis("up"), &values).0, verdict, "{values:?}");
        }
    }

    #[test]
    fn a_sample_seen_twice_counts_once() {
        let (analyses, at) = ([analysis("up")], Timestamp::UNIX_EPOCH);
        let samples = [Sample { name: "e".into(), at, values: Ok(vec![2.0]) }];
        let once = record(&analyses, &[], &samples, at);
        assert_eq!(once[0].failures, 1);
        assert_eq!(record(&analyses, &once, &samples, at), once);
        assert_eq!(record(&analyses, &[], &samples, Timestamp::MAX), []);
    }

    #[test]
    fn names_match_only_themselves() {
        let analysis = analysis(r#"e{pod=~"{{pods}}",ns="{{namespace}}"} / e{pod=~"{{stablePods}}"}"#);
        let promql = query(&analysis, "shop", &["a.b-0", "c"], &[]).promql;
        assert_eq!(promql, r#"e{pod=~"a[.]b-0|c",ns="shop"} / e{pod=~"[.]none[.]"}"#);
    }
}
