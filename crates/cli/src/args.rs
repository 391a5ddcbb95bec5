//! The command line, with kubectl's names for the flags that kubectl has.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, Subcommand, ValueEnum};
use sluice_api::profile::Profile;
use sluice_api::workload::Kind;

/// Follow and steer the rollouts of configuration
#[derive(Parser)]
#[command(name = "kubectl-sluice", bin_name = "kubectl sluice", version)]
pub struct Args {
    #[command(flatten)]
    pub connection: Connection,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// The namespace, by default the context's
    #[arg(short, long, global = true, value_parser = name)]
    pub namespace: Option<String>,
    /// The kubeconfig's context to use
    #[arg(long, global = true)]
    pub context: Option<String>,
    /// The kubeconfig, in place of $KUBECONFIG or ~/.kube/config
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// A user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    pub user: Option<String>,
    /// A group to impersonate; repeat for several
    #[arg(long = "as-group", global = true, value_name = "GROUP", requires = "user")]
    pub groups: Vec<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show where a rollout stands and what it waits for
    Status(Status),
    /// List a set's revisions with their authors, and the commands that it was given
    History {
        #[command(flatten)]
        set: Set,
        #[command(flatten)]
        output: Output,
    },
    /// Compare two revisions, by default the current one and the update
    Diff(Diff),
    /// Move no more pods to the update
    Pause(Set),
    /// Undo pause
    Resume(Set),
    /// Stop waiting for a policy or another set; otherwise pass the present step, with its bake, gate and analyses
    Promote {
        #[command(flatten)]
        set: Set,
        /// Pass every remaining step
        #[arg(long)]
        full: bool,
        /// Put rotated Secrets in force, with no canary and no probation. It is the default when no rollout is under way
        #[arg(long, conflicts_with = "full")]
        rotation: bool,
    },
    /// Fail the update, and move its pods back
    Abort(Set),
    /// Roll a failed update out again, from its first step
    Retry {
        #[command(flatten)]
        set: Set,
        /// Try an undone rotation again, and leave the rollout alone. It is the default when the update is current
        #[arg(long)]
        rotation: bool,
    },
    /// Move every pod to an earlier revision, until the set's content changes
    Rollback {
        #[command(flatten)]
        set: Set,
        /// A revision's id, the start of one, or a customVersion; by default the last good revision
        #[arg(long, value_name = "REVISION|VERSION")]
        to: Option<String>,
    },
    /// Move no pod to a new revision, in a namespace, under a policy or everywhere; rollbacks, repairs and releases go on
    Freeze {
        #[command(flatten)]
        reach: Reach,
        /// Why, for the sets that wait to say
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Undo freeze
    Unfreeze(Reach),
    /// Show what adopting would do to each workload; it changes nothing, and needs no Sluice installed
    Scan(Scan),
    /// List the programs that can be reloaded with no settings, or print one's profile; it needs no cluster
    Profiles {
        /// The profile to print
        #[arg(value_parser = profile)]
        name: Option<&'static Profile>,
        #[command(flatten)]
        output: Output,
    },
    /// Check manifests as the webhook would, with no cluster
    Lint(Lint),
    /// Check the installation and the sets, or say why a pod is not injected or not moving
    Doctor(Doctor),
    /// Print a shell's completions for kubectl-sluice
    #[command(
        after_help = "For `kubectl sluice <TAB>`, link kubectl_complete-sluice to this program on your PATH."
    )]
    Completion { shell: clap_complete::Shell },
}

#[derive(clap::Args)]
pub struct Set {
    /// The set as NAME or cms/NAME, or its workload as deploy/NAME, sts/NAME or ds/NAME
    #[arg(id = "set", value_name = "SET", value_parser = set)]
    pub target: Target,
}

#[derive(clap::Args)]
pub struct Reach {
    /// A RolloutPolicy as NAME or rop/NAME; by default the namespace alone
    #[arg(value_parser = policy, conflicts_with = "all_namespaces")]
    pub policy: Option<String>,
    /// Every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
}

/// What a command is about.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    /// An object of the kind that the command is for.
    Named(String),
    Workload(Kind, String),
}

