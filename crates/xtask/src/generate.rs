//! The committed files that have one source elsewhere. The CRDs and the field reference come from
//! `crates/api-gen`, which links the API types; plain manifests come from the charts.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::install::NAMESPACE;
use crate::process::{Run, step};
use crate::tools::{Tools, catalog};
use crate::workspace::{GENERATOR, SERVICES, Workspace, files_below};

/// Directories that hold generated files only.
const DIRECTORIES: [&str; 3] = ["deploy/crds", "deploy/manifests", "charts/sluice-crds/crds-source"];
const HEADER: &str = "# Generated from the charts by `cargo xtask generate`. Do not edit.\n";

/// Contents by path from the root of the checkout.
type Files = BTreeMap<PathBuf, String>;

pub fn run(workspace: &Workspace, check: bool) -> Result<()> {
    workspace.build(&[GENERATOR])?;
    let mut files = from_api(workspace)?;
    files.extend(from_charts(workspace)?);
    let mut strays = Vec::new();
    for directory in
        DIRECTORIES.map(|directory| workspace.root.join(directory)).iter().filter(|path| path.exists())
    {
        strays.extend(files_below(directory)?);
    }
    strays.retain(|stray| !files.keys().any(|path| *stray == workspace.root.join(path)));
    if check {
        let stale = outdated(workspace, &files).map(|(path, _)| path).chain(&strays);
        let stale: Vec<_> = stale.map(|path| path.display().to_string()).collect();
        ensure!(stale.is_empty(), "out of date: {}\nrun `cargo xtask generate`", stale.join(", "));
        return Ok(());
    }
    strays.iter().try_for_each(fs::remove_file)?;
    write(workspace, &files)
}

/// Brings the CRDs in line with the generator as it was last built.
pub fn refresh_crds(workspace: &Workspace) -> Result<()> {
    write(workspace, &from_api(workspace)?)
}

fn from_api(workspace: &Workspace) -> Result<Files> {
    Ok(serde_json::from_str(&Command::new(workspace.binaries("dev").join(GENERATOR)).read()?)?)
}

fn from_charts(workspace: &Workspace) -> Result<Files> {
    let tools = Tools::provide(workspace, &[catalog::HELM])?;
    let namespace = format!("{HEADER}apiVersion: v1\nkind: Namespace\nmetadata:\n  name: {NAMESPACE}\n");
    // kubectl applies a directory in the order of its names.
    let mut files = Files::from([("deploy/manifests/namespace.yaml".into(), namespace)]);
    for name in SERVICES {
        let mut helm = tools.command("helm");
        helm.args(["template", "--kube-version=1.34.0", "--namespace", NAMESPACE, name])
            .arg(workspace.chart(name));
        // Versions of Helm differ in the blank lines that they leave between documents.
        let rendered = helm.read()?;
        let documents: Vec<_> = rendered.split("\n---\n").map(str::trim_end).collect();
        files.insert(
            format!("deploy/manifests/{name}.yaml").into(),
            format!("{HEADER}{}\n", documents.join("\n---\n")),
        );
    }
    Ok(files)
}

fn outdated<'a>(workspace: &Workspace, files: &'a Files) -> impl Iterator<Item = (&'a PathBuf, &'a String)> {
    files.iter().filter(|(path, content)| {
        fs::read_to_string(workspace.root.join(path)).ok().as_ref() != Some(content)
    })
}

fn write(workspace: &Workspace, files: &Files) -> Result<()> {
    for (path, content) in outdated(workspace, files) {
        step(format_args!("Writing {}", path.display()));
        let path = workspace.root.join(path);
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(path, content)?;
    }
    Ok(())
}
