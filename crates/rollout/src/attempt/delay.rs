//! What keeps an attempt from beginning: the sizes of its files, and the failures before it.

use jiff::Timestamp;
use sluice_api::ConfigMapSetStatus;
use sluice_api::condition::Reason;

use super::{Attempt, Scene};
use crate::history::Line;
use crate::member::Member;
use crate::{Clock, blame, pace, trouble};

impl Attempt<'_> {
    /// Why no pod is given the update yet.
    pub(super) fn delay(&self, members: &[Member], scene: &Scene, clock: &Clock) -> Option<(Reason, String)> {
        let (history, update) = (self.input.history, self.update.id);
        if let Some(why) = &self.oversize {
            return Some((
                Reason::AwaitingPromotion,
                format!("revision {update} waits, as {why}; if that is meant, run kubectl sluice promote"),
            ));
        }
        let has_begun = members.iter().any(|it| self.is_update(it.revision))
            || scene.before.replacements.iter().any(|it| self.is_update(it.revision))
            || scene.templates.iter().any(|it| it.trial.is_some() || it.release.is_some());
        if has_begun || self.commands.promote.is_some() {
            return None;
        }
        let brake = self.brake.as_ref().filter(|it| Line(it.current) == history.line(self.current))?;
        let is_repair = scene.is_failing || self.promotion.fallback == Some(self.rollout.line);
        (self.rollout.attempt == 0 && !is_repair && !clock.passed(brake.until)).then(|| {
            let (count, until) = (brake.failed.len(), brake.until.strftime("%FT%TZ"));
            let message = format!("{count} revisions have failed in a row, so {update} waits until {until}; kubectl sluice retry tries it now");
            (Reason::BackingOff, message)
        })
    }

    /// An edit that has hurt its canary counts as failed, even if the next one came before the verdict.
    pub fn count_overtaken(&mut self, before: &ConfigMapSetStatus, members: &[Member], now: Timestamp) {
        let Some(line) =
            before.rollout.as_ref().map(|it| Line(it.line)).filter(|it| it.0 != self.rollout.line)
        else {
            return;
        };
        let is_hurt = |it: &Member| {
            let has_crashed =
                trouble::last_crash(&it.seen).is_some_and(|crash| crash.at() >= it.assigned_at());
            self.input.history.line(it.revision) == line
                && blame::is_a_fair_test(it)
                && (has_crashed || it.stage.is_refused())
        };
        if pace::is_under_way(self.input, before)
            && self.rollout.watch.outage_since.is_none()
            && members.iter().any(is_hurt)
        {
            self.count_failure(line, now);
            self.rollout.overtakings = 0;
        }
    }

    pub(super) fn count_failure(&mut self, failed: Line, now: Timestamp) {
        let (current, seconds) =
            (self.input.history.line(self.current), self.input.set.spec.update_strategy.unhealthy_seconds);
        self.brake = Some(pace::brake(self.brake.as_ref(), failed, current, seconds, now));
    }
}
