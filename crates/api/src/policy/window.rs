//! When a window is open. It opens by the wall clock of its time zone, and then lasts for elapsed time.

use std::cmp::Ordering;

use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use croner::{CivilDate, CivilDateTime, CivilTime, Cron, CronDateTime, CronError, Resolution, Weekday};
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp, Zoned, civil};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::words;

const EXAMPLE: &str = r#"write minute, hour, day, month and weekday, as in "0 9 * * 1-5""#;

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    /// When it opens: minute, hour, day of the month, month and day of the week, as for a CronJob.
    #[schemars(length(max = 200))]
    pub cron: String,
    /// How long it stays open.
    #[schemars(range(min = 1, max = 44640))]
    pub duration_minutes: u32,
    /// A name from the tz database, such as `Europe/Berlin`. By default `UTC`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub time_zone: Option<String>,
}

/// A window that has been read.
pub struct Schedule {
    cron: Cron,
    zone: TimeZone,
    duration: SignedDuration,
}

/// Of several windows' openings, the least is that of them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Opening {
    /// It is open at least until then.
    Until(Timestamp),
    From(Timestamp),
    Never,
}

impl Window {
    /// An error is a field's name, and what is wrong with it.
    pub fn schedule(&self) -> Result<Schedule, Vec<(&'static str, String)>> {
        let duration = SignedDuration::from_mins(self.duration_minutes.into());
        match (cron(&self.cron), zone(self.time_zone.as_deref().unwrap_or_default().trim())) {
            (Ok(cron), Ok(zone)) => Ok(Schedule { cron, zone, duration }),
            (cron, zone) => {
                let faults = [("cron", cron.err()), ("timeZone", zone.err())];
                Err(faults.into_iter().filter_map(|(field, fault)| Some((field, fault?))).collect())
            }
        }
    }
}

fn cron(text: &str) -> Result<Cron, String> {
    let quoted = format!("{:?}", words::excerpt(text, 80));
    if text.contains("TZ=") {
        return Err(format!("{quoted} names a time zone: move that to timeZone"));
    }
    let parser =
        CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
    let parsed = parser.fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(text.trim());
    parsed.map_err(|error| {
        let why = words::excerpt(error.to_string().trim_end_matches('.'), 160);
        format!("{quoted} is no cron expression ({why}): {EXAMPLE}")
    })
}

fn zone(name: &str) -> Result<TimeZone, String> {
    let found = if name.is_empty() { Ok(TimeZone::UTC) } else { TimeZone::get(name) };
    found.ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        let city = name.rsplit('/').next().unwrap_or_default().replace(' ', "_").to_lowercase();
        let meant =
            jiff::tz::db().available().find(|it| it.as_str().to_lowercase().ends_with(&format!("/{city}")));
        let fix = meant.map_or("a name such as Europe/Berlin or UTC".into(), |it| it.as_str().to_owned());
        format!("{:?} is not in the tz database: write {fix}", words::excerpt(name, 80))
    })
}

impl Schedule {
    pub fn at(&self, now: Timestamp) -> Opening {
        let start = || {
            let whole = Timestamp::from_second(now.as_second()).ok()?;
            let earliest = Local(whole.checked_sub(self.duration).ok()?.to_zoned(self.zone.clone()));
            Some(self.cron.find_next_occurrence(&earliest, false).ok()?.0.timestamp())
        };
        match start() {
            Some(start) if start <= now => {
                Opening::Until(start.checked_add(self.duration).unwrap_or(Timestamp::MAX))
            }
            Some(start) => Opening::From(start),
            None => Opening::Never,
        }
    }
}

/// croner's own support is for a later jiff than the one that the Kubernetes types use.
#[derive(Clone)]
struct Local(Zoned);

impl CronDateTime for Local {
    fn to_civil(&self) -> CivilDateTime {
        let it = &self.0;
        let [month, day, hour, minute, second] = [it.month(), it.day(), it.hour(), it.minute(), it.second()]
            .map(|part| part.unsigned_abs().into());
        CivilDateTime::new(
            CivilDate::from_parts_unchecked(it.year().into(), month, day),
            CivilTime::from_parts_unchecked(hour, minute, second),
        )
    }

    fn civil_weekday(&self) -> Weekday {
        Weekday::from_days_from_sunday(self.0.weekday().to_sunday_zero_offset().unsigned_abs().into())
    }

