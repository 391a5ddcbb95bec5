//! When the CA is replaced, decided from dates alone. A rotation trusts the old and the new CA together,
//! waits, moves the serving certificates to the new one, waits, and drops the old one. Each wait starts
//! only when the stage before it has been published everywhere.

use jiff::{SignedDuration, Timestamp};

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub ca_validity: SignedDuration,
    pub serving_validity: SignedDuration,
    pub wait: SignedDuration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Life {
    pub issued: Timestamp,
    pub expires: Timestamp,
}

impl Life {
    pub fn renew_at(self) -> Timestamp {
        self.expires - self.expires.duration_since(self.issued).abs() / 3
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// One CA.
    Steady,
    /// The new CA is trusted, and signs nothing yet.
    Trusting,
    /// The new CA signs, and the old one is still trusted.
    Switched,
}

/// What an operator has asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Staged,
    /// For a leaked key: stop trusting it now, at the price of an interruption.
    Immediate,
}

#[derive(Clone, Copy, Debug)]
pub struct State {
    pub stage: Stage,
    /// Of the newest CA.
    pub life: Life,
    /// When the last of the old CAs expires.
    pub old_expires: Option<Timestamp>,
    /// When this stage had been published everywhere.
    pub published: Option<Timestamp>,
    pub request: Option<Request>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Hold {
        until: Timestamp,
    },
    Begin,
    Switch,
    Finish,
    /// Start again with a new CA, trusting nothing from before.
    Replace,
}

pub fn next(state: State, wait: SignedDuration, now: Timestamp) -> Step {
    let when = |until, step| if now < until { Step::Hold { until } } else { step };
    // There is no point in waiting on a CA that has expired.
    let waited = || {
        let old_expires = state.old_expires.unwrap_or(now);
        let waited = state.published.and_then(|published| published.checked_add(wait).ok());
        waited.map_or(old_expires, |waited| waited.min(old_expires))
    };
    match (state.stage, state.request) {
        (_, Some(Request::Immediate)) => Step::Replace,
        (Stage::Steady, Some(Request::Staged)) => Step::Begin,
        (Stage::Steady, None) => when(state.life.renew_at(), Step::Begin),
        (Stage::Trusting, _) => when(waited(), Step::Switch),
        (Stage::Switched, _) => when(waited(), Step::Finish),
    }
}

#[cfg(test)]
mod tests {
    use super::{Request::*, Stage::*, Step::*, *};

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn stage_and_dates_decide_the_step() {
        let hold = |second| Hold { until: at(second) };
        // The newest CA lives from 0 to 900, and each wait is 10.
        for (stage, old_expires, published, request, now, step) in [
            (Steady, None, None, None, 599, hold(600)),
            (Steady, None, None, None, 600, Begin),
            (Steady, None, None, Some(Staged), 1, Begin),
            (Steady, None, None, Some(Immediate), 1, Replace),
            (Trusting, Some(300), None, None, 200, hold(300)),
            (Trusting, Some(300), Some(50), None, 59, hold(60)),
            (Trusting, Some(300), Some(50), Some(Staged), 59, hold(60)),
            (Trusting, Some(300), Some(50), Some(Immediate), 59, Replace),
            (Trusting, Some(300), Some(50), None, 60, Switch),
            (Trusting, Some(55), Some(50), None, 55, Switch),
            (Trusting, Some(300), None, None, 300, Switch),
            (Trusting, None, None, None, 1, Switch),
            (Switched, Some(300), None, None, 200, hold(300)),
            (Switched, Some(300), Some(60), None, 69, hold(70)),
            (Switched, Some(300), Some(60), None, 70, Finish),
            (Switched, Some(65), Some(60), None, 65, Finish),
        ] {
            let life = Life { issued: at(0), expires: at(900) };
            let state = State {
                stage,
                life,
                old_expires: old_expires.map(at),
                published: published.map(at),
                request,
            };
            assert_eq!(next(state, SignedDuration::from_secs(10), at(now)), step, "{state:?} at {now}");
        }
    }
}
