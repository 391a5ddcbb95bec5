//! `verify`: asks until everything that it names holds. Its time runs from the first wrong answer, and starts again
//! if the port closes, so a slow start is not held against the revision.

use std::time::Duration;

use sluice_proto::layout::view_dir;
use sluice_proto::v1::{Expectation, Metric, Observation, Verify};
use tokio::time::{Instant, sleep};

use super::metric::Reading;
use super::observe::{Family, Reads};
use super::{Cause, Context, Miss, POLL, call, command};
use crate::files::DATA;
use crate::log;

/// How much of an answer is searched.
const ANSWER_BYTES: usize = 1 << 20;

pub enum Proof {
    Shown,
    NotAsked,
    /// Nothing was wrong, for all that the answers could tell.
    Lacking(Cause),
}

/// What things were like before the reload, for the proofs that compare.
#[derive(Default)]
pub struct Before {
    readings: Vec<(Metric, Reading)>,
    reads: Option<Reads>,
    families: Vec<Family>,
}

impl Before {
    /// An application may reload by itself, so metrics are read while it has its old files.
    pub async fn swap(&mut self, set: &impl Context) {
        let _ = self.read(set, |must| must != Expectation::BeOne).await;
    }

    /// Between the swap and a signal or hook. An application that was down has started on the new files by the
    /// time it answers, so a reload can still make a metric rise, but has nothing to change.
    pub async fn reload(&mut self, set: &impl Context) {
        while let Err(cause) =
            self.read(set, |must| matches!(must, Expectation::Rise | Expectation::NotRise)).await
        {
            set.wait(cause);
            sleep(POLL).await;
        }
        if set.assignment().verify.is_some_and(|verify| verify.observation() == Observation::FileRead) {
            let layout = set.layout();
            let views = (0..layout.views.len())
                .map(|view| view_dir(&set.config().root, &layout.name, view).join(DATA));
            let watch = Reads::watch(views);
            self.reads = watch
                .inspect_err(|it| log::warn("cannot watch the files", &[("error", &it.to_string())]))
                .ok();
        }
    }

    pub fn signalled(&mut self, set: &impl Context, families: Vec<Family>) {
        if set.assignment().verify.is_some_and(|verify| verify.observation() == Observation::NewWorkers) {
            self.families = families;
        }
    }

    /// Whether it has anything that only a reload made after it can satisfy.
    pub fn needs_a_reload(&self) -> bool {
        !self.readings.is_empty() || self.reads.is_some() || !self.families.is_empty()
    }

    /// Takes the readings that it lacks. Fails if the application is down.
    async fn read(&mut self, set: &impl Context, is_wanted: fn(Expectation) -> bool) -> Result<(), Cause> {
        let verify = set.assignment().verify.unwrap_or_default();
        for metric in verify.metrics {
            if is_wanted(metric.must()) && self.reading(&metric).is_none() {
                match Reading::take(set, &metric, verify.timeout_seconds)
                    .await
                    .map_err(|it| it.unless_unready(set))
                {
                    Ok(reading) => self.readings.push((metric, reading)),
                    Err(Miss::Wait(cause)) => return Err(cause),
                    Err(Miss::Wrong(_)) => {}
                }
            }
        }
        Ok(())
    }

    fn reading(&self, metric: &Metric) -> Option<&Reading> {
        self.readings.iter().find(|(known, _)| known == metric).map(|(_, reading)| reading)
    }

    /// Returns whether there was anything to see.
    fn observe(&mut self, set: &impl Context, observation: Observation) -> Result<bool, Miss> {
        let probation = set.config().patience.worker;
        let fault = match (observation, &mut self.reads) {
            (Observation::NewWorkers, _) => {
                if self.families.iter_mut().map(|family| family.is_renewed(probation)).min() != Some(false) {
                    return Ok(!self.families.is_empty());
                }
                "the process has started no new workers, so it keeps its old configuration: its log says why"
            }
            (Observation::FileRead, Some(reads)) => {
                if reads.any() {
                    return Ok(true);
                }
                "nothing has read the new files"
            }
            (Observation::FileRead, None) | (Observation::Unspecified, _) => return Ok(false),
        };
        Err(Miss::Wrong(fault.into()))
    }
}

pub async fn run(set: &impl Context, mut before: Before) -> Result<Proof, Cause> {
    let (began, mut wrong_since) = (Instant::now(), None);
    loop {
        let Some(verify) = set.assignment().verify else { return Ok(Proof::NotAsked) };
        let (asked, time) = (Instant::now(), Duration::from_secs(verify.timeout_seconds.max(1).into()));
        let may_yet_rise = |it: &Metric| it.must() == Expectation::NotRise && before.reading(it).is_some();
        let is_early = verify.metrics.iter().any(may_yet_rise) && began.elapsed() < time;
        match ask(set, &verify, &mut before).await {
            Ok(_) if is_early => wrong_since = None,
            Ok(true) => return Ok(Proof::Shown),
            Ok(false) if verify.text_is_old => {
                let message =
                    "customVersion is the same as before, so the answer is too: change it with every edit";
                return Ok(Proof::Lacking(Cause::new("NotVerified", message)));
            }
            Ok(false) => return Ok(Proof::NotAsked),
            Err(Miss::Wrong(how)) if wrong_since.get_or_insert(asked).elapsed() >= time => {
                return Err(Cause::new("VerifyFailed", how));
            }
            Err(Miss::Wrong(_)) => {}
            Err(Miss::Wait(cause)) => {
                wrong_since = None;
                set.wait(cause);
            }
        }
        sleep(POLL).await;
    }
}

/// Returns whether anything was proved.
async fn ask(set: &impl Context, verify: &Verify, before: &mut Before) -> Result<bool, Miss> {
    let (text, seconds) = (&verify.body_contains, verify.timeout_seconds);
    let mut is_proved = before.observe(set, verify.observation())?;
    for probe in &verify.probes {
        call::succeed(set, probe, seconds, 1024).await.map_err(|miss| match miss {
            Miss::Wait(cause) if cause.reason == call::CLOSED => {
                Miss::by(probe, "finds the port closed".into()).unless_unready(set)
            }
            other => other,
        })?;
    }
    for metric in &verify.metrics {
        let reading = Reading::take(set, metric, seconds).await;
        let verdict = reading.and_then(|it| it.judge(metric, before.reading(metric)).map_err(Miss::Wrong));
        is_proved |= verdict.map_err(|miss| miss.unless_unready(set))?;
    }
    if let Some(call) = &verify.call {
        let answer = call::succeed(set, call, seconds, ANSWER_BYTES).await?;
        if !String::from_utf8_lossy(&answer.body).contains(text) {
            let answer = answer.summary(set.assignment().confidential);
            return Err(Miss::by(call, format!("lacks {text:?}; it answered {answer}")));
        }
    }
    for command in &verify.commands {
        command::expect(set, command, text).await.map_err(|miss| miss.unless_unready(set))?;
    }
    Ok(is_proved || ((verify.call.is_some() || !verify.commands.is_empty()) && !verify.text_is_old))
}
