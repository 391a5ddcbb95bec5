//! `scan`: what adopting would do to each workload of a cluster or of some manifests. It only reads.

mod inventory;
mod pacing;
mod verdict;

use anyhow::{Result, ensure};
use serde::Serialize;
use sluice_adoption::Settings;
use sluice_api::names;
use sluice_api::words::counted;

use self::inventory::Inventory;
use self::verdict::{Outcome, Protection, Verdict};
use crate::args::{self, Connection};
use crate::cluster::Cluster;
use crate::input::Input;
use crate::screen::{self, BAD, BUSY, FAINT, GOOD, STRONG, paint, text};

#[derive(Serialize)]
struct Scan {
    workloads: Vec<Verdict>,
    /// What could not be read.
    errors: Vec<String>,
}

pub async fn run(connection: &Connection, args: &args::Scan) -> Result<bool> {
    let mut inventory = if args.files.is_empty() {
        Inventory::of_cluster(&Cluster::connect(connection).await?, args.all_namespaces).await?
    } else {
        Inventory::of_files(
            Input::of(&args.files, args.recursive)?,
            connection.namespace.as_deref().unwrap_or("default"),
        )
    };
    if let Some((kind, name)) = &args.workload {
        inventory.workloads.retain(|it| it.kind == *kind && it.object.metadata.name.as_ref() == Some(name));
        ensure!(!inventory.workloads.is_empty() || !inventory.errors.is_empty(), "there is no {kind} {name}");
    }
    let settings = Settings {
        honors_reloader: args.honor_reloader_annotations,
        watches_config_maps: true,
        watches_secrets: true,
    };
    let mut workloads: Vec<_> =
        inventory.workloads.iter().map(|it| Verdict::of(it, &inventory, settings)).collect();
    workloads.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
    let scan = Scan { workloads, errors: inventory.errors };
    screen::show(args.output.format, &scan, Scan::words)?;
    Ok(scan.errors.is_empty())
}

impl Scan {
    fn words(&self) -> String {
        let errors = self.errors.iter().map(|error| format!("{}: {}\n", paint(&BAD, "error"), text(error)));
        let count =
            |outcomes: &[Outcome]| self.workloads.iter().filter(|it| outcomes.contains(&it.outcome)).count();
        let total = format!(
            "{}: {} with a set, {} to adopt, {} with a catch\n",
            counted(self.workloads.len(), "workload"),
            count(&[Outcome::Adopted, Outcome::HasWrittenSet]),
            count(&[Outcome::AsksToBeAdopted, Outcome::CanBeAdopted]),
            self.workloads.iter().filter(|it| !it.catches.is_empty()).count(),
        );
        self.workloads.iter().map(section).chain(errors).chain([total]).collect()
    }
}

fn section(verdict: &Verdict) -> String {
    let style = if verdict.outcome == Outcome::LeftAlone { FAINT } else { GOOD };
    let title = paint(&STRONG, &format!("{}/{}", verdict.kind.short_name(), verdict.name));
    let sources = verdict.sources.iter().map(|it| {
        let protection = if it.protection == Protection::Live { ", stays live" } else { "" };
        let presence = it.exists.map_or(", not seen", |exists| if exists { "" } else { ", does not exist" });
        format!("{}{protection}{presence}", it.source)
    });
    let row = |label: String, value: &str| [label, text(value)];
    let rows = (sources.map(|source| row(paint(&FAINT, "source"), &source)))
        .chain(verdict.moves.iter().map(|moves| row(paint(&FAINT, "moves"), moves.describe())))
        .chain(verdict.suggestion.map(|profile| {
            let tip = format!(
                "to check each edit and reload it in place, annotate it with {}: {profile}",
                names::EFFECT
            );
            row(paint(&FAINT, "tip"), &tip)
        }))
        .chain(verdict.catches.iter().map(|catch| row(paint(&BUSY, "catch"), catch)));
    let place = paint(&FAINT, &format!("in {}", verdict.namespace));
    format!("{title} {place}: {}\n{}\n", paint(&style, &verdict.message), screen::table("  ", [""; 2], rows))
}
