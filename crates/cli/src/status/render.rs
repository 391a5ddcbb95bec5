//! A report as text.

use console::Style;
use jiff::Timestamp;
use sluice_api::spec::Amount;
use sluice_api::status::Verdict;
use sluice_api::words::counted;

use super::report::{PodLine, PodState, Report, Revision, State, Step, StepPlace};
use crate::revision;
use crate::screen::{self, BAD, BUSY, FAINT, GOOD, STRONG, paint, table, text};

/// The most pods that are listed by name.
pub const POD_ROWS: usize = 20;
const BAR: u64 = 30;

pub fn list(reports: &[Report], with_namespace: bool) -> String {
    let row = |report: &Report| {
        [
            if with_namespace { text(&report.namespace) } else { String::new() },
            text(&report.name),
            report.workload.as_deref().map(text).unwrap_or_default(),
            paint(&style(report.state), &report.reason),
            format!("{}/{}", report.updated_replicas, report.replicas),
            if report.uninjected_replicas > 0 {
                report.uninjected_replicas.to_string()
            } else {
                String::new()
            },
            report.update.as_ref().map(|update| text(&update.custom_version)).unwrap_or_default(),
            text(&report.message),
        ]
    };
    table(
        "",
        ["NAMESPACE", "NAME", "WORKLOAD", "STATE", "UPDATED", "NOT COVERED", "VERSION", "MESSAGE"],
        reports.iter().map(row),
    )
}

/// The state in one line.
pub fn line(report: &Report) -> String {
    format!("{}: {}\n", paint(&style(report.state).bold(), &report.reason), text(&report.message))
}

