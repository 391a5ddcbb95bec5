//! Operators' commands, kept as annotations on the set.
//!
//! A command is a standing wish, not a message: it holds for as long as its annotation is there. It
//! names the revision that it is about, by `status.rollout.line`, and the reconciler removes it once the
//! content has moved on. `resume` is the removal of `pause`.

use crate::Labels;
use crate::author::Verb;
use crate::condition::Reason;
use crate::revision::Id;
use crate::turn::Wait;

/// `LINE`: move no more pods to it.
pub const PAUSE: &str = "sluice.dev/pause";
/// `LINE:N`: pass the check of sizes, and steps 1 to N without their bakes, gates and analyses. `LINE:full`: pass them all.
pub const PROMOTE: &str = "sluice.dev/promote";
/// `LINE`: fail it, and move its pods back whatever `autoRollback` says.
pub const ABORT: &str = "sluice.dev/abort";
/// `LINE:N`: forget the failures of attempts before N, and start over.
pub const RETRY: &str = "sluice.dev/retry";
/// `LINE:REVISION`: fail it, even if it is current, and make the other revision current.
pub const ROLLBACK: &str = "sluice.dev/rollback";

/// `LINE`: do not wait for a window, a place in the queue or another set's canary. `LINE:frozen`: nor for a freeze.
pub const OVERRIDE: &str = "sluice.dev/override";

/// `REVISION`, from `status.rotation.revision`: put its rotated values in force, with no canary and no probation.
pub const PROMOTE_ROTATION: &str = "sluice.dev/promote-rotation";
/// `TIME`, from `status.rotation.since`: give the rotation that was undone then another canary.
pub const RETRY_ROTATION: &str = "sluice.dev/retry-rotation";

/// The annotations that [`Commands`] stands for.
pub const ALL: [&str; 5] = [PAUSE, PROMOTE, ABORT, RETRY, ROLLBACK];

/// The commands in force for one revision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Commands {
    pub pause: bool,
    pub promote: Option<Promote>,
    pub abort: bool,
    pub attempt: u32,
    pub rollback: Option<Id>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promote {
    /// Up to and including the step of this number.
    Through(u32),
    Full,
}

/// How much of its waiting a rollout has been let off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Override {
    /// All but a freeze, which may come later.
    Limits,
    Freeze,
}

impl Override {
    /// The least that ends this wait.
    pub fn past(wait: &Wait) -> Self {
        if wait.reason == Reason::Frozen { Self::Freeze } else { Self::Limits }
    }

    /// `promote --full` is one too.
    pub fn read(annotations: &Labels, line: Id) -> Option<Self> {
        let given = annotations.get(OVERRIDE).and_then(|it| split(it)).filter(|(id, _)| *id == line);
        let given = given.map(|(_, what)| if what == "frozen" { Self::Freeze } else { Self::Limits });
        let is_full = Commands::read(annotations, |id| id == line).promote == Some(Promote::Full);
        given.max(is_full.then_some(Self::Freeze))
    }

    pub fn annotation(self, line: Id) -> String {
        match self {
            Self::Limits => line.to_string(),
            Self::Freeze => format!("{line}:frozen"),
        }
    }
}

impl Commands {
    /// Reads the commands whose revision satisfies `is_about`. Malformed ones are ignored.
    pub fn read(annotations: &Labels, is_about: impl Fn(Id) -> bool) -> Self {
        let argument =
            |key| split(annotations.get(key)?).filter(|(id, _)| is_about(*id)).map(|(_, rest)| rest);
        Self {
            pause: argument(PAUSE).is_some(),
            promote: argument(PROMOTE).and_then(|step| match step {
                "full" => Some(Promote::Full),
                number => number.parse().ok().map(Promote::Through),
            }),
            abort: argument(ABORT).is_some(),
            attempt: argument(RETRY).and_then(|attempt| attempt.parse::<u16>().ok()).map_or(0, u32::from),
            rollback: argument(ROLLBACK).and_then(|id| id.parse().ok()),
        }
    }

    /// The annotations that say these commands about `line`, with `None` for those to remove.
    pub fn annotations(&self, line: Id) -> [(&'static str, Option<String>); 5] {
        let promote = self.promote.map(|promote| match promote {
            Promote::Through(step) => format!("{line}:{step}"),
            Promote::Full => format!("{line}:full"),
        });
        [
            (PAUSE, self.pause.then(|| line.to_string())),
            (PROMOTE, promote),
            (ABORT, self.abort.then(|| line.to_string())),
            (RETRY, (self.attempt > 0).then(|| format!("{line}:{}", self.attempt))),
            (ROLLBACK, self.rollback.map(|to| format!("{line}:{to}"))),
        ]
    }
}

/// The keys of commands about other revisions.
pub fn lapsed(annotations: &Labels, is_about: impl Fn(Id) -> bool) -> Vec<&'static str> {
    let about_another =
        |key: &&str| annotations.get(*key).and_then(|v| split(v)).is_some_and(|(id, _)| !is_about(id));
    ALL.into_iter().chain([OVERRIDE]).filter(about_another).collect()
}

/// The annotation of every command, with what writing it means.
pub const VERBS: [(&str, Verb); 8] = [
    (RETRY, Verb::Retry),
    (RETRY_ROTATION, Verb::Retry),
    (ROLLBACK, Verb::Rollback),
    (ABORT, Verb::Abort),
    (PAUSE, Verb::Pause),
    (PROMOTE, Verb::Promote),
    (OVERRIDE, Verb::Override),
    (PROMOTE_ROTATION, Verb::Promote),
];

/// The commands that an edit of a set's annotations gives, each with the revision that it names.
pub fn given(old: &Labels, new: &Labels) -> Vec<(Verb, Option<Id>)> {
    let changed = || VERBS.into_iter().filter(|(key, _)| old.get(*key) != new.get(*key));
    let about = |value: &String| Some(split(value)?.0);
    let mut written: Vec<_> = changed()
        .filter_map(|(key, verb)| {
            let value = new.get(key)?;
            Some((
                if key == PROMOTE && value.ends_with(":full") { Verb::PromoteFull } else { verb },
                about(value),
            ))
        })
        .collect();
    let removed = changed().next().filter(|_| written.is_empty()).map(|(key, _)| {
        (if key == PAUSE { Verb::Resume } else { Verb::Withdraw }, old.get(key).and_then(about))
    });
    written.extend(removed);
    written
}

fn split(value: &str) -> Option<(Id, &str)> {
    let (id, argument) = value.split_once(':').unwrap_or((value, ""));
    Some((id.parse().ok()?, argument))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_apply_only_to_the_revision_they_name() {
        let (line, later) = (Id::from(1), Id::from(2));
        let given = Commands {
            pause: true,
            promote: Some(Promote::Through(2)),
            abort: true,
            attempt: 3,
            rollback: Some(later),
        };
        let annotations: Labels =
            given.annotations(line).into_iter().map(|(key, value)| (key.into(), value.unwrap())).collect();
        assert_eq!(annotations[PROMOTE], "0000000000000001:2");
        assert_eq!(Commands::read(&annotations, |id| id == line), given);
        assert_eq!(Commands::read(&annotations, |id| id == later), Commands::default());
        assert!(lapsed(&annotations, |id| id == line).is_empty());
        assert_eq!(lapsed(&annotations, |id| id == later), ALL);
    }
}