#[derive(clap::Args)]
pub struct Output {
    /// Print data in place of text
    #[arg(short = 'o', long = "output")]
    pub format: Option<Format>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

#[derive(clap::Args)]
pub struct Status {
    /// The set as NAME or cms/NAME, or its workload as deploy/NAME, sts/NAME or ds/NAME; by default one line for each set
    #[arg(value_parser = set)]
    pub set: Option<Target>,
    /// List the sets of every namespace, worst first
    #[arg(short = 'A', long, conflicts_with = "set")]
    pub all_namespaces: bool,
    /// Follow the rollout; exit with 0 once the set is Ready, and with 1 if it stalls
    #[arg(short, long, requires = "set")]
    pub watch: bool,
    /// Give up watching after this long, such as 90s or 1h30m; 0 never does
    #[arg(long, requires = "watch", value_parser = duration)]
    pub timeout: Option<Duration>,
    #[command(flatten)]
    pub output: Output,
}

#[derive(clap::Args)]
pub struct Diff {
    #[command(flatten)]
    pub set: Set,
    /// A revision's id, the start of one, a customVersion, current or update
    #[arg(default_value = "current")]
    pub from: String,
    /// The same, for the new side
    #[arg(default_value = "update")]
    pub to: String,
    /// Exit with 1 if the revisions differ
    #[arg(long)]
    pub exit_code: bool,
}

#[derive(clap::Args)]
pub struct Lint {
    /// A file, a directory of .yaml, .yml and .json files, or - for standard input; repeat for several
    #[arg(short, long = "filename", value_name = "FILE|DIR|-", required = true, num_args = 1..)]
    pub files: Vec<PathBuf>,
    /// Also read the directories inside a directory
    #[arg(short = 'R', long)]
    pub recursive: bool,
    #[command(flatten)]
    pub output: Output,
}

#[derive(clap::Args)]
pub struct Scan {
    /// Only this workload, as deploy/NAME, sts/NAME or ds/NAME
    #[arg(value_parser = workload)]
    pub workload: Option<(Kind, String)>,
    /// Scan every namespace
    #[arg(short = 'A', long, conflicts_with = "files")]
    pub all_namespaces: bool,
    /// Scan a file, a directory, or - for standard input, such as the output of helm template, and not the cluster
    #[arg(short, long = "filename", value_name = "FILE|DIR|-")]
    pub files: Vec<PathBuf>,
    /// Also read the directories inside a directory
    #[arg(short = 'R', long, requires = "files")]
    pub recursive: bool,
    /// Read Reloader's annotations, as the reconciler does with honorReloaderAnnotations
    #[arg(long)]
    pub honor_reloader_annotations: bool,
    #[command(flatten)]
    pub output: Output,
}

#[derive(clap::Args)]
pub struct Doctor {
    /// A pod as NAME or pod/NAME, or a workload as deploy/NAME, sts/NAME or ds/NAME
    #[arg(value_parser = pod)]
    pub pod: Option<Target>,
    /// Check the sets of every namespace
    #[arg(short = 'A', long, conflicts_with = "pod")]
    pub all_namespaces: bool,
    /// Where Sluice is installed, if its webhook configuration does not tell you
    #[arg(long, value_name = "NAMESPACE", value_parser = name)]
    pub sluice_namespace: Option<String>,
    #[command(flatten)]
    pub output: Output,
}

/// Names go into URLs and selectors, so nothing else may pass for one.
fn name(text: &str) -> Result<String, String> {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    match text.starts_with(plain) && text.chars().all(|c| plain(c) || "-.".contains(c)) {
        true => Ok(text.into()),
        false => Err("a name has only lower-case letters, digits, '-' and '.'".into()),
    }
}

fn profile(text: &str) -> Result<&'static Profile, String> {
    Profile::named(text).ok_or_else(|| format!("write one of {}", Profile::names()))
}

fn set(text: &str) -> Result<Target, String> {
    target(text, &["cms", "configmapset", "configmapsets"])
}

fn policy(text: &str) -> Result<String, String> {
    match target(text, &["rop", "rolloutpolicy", "rolloutpolicies", "policy"]) {
        Ok(Target::Named(name)) => Ok(name),
        Err(why) if !text.contains('/') => Err(why),
        _ => Err("write a policy's NAME; kubectl sluice pause holds one workload".into()),
    }
}

fn pod(text: &str) -> Result<Target, String> {
    target(text, &["pod", "pods", "po"])
}

fn workload(text: &str) -> Result<(Kind, String), String> {
    match target(text, &["deploy"]) {
        Ok(Target::Workload(kind, name)) => Ok((kind, name)),
        _ => Err("write deploy/NAME, sts/NAME or ds/NAME".into()),
    }
}

/// A kind may be written in any of kubectl's ways.
fn target(text: &str, kinds: &[&str]) -> Result<Target, String> {
    let Some((kind, rest)) = text.split_once('/') else { return name(text).map(Target::Named) };
    let lower = kind.to_lowercase();
    let kind = lower.trim_end_matches(".sluice.dev").trim_end_matches(".apps");
    let is_meant =
        |it: &Kind| [it.short_name(), &it.to_string().to_lowercase(), &it.resource().plural].contains(&kind);
    match Kind::ROLLING.into_iter().find(is_meant) {
        Some(kind) => Ok(Target::Workload(kind, name(rest)?)),
        None if kinds.contains(&kind) => name(rest).map(Target::Named),
        None => Err(format!("write NAME or {}/NAME, or deploy/NAME, sts/NAME or ds/NAME", kinds[0])),
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    let parsed = if text == "0" { "0s" } else { text }.parse::<jiff::SignedDuration>();
    parsed.ok().and_then(|span| span.try_into().ok()).ok_or_else(|| "write it like 90s, 5m or 1h30m".into())
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn names_and_durations_are_read_as_kubectl_writes_them() {
        Args::command().debug_assert();
        for text in ["web", "cms/web", "ConfigMapSet/web", "configmapset.sluice.dev/web"] {
            assert_eq!(set(text).unwrap(), Target::Named("web".into()));
        }
        for (text, kind) in [
            ("deploy/web", Kind::Deployment),
            ("deployment.apps/web", Kind::Deployment),
            ("StatefulSet/web", Kind::StatefulSet),
            ("daemonsets/web", Kind::DaemonSet),
        ] {
            assert_eq!(set(text).unwrap(), Target::Workload(kind, "web".into()));
        }
        assert!(["pod/web", "cms/../x", "a,b", "..", ""].iter().all(|text| set(text).is_err()));
        assert_eq!(["0", "90s", "1h30m"].map(|text| duration(text).unwrap().as_secs()), [0, 90, 5400]);
        assert!(duration("5").is_err() && duration("-5s").is_err());
    }
}