pub fn full(report: &Report, pod_rows: usize, now: Timestamp) -> String {
    let of = report.workload.as_ref().map(|workload| format!("for {workload} ")).unwrap_or_default();
    let way = report
        .profile
        .as_ref()
        .map_or_else(|| report.effect.to_string(), |name| format!("the profile {name}"));
    let about = format!("{of}in {}, by {way}", report.namespace);
    let warnings =
        report.warnings.iter().map(|warning| format!("{} {}\n", paint(&BUSY, "Warning:"), text(warning)));
    let head = format!("{} {}\n{}", paint(&STRONG, &report.name), paint(&FAINT, &about), line(report));
    let sections = [
        head + &warnings.collect::<String>(),
        progress(report, now),
        steps(report, now),
        analysis(report, now),
        groups(report),
        pods(&report.pods, pod_rows),
        report.advice.iter().map(|advice| text(advice) + "\n").collect(),
    ];
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

fn style(state: State) -> Style {
    match state {
        State::Ready => GOOD,
        State::Reconciling | State::Pending => BUSY,
        State::Stalled => BAD,
    }
}

fn progress(report: &Report, now: Timestamp) -> String {
    let Some(update) = &report.update else { return String::new() };
    let (all, updated, expected) =
        (report.replicas, report.updated_replicas, report.expected_updated_replicas);
    let width =
        |pods: u32| (u64::from(pods.min(all)) * BAR / u64::from(all.max(1))).max(pods.min(1).into()) as usize;
    let (done, due) = (width(updated), width(expected.max(updated)));
    let bar = paint(if report.failure.is_some() { &BAD } else { &GOOD }, &"█".repeat(done))
        + &paint(&BUSY, &"▒".repeat(due - done))
        + &paint(&FAINT, &"░".repeat(BAR as usize - due));
    let goal =
        if expected > updated && expected < all { format!(", {expected} due now") } else { String::new() };
    let named = |revision: &Revision| text(&revision::describe(revision.id, &revision.custom_version));
    let mut lines = format!("  {bar}  {updated} of {} updated{goal}\n", counted(all as usize, "pod"));
    lines += &match report.current.as_ref().filter(|current| current.id != update.id) {
        Some(current) => format!("  {} → {}", named(current), named(update)),
        None => format!("  {}", named(update)),
    };
    if let Some(failure) = &report.failure {
        lines += &paint(&BAD, &format!(", failed {} ago", screen::age(failure.at, now)));
    }
    if let Some(edit) = &report.edit {
        lines += &format!("\n  {}", paint(&FAINT, &edit.to_string()));
    }
    if let Some((good, end)) =
        report.last_good.as_ref().zip(report.probation_ends_at).filter(|(_, end)| *end > now)
    {
        let note = format!(
            "on probation for {} more; the last good revision is {}",
            screen::age(now, end),
            named(good)
        );
        lines += &format!("\n  {}", paint(&FAINT, &note));
    }
    if let Some(end) = report.rotation_probation_ends_at.filter(|end| *end > now) {
        let note = format!("the rotated Secrets are on probation for {} more", screen::age(now, end));
        lines += &format!("\n  {}", paint(&FAINT, &note));
    }
    lines + "\n"
}

fn steps(report: &Report, now: Timestamp) -> String {
    let row = |(number, step): (usize, &Step)| {
        let mark = match step.stage {
            StepPlace::Passed => paint(&GOOD, "✓"),
            StepPlace::Present if report.failure.is_some() => paint(&BAD, "✗"),
            StepPlace::Present => paint(&BUSY, "▸"),
            StepPlace::Ahead => paint(&FAINT, "·"),
        };
        let mut parts = vec![match &step.spec.pods {
            Amount::Count(count) => counted(usize::try_from(*count).unwrap_or(0), "pod"),
            Amount::Percent(share) => format!("{} of the pods", text(share)),
        }];
        if step.spec.bake_seconds > 0 {
            let left = step
                .bake_ends_at
                .filter(|end| *end > now)
                .map(|end| format!(" ({} left)", screen::age(now, end)));
            parts.push(format!(
                "bake {}{}",
                screen::span(step.spec.bake_seconds.into()),
                left.unwrap_or_default()
            ));
        }
        parts.extend(step.spec.manual.then(|| "then wait for promote".into()));
        [format!("{mark} Step {number}"), parts.join(", ")]
    };
    table("  ", [""; 2], (1..).zip(&report.steps).map(row))
}

fn analysis(report: &Report, now: Timestamp) -> String {
    let rows = report.analysis.iter().map(|measured| {
        let style = match measured.verdict {
            Verdict::Passed => GOOD,
            Verdict::Failed => BAD,
            Verdict::Inconclusive => BUSY,
        };
        let verdict = paint(&style, &format!("{:?}", measured.verdict));
        [
            text(&measured.name),
            verdict,
            measured.failures.to_string(),
            screen::age(measured.at, now),
            text(&measured.message),
        ]
    });
    table("  ", ["ANALYSIS", "VERDICT", "FAILURES", "AGE", "RESULT"], rows)
}

fn groups(report: &Report) -> String {
    let rows = report.groups.iter().map(|group| {
        let Revision { state, id, custom_version } = &group.revision;
        [
            text(&group.group),
            id.to_string(),
            text(custom_version),
            state.painted(),
            format!("{}/{}", group.ready, group.pods),
        ]
    });
    table("  ", ["GROUP", "REVISION", "VERSION", "ROLE", "READY"], rows)
}

/// If not all pods fit, those that need a look are kept.
fn pods(pods: &[PodLine], limit: usize) -> String {
    let mut shown: Vec<_> = pods.iter().enumerate().collect();
    shown.sort_by_key(|(_, pod)| {
        (pod.state, pod.message.is_empty(), pod.revision.state == revision::State::Current)
    });
    shown.truncate(limit);
    shown.sort_by_key(|(position, _)| *position);
    let rows = shown.iter().map(|(_, pod)| {
        let Revision { state, id, custom_version } = &pod.revision;
        let style = match pod.state {
            PodState::Running => Style::new(),
            PodState::Refused | PodState::Disconnected => BAD,
            _ => BUSY,
        };
        let revision = if custom_version.is_empty() { id.to_string() } else { text(custom_version) };
        [
            text(&pod.name),
            text(&pod.group),
            revision,
            state.painted(),
            paint(&style, &format!("{:?}", pod.state)),
            text(&pod.message),
        ]
    });
    let listed = table("  ", ["POD", "GROUP", "RUNS", "ROLE", "STATE", "NOTE"], rows);
    match pods.len() - shown.len() {
        0 => listed,
        more => format!("{listed}  {}\n", paint(&FAINT, &format!("and {more} more; -o yaml lists all"))),
    }
}