    fn resolve_civil(&self, it: CivilDateTime) -> Result<Resolution<Self>, CronError> {
        let [month, day, hour, minute, second] =
            [it.month(), it.day(), it.hour(), it.minute(), it.second()].map(|part| part as i8);
        let resolve = || -> Result<_, jiff::Error> {
            let wall = civil::DateTime::new(it.year() as i16, month, day, hour, minute, second, 0)?;
            let found = self.0.time_zone().to_ambiguous_zoned(wall);
            Ok(match found.offset() {
                AmbiguousOffset::Gap { .. } => Resolution::Gap,
                AmbiguousOffset::Unambiguous { .. } => Resolution::Single(Self(found.earlier()?)),
                AmbiguousOffset::Fold { .. } => {
                    Resolution::Ambiguous(Self(found.clone().earlier()?), Self(found.later()?))
                }
            })
        };
        resolve().map_err(|_| CronError::InvalidDate)
    }

    fn checked_add_seconds(&self, seconds: i64) -> Option<Self> {
        self.0.checked_add(SignedDuration::from_secs(seconds)).ok().map(Self)
    }

    fn cmp_instant(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(cron: &str, duration_minutes: u32, zone: &str) -> Window {
        Window { cron: cron.into(), duration_minutes, time_zone: Some(zone.into()) }
    }

    /// Berlin's clocks go from 02:00 to 03:00 on 28 March 2027, and from 03:00 to 02:00 on 31 October.
    #[test]
    fn window_follows_the_wall_clock_through_daylight_saving_time() {
        let time = |text: &str| format!("2027-{text}Z").parse::<Timestamp>().unwrap();
        let (open, shut) = (|it| Opening::Until(time(it)), |it| Opening::From(time(it)));
        let cases = [
            ("0 9 * * 1-4", 420, "03-25T07:59:59.5", shut("03-25T08:00")),
            ("0 9 * * 1-4", 420, "03-25T08:00", open("03-25T15:00")),
            ("0 9 * * 1-4", 420, "03-25T14:59:59.5", open("03-25T15:00")),
            ("0 9 * * 1-4", 420, "03-25T15:00", shut("03-29T07:00")),
            ("0 9 * * MON-THU", 420, "10-28T14:00", shut("11-01T08:00")),
            // A time that is skipped opens when the gap ends, and one that comes twice opens once.
            ("30 2 * * *", 20, "03-28T00:00", shut("03-28T01:00")),
            ("30 2 * * *", 20, "03-28T01:10", open("03-28T01:20")),
            ("30 2 * * *", 20, "10-31T00:40", open("10-31T00:50")),
            ("30 2 * * *", 20, "10-31T01:35", shut("11-01T01:30")),
            ("0 22 * * 6", 480, "03-28T02:00", open("03-28T05:00")),
            (" 0  9 * * 1 \n", 60, "01-04T08:30", open("01-04T09:00")),
            ("0 0 30 2 *", 60, "01-04T08:30", Opening::Never),
        ];
        for (cron, minutes, now, expected) in cases {
            let schedule = window(cron, minutes, "Europe/Berlin").schedule().unwrap();
            assert_eq!(schedule.at(time(now)), expected, "{cron} at {now}");
        }
    }

    #[test]
    fn bad_window_names_the_field_and_the_fix() {
        let cases = [
            ("0 9 * *", "", "cron", "as in \"0 9 * * 1-5\""),
            ("0 0 9 * * 1", "", "cron", "write minute, hour"),
            ("0 25 * * *", "", "cron", "write minute, hour"),
            ("0 9 * * jan", "", "cron", "write minute, hour"),
            ("", "", "cron", "write minute, hour"),
            ("CRON_TZ=UTC 0 9 * * *", "", "cron", "move that to timeZone"),
            ("@daily", "new york", "timeZone", "write America/New_York"),
            ("@daily", "Europa/Berlin", "timeZone", "write Europe/Berlin"),
            ("@daily", "+02:00", "timeZone", "a name such as"),
            ("@daily", "Etc/Unknown", "timeZone", "a name such as"),
        ];
        for (cron, zone, field, fix) in cases {
            let faults = window(cron, 1, zone).schedule().err().unwrap_or_default();
            assert!(
                matches!(&faults[..], [(at, why)] if *at == field && why.contains(fix)),
                "{cron}: {faults:?}"
            );
        }
    }
}
