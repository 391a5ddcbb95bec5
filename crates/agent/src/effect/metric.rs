//! One metric of a page in Prometheus's text format, and what it has to do.

use std::collections::BTreeMap;

use sluice_proto::v1::{Expectation, Metric};

use super::{Context, Miss, call};

/// How much of a page is searched.
const PAGE_BYTES: usize = 4 << 20;

type Labels = BTreeMap<String, String>;

/// The series that a [`Metric`] means, with their values.
#[derive(Clone, Debug, Default)]
pub struct Reading(BTreeMap<Labels, f64>);

impl Reading {
    pub async fn take(set: &impl Context, metric: &Metric, seconds: u32) -> Result<Self, Miss> {
        let page = call::succeed(set, &metric.call.clone().unwrap_or_default(), seconds, PAGE_BYTES).await?;
        Ok(Self::parse(&String::from_utf8_lossy(&page.body), metric))
    }

    fn parse(page: &str, metric: &Metric) -> Self {
        let all = page.lines().filter_map(|line| series(line.trim_start().strip_prefix(&metric.name)?));
        let is_meant =
            |labels: &Labels| metric.labels.iter().all(|(name, value)| labels.get(name) == Some(value));
        Self(all.filter(|(labels, _)| is_meant(labels)).collect())
    }

    fn sum(&self) -> f64 {
        self.0.values().fold(0.0, |sum, value| sum + value)
    }

    /// Returns whether it proves anything, which takes a reading from `before` unless it only has to be 1.
    pub fn judge(&self, metric: &Metric, before: Option<&Self>) -> Result<bool, String> {
        let (name, now) = (&metric.name, self.sum());
        let bits = |reading: &Self| {
            reading.0.iter().map(|(key, it)| (key.clone(), it.to_bits())).collect::<Vec<_>>()
        };
        let fault = match (metric.must(), before) {
            _ if self.0.is_empty() => "is not on the page".into(),
            (Expectation::BeOne, _) => match self.0.values().find(|value| **value != 1.0) {
                Some(value) => format!("is {value}, and not 1"),
                None => return Ok(true),
            },
            (Expectation::Unspecified, _) | (_, None) => return Ok(false),
            (Expectation::Rise, Some(before)) if now > before.sum() => return Ok(true),
            (Expectation::Rise, Some(before)) => format!("has not risen from {}", before.sum()),
            (Expectation::NotRise, Some(before)) if now <= before.sum() => return Ok(true),
            (Expectation::NotRise, Some(before)) => format!("has risen from {} to {now}", before.sum()),
            (Expectation::Change, Some(before)) if bits(self) != bits(before) => return Ok(true),
            (Expectation::Change, Some(_)) => "has not changed".into(),
        };
        Err(format!("the metric {name} {fault}"))
    }
}

/// The labels and the value in what follows a metric's name. `None` if the name goes on.
fn series(line: &str) -> Option<(Labels, f64)> {
    let (mut labels, mut rest) = (Labels::new(), line.strip_prefix(['{', ' ', '\t'])?);
    if line.starts_with('{') {
        while !rest.starts_with('}') {
            let (name, quoted) = rest.split_once('=')?;
            // Its escapes are a subset of JSON's.
            let mut values = serde_json::Deserializer::from_str(quoted).into_iter();
            labels.insert(name.trim().into(), values.next()?.ok()?);
            rest = quoted[values.byte_offset()..].trim_start_matches([',', ' ']);
        }
        rest = &rest[1..];
    }
    Some((labels, rest.split_whitespace().next()?.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use Expectation::*;

    use super::*;

    #[test]
    fn each_expectation_is_held_against_the_series_that_are_meant() {
        let cases = [
            (Rise, "m 1.7e+09", "m 1.700000001e+09 1234", Ok(true)),
            (Rise, "m 2", "m 2\nm_total 9\n# HELP m 9", Err("has not risen from 2")),
            (Rise, "", "m{a=\"1\"} 1", Ok(true)),
            (
                NotRise,
                "m{a=\"1\"} 1",
                "m{a=\"1\"} 1\nm{a=\"} \\\"2\",b=\"\",} 1",
                Err("has risen from 1 to 2"),
            ),
            (NotRise, "m 1", "m 0", Ok(true)),
            (NotRise, "", "other 0", Err("is not on the page")),
            (Change, "m{hash=\"a\"} 1", "m{hash=\"b\"} 1", Ok(true)),
            (Change, "m NaN", "m NaN", Err("has not changed")),
            (BeOne, "", "m 1\r\n", Ok(true)),
            (BeOne, "", "m{a=\"1\"} 1\nm{a=\"2\"} 0", Err("is 0, and not 1")),
        ];
        for (must, before, now, expected) in cases {
            let metric = Metric { name: "m".into(), must: must.into(), ..Metric::default() };
            let verdict = Reading::parse(now, &metric).judge(&metric, Some(&Reading::parse(before, &metric)));
            assert_eq!(verdict, expected.map_err(|fault| format!("the metric m {fault}")), "{now}");
        }
    }

    #[test]
    fn labels_choose_series_and_no_earlier_reading_proves_nothing() {
        let labels = [("a".into(), "1".into())].into();
        let metric = Metric { name: "m".into(), labels, must: Rise.into(), call: None };
        let reading = Reading::parse("m{b=\"x\",a=\"1\"} 3\nm{a=\"2\"} 4", &metric);
        assert_eq!((reading.sum(), reading.judge(&metric, None)), (3.0, Ok(false)));
    }
}
