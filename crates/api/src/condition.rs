//! The closed lists of condition types and reasons. Reasons also name Events.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! named {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident,)* }) => {
        $(#[$doc])*
        #[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name { $($(#[$variant_doc])* $variant,)* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => stringify!($variant),)* }
            }

            pub fn parse(text: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|value| value.as_str() == text)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}

named! {
    /// A condition's type. The first three always share one reason and message.
    Kind {
        /// The pods are where the spec wants them, a held partition included.
        Ready,
        /// The rollout is under way, or at a gate or pause.
        Reconciling,
        /// The rollout will not finish without a change or a command.
        Stalled,
        /// No pod is failing, and none is refused.
        PodsHealthy,
        /// Every running pod's agent is connected to a hub.
        AgentsConnected,
        /// Every matching pod has the mounts and the effect of the present spec.
        PodsInjected,
        /// No source keeps changing.
        SourcesSettled,
    }
}

named! {
    /// Why a condition is as it is.
    Reason {
        /// Ready: every pod runs the update revision.
        RolledOut,
        /// Ready: as many pods are updated as `partition`, `podNames` and pinned versions allow.
        PartitionHeld,

        /// Reconciling: pods are moving.
        Progressing,
        /// Reconciling: a workload is replacing its pods with those of a new template.
        Releasing,
        /// Reconciling: unready, starting or disconnected pods hold the rollout up.
        WaitingForPods,
        /// Reconciling: a PodDisruptionBudget allows no restart, or an eviction is refused for now.
        WaitingForDisruptionBudget,
        /// Reconciling: a step's bake is running.
        Baking,
        /// Reconciling: one pod tries new values of the Secrets tracked `Latest`.
        Rotating,
        /// Reconciling: the canary is failing, and so are pods without the change.
        OutageElsewhere,
        /// Reconciling: three revisions have failed in a row, so the next one waits.
        BackingOff,
        /// Reconciling: a manual step, or a file past its `maxSizeChangePercent`, waits for `promote`.
        AwaitingPromotion,
        /// Reconciling: an analysis has not passed yet.
        AwaitingAnalysis,
        /// Reconciling: `updateStrategy.paused` or the `pause` command.
        Paused,
        /// Reconciling: a policy is frozen.
        Frozen,
        /// Reconciling: none of a policy's windows is open.
        OutsideWindow,
        /// Reconciling: as many sets are rolling out as a policy allows.
        Queued,
        /// Reconciling: another set tries the same change first.
        WaitingForCanary,

        /// Stalled, and the revision has failed: a pod's hook, signal or `verify` failed.
        Refused,
        /// Stalled, and the revision has failed: a healthy pod began to crash.
        CrashLooping,
        /// Stalled, and the revision has failed: a healthy pod stayed unready for `unhealthySeconds`.
        Unhealthy,
        /// Stalled, and the revision has failed: an analysis went past its `failureLimit`.
        AnalysisFailed,
        /// Stalled, and the revision has failed: the `abort` command.
        Aborted,
        /// Stalled, and the revision has failed: the `rollback` command.
        RolledBack,

        /// Stalled: the same change has failed in another set, so no pod is given it.
        CanaryFailed,
        /// Stalled: no progress for `progressDeadlineSeconds`.
        ProgressDeadlineExceeded,
        /// Stalled: a restart in place could not pull the image. The revision is not blamed.
        ImagePullFailed,
        /// Stalled: a pod has to be replaced to get the revision, or the API server refuses to move it.
        PodCannotMove,
        /// Stalled: an evicted pod's replacement has not come, or has come on the wrong revision.
        PodNotReplaced,
        /// Stalled: the effect cannot serve the pods that the set selects. Of `PodsInjected`: pods have `Replace` in its place.
        EffectUnsuited,
        /// Stalled: most pods are failing, or one has refused a revision that is already current.
        PodsFailing,
        /// Stalled: a workload's new pods are refused.
        PodsRefused,
        /// Stalled: new values of the Secrets tracked `Latest` broke pods, and were undone.
        RotationFailed,
        /// Stalled: pods of a new template are broken on the revision that came with it, which is not taken back.
        ReleaseFailed,
        /// Stalled: the spec is invalid, and was stored while the webhook was not asked.
        InvalidSpec,
        /// Stalled: a source, or one of its `items`, does not exist.
        SourceMissing,
        /// Stalled: a `configMapSelector` matches several ConfigMaps.
        SourceAmbiguous,
        /// Stalled: the reconciler is set not to watch that kind of source.
        SourceNotWatched,
        /// Stalled: two sources give the same file.
        DuplicateFile,
        /// Stalled: the files are past a limit.
        TooLarge,
        /// Stalled: a file does not pass its `validation`.
        InvalidFile,
        /// Stalled: a file that is mounted by name or validated is not in the revision.
        FileMissing,
        /// Stalled: an object that Sluice must write exists with other content, or cannot be created.
        RevisionNotStored,

        /// PodsHealthy, AgentsConnected, PodsInjected and SourcesSettled are true.
        AsExpected,
        /// PodsHealthy is false: pods have never been Ready, as with standbys, and others serve.
        PodsNotReady,
        /// AgentsConnected is false.
        AgentsDisconnected,
        /// AgentsConnected is false: the API server refuses the pods' status objects.
        ReportsRefused,
        /// PodsInjected is false: matching pods were created without this set.
        PodsNotInjected,
        /// PodsInjected is false: pods were created with other mounts or another effect.
        PodsOutdated,
        /// PodsInjected is false: pods of an adopted workload read a source live.
        PodsNotCovered,
        /// SourcesSettled is false.
        SourceFlapping,

        /// A policy's `Healthy` is false: a receiver's Secret is missing or wrong, or the receiver does not accept.
        ReceiverFailing,

        /// An Event only: somebody gave a command.
        Commanded,
        /// An Event only: a pod was evicted or deleted to restart it.
        Evicted,
        /// An Event only: a pod was taken from its controller, and serves until its replacement does.
        Detached,
        /// An Event only: a detached pod was given back to its controller.
        Reattached,
        /// An Event only: the ConfigMap named as the exclude list is not Sluice's.
        ExcludeListTaken,
        /// An Event only: a workload has been given a set.
        Adopted,
        /// An Event only: a workload's set has been removed.
        Unadopted,
        /// An Event only: a workload's set cannot be created.
        AdoptionFailed,
        /// An Event only: a `sluice.dev/` annotation or label is misspelt, misplaced or has a bad value.
        InvalidAnnotation,
    }
}
