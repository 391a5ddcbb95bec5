//! One receiver's notifications, and when the next request to it is due. Time is an argument.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use sluice_api::notice::LIFETIME_SECONDS;
use sluice_api::policy::ReceiverStatus;
use sluice_index::SetKey;

use super::address::Rejection;
use super::message::Letter;

/// A burst is over when it has been quiet for this long, or has lasted `LONGEST_BURST`.
const QUIET: SignedDuration = SignedDuration::from_secs(2);
const LONGEST_BURST: SignedDuration = SignedDuration::from_secs(10);
/// Slack takes one message a second.
const SPACING: SignedDuration = SignedDuration::from_secs(1);
const LONGEST_BACKOFF: SignedDuration = SignedDuration::from_secs(300);
const LIFETIME: SignedDuration = SignedDuration::from_secs(LIFETIME_SECONDS as i64);
const BATCH: usize = 200;

#[derive(Default)]
pub struct Lane {
    /// Each with whether it has been accepted. It stays until its set's status knows that.
    letters: HashMap<SetKey, Vec<(Letter, bool)>>,
    failures: u32,
    delivered_at: Option<Timestamp>,
    error: Option<String>,
    retry_at: Option<Timestamp>,
}

impl Lane {
    /// Goes on from what an earlier leader has stored.
    pub fn resume(stored: Option<&ReceiverStatus>) -> Self {
        let ReceiverStatus { delivered_at, error, retry_at, .. } = stored.cloned().unwrap_or_default();
        Self { delivered_at, error: error.filter(|_| retry_at.is_some()), retry_at, ..Self::default() }
    }

    /// Takes in what a set's stored status owes this receiver. What a deleted set owed is still sent.
    pub fn offer(&mut self, set: &SetKey, owed: Option<Vec<Letter>>) {
        let mut known = self.letters.remove(set).unwrap_or_default();
        match owed {
            None => known.retain(|(_, is_accepted)| !is_accepted),
            Some(owed) => {
                let is_accepted = |letter: &Letter| {
                    known.iter().any(|(it, is_accepted)| it.id == letter.id && *is_accepted)
                };
                let accepted: Vec<_> = owed.iter().map(is_accepted).collect();
                known = owed.into_iter().zip(accepted).collect();
            }
        }
        self.letters.extend((!known.is_empty()).then(|| (set.clone(), known)));
    }

    pub fn has_accepted(&self, set: &SetKey, id: &str) -> bool {
        self.letters
            .get(set)
            .is_some_and(|all| all.iter().any(|(it, is_accepted)| it.id == id && *is_accepted))
    }

    fn pending(&self) -> impl Iterator<Item = &Letter> {
        self.letters.values().flatten().filter(|(_, is_accepted)| !is_accepted).map(|(letter, _)| letter)
    }

    pub fn due(&self) -> Option<Timestamp> {
        let times = || self.pending().map(|it| it.time);
        let over = (times().max()? + QUIET).min(times().min()? + LONGEST_BURST);
        [Some(over), self.retry_at, self.delivered_at.map(|at| at + SPACING)].into_iter().flatten().max()
    }

    /// The oldest that are pending, if it is time to send them.
    pub fn batch(&mut self, now: Timestamp) -> Vec<Letter> {
        self.letters.retain(|_, all| {
            all.retain(|(it, _)| it.time + LIFETIME > now);
            !all.is_empty()
        });
        if self.failures > 0 && self.pending().next().is_none() {
            (self.failures, self.retry_at) = (0, None);
            self.error.iter_mut().for_each(|it| {
                *it += &format!("; what it was owed was given up at {}", now.strftime("%FT%TZ"))
            });
        }
        let mut batch: Vec<_> = self.pending().collect();
        batch.sort_by_key(|it| it.time);
        batch
            .into_iter()
            .take(if self.due().is_some_and(|at| at <= now) { BATCH } else { 0 })
            .cloned()
            .collect()
    }

    /// Returns the sets whose statuses owe less now.
    pub fn accepted(&mut self, batch: &[Letter], now: Timestamp) -> Vec<SetKey> {
        (self.failures, self.error, self.retry_at, self.delivered_at) = (0, None, None, Some(now));
        let mut sets = Vec::new();
        for (set, all) in &mut self.letters {
            for (_, is_accepted) in all.iter_mut().filter(|(it, _)| batch.iter().any(|sent| sent.id == it.id))
            {
                *is_accepted = true;
                sets.push(set.clone());
            }
        }
        sets
    }

    pub fn rejected(&mut self, rejection: Rejection, now: Timestamp) {
        let backoff = SignedDuration::from_secs(1 << self.failures.min(16)).min(LONGEST_BACKOFF);
        let asked = rejection.not_before.map(|at| at.min(now + LIFETIME));
        (self.error, self.retry_at) = (Some(rejection.why), asked.max(Some(now + backoff)));
        self.failures += 1;
    }

    /// The receiver may be another now, so what the last one answered no longer counts.
    pub fn start_afresh(&mut self) {
        (self.failures, self.error, self.retry_at) = (0, None, None);
    }

    pub fn status(&self, secret: &str) -> ReceiverStatus {
        ReceiverStatus {
            secret: secret.into(),
            pending: self.pending().count().try_into().unwrap_or(u32::MAX),
            delivered_at: self.delivered_at,
            error: self.error.clone(),
            retry_at: self.retry_at,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::message::tests::letter;
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn offer(lane: &mut Lane, set: &str, second: i64) -> SetKey {
        let key = SetKey { namespace: "shop".into(), name: set.into() };
        lane.offer(&key, Some(vec![letter(set, second, "")]));
        key
    }

    #[test]
    fn burst_is_one_request_and_cannot_put_it_off_for_ever() {
        let mut lane = Lane::default();
        let due: Vec<_> = (0..12)
            .map(|second| {
                (offer(&mut lane, &format!("s{second}"), second), lane.due().unwrap().as_second()).1
            })
            .collect();
        assert_eq!(due, [2, 3, 4, 5, 6, 7, 8, 9, 10, 10, 10, 10]);
        assert_eq!((lane.batch(at(9)).len(), lane.batch(at(11)).len()), (0, 12));
    }

    #[test]
    fn failures_back_off_and_a_later_retry_after_wins_also_for_the_next_leader() {
        let mut lane = Lane::default();
        offer(&mut lane, "web", 0);
        let waits = [None, None, Some(1), Some(90), None, None, None, None, None, None, Some(1 << 30)].map(
            |asked: Option<i64>| {
                lane.rejected(
                    Rejection { why: "no".into(), not_before: asked.map(|it| at(100 + it)) },
                    at(100),
                );
                lane.due().unwrap().as_second() - 100
            },
        );
        assert_eq!(waits, [1, 2, 4, 90, 16, 32, 64, 128, 256, 300, 86_400]);
        let mut next = Lane::resume(Some(&lane.status("oncall")));
        offer(&mut next, "web", 0);
        assert_eq!(next.due(), lane.due());
    }

    #[test]
    fn letter_is_sent_once_outlives_its_set_and_expires() {
        let mut lane = Lane::default();
        let web = offer(&mut lane, "web", 0);
        lane.offer(&web, None);
        let batch = lane.batch(at(5));
        assert_eq!(lane.accepted(&batch, at(5)), std::slice::from_ref(&web));
        offer(&mut lane, "web", 0);
        assert!(lane.has_accepted(&web, &batch[0].id) && lane.due().is_none());
        offer(&mut lane, "other", 0);
        lane.rejected("it is down".to_owned().into(), at(6));
        assert_eq!((lane.batch(at(86_399)).len(), lane.batch(at(86_400)).len()), (1, 0));
        let ReceiverStatus { error, retry_at, .. } = lane.status("");
        assert!(
            retry_at.is_none() && error.unwrap().starts_with("it is down; what it was owed was given up")
        );
    }
}
