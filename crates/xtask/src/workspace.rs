//! Where things are in the checkout, and how cargo is called. Every debug build selects the whole
//! workspace, so that all of them share one set of features and dependencies compile once.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::process::{Run, step};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const SERVICES: [&str; 3] = ["sluice-syncer", "sluice-reconciler", "sluice-webhook"];
pub const AGENT: &str = "sluice-agent";
pub const PLUGIN: &str = "kubectl-sluice";
pub const GENERATOR: &str = "generate";

#[derive(Clone, Copy)]
pub enum Build {
    Debug,
    Release,
}

#[derive(Clone)]
pub struct Workspace {
    pub root: PathBuf,
    /// Cargo's target directory, which also holds the tools, the images and the cluster's state.
    pub target: PathBuf,
    /// The directory of the host's profiles, `<target>/<host tuple>`.
    profiles: PathBuf,
    /// If this is another commit, the checkout whose compiled dependencies it shares.
    checkout: Option<Box<Workspace>>,
    /// If this builds for another machine, the options that tell cargo so.
    cross: Vec<String>,
}

impl Workspace {
    pub fn locate() -> Result<Self> {
        let ancestor = |path: &Path, levels| {
            path.ancestors().nth(levels).map(Path::to_owned).context("run this as `cargo xtask`")
        };
        let program = env::current_exe()?;
        Ok(Self {
            root: ancestor(Path::new(env!("CARGO_MANIFEST_DIR")), 2)?,
            target: ancestor(&program, 3)?,
            profiles: ancestor(&program, 2)?,
            checkout: None,
            cross: Vec::new(),
        })
    }

    /// The same source, built for another Rust target.
    pub fn for_target(&self, tuple: &str, linker: &str) -> Self {
        let cross = vec![format!("--target={tuple}"), format!("--config=target.{tuple}.linker={linker:?}")];
        Self { profiles: self.target.join(tuple), cross, ..self.clone() }
    }

    /// The workspace of another commit, with its source and its binaries below `directory`.
    pub fn of_commit(&self, directory: &Path) -> Result<Self> {
        let target = directory.join("target");
        Ok(Self {
            root: directory.join("source"),
            profiles: target.join(self.profiles.strip_prefix(&self.target)?),
            target,
            checkout: Some(Box::new(self.clone())),
            cross: self.cross.clone(),
        })
    }

    /// Cargo names a member's files by its path within the workspace, so two commits would overwrite each
    /// other's. It also hashes the path of a workspace's wrapper into those names, and into no dependency's.
    fn rustc_wrapper(&self) -> PathBuf {
        self.target.join("rustc-wrapper")
    }

    pub fn write_rustc_wrapper(&self) -> Result<()> {
        let mut options = fs::File::options();
        let mut file =
            options.write(true).create(true).truncate(true).mode(0o755).open(self.rustc_wrapper())?;
        Ok(file.write_all(b"#!/bin/sh\nexec \"$@\"\n")?)
    }

    /// The directory that a profile's binaries are built into.
    pub fn binaries(&self, profile: &str) -> PathBuf {
        self.profiles.join(if profile == "dev" { "debug" } else { profile })
    }

    /// Where a binary is once it has been built. The agent has a release profile of its own.
    pub fn binary(&self, build: Build, name: &str) -> PathBuf {
        let profile = match build {
            Build::Debug => "dev",
            Build::Release if name == AGENT => "agent",
            Build::Release => "release",
        };
        self.binaries(profile).join(name)
    }

    pub fn chart(&self, name: &str) -> PathBuf {
        self.root.join("charts").join(name)
    }

    pub fn cargo(&self, subcommand: &str) -> Command {
        let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
        // Build scripts watch these, and `cargo run` has set them to describe xtask.
        for (name, _) in env::vars_os() {
            if ["CARGO_PKG_", "CARGO_MANIFEST_"]
                .iter()
                .any(|prefix| name.to_string_lossy().starts_with(prefix))
            {
                command.env_remove(name);
            }
        }
        command.current_dir(&self.root).arg(subcommand).args(&self.cross);
        if let Some(checkout) = &self.checkout {
            // From its own directory cargo would read both trees' configuration, and double the flags.
            command.current_dir(&checkout.root).arg("--manifest-path").arg(self.root.join("Cargo.toml"));
            command.env("CARGO_TARGET_DIR", &self.target).env("CARGO_BUILD_BUILD_DIR", &checkout.target);
            command.env("RUSTC_WORKSPACE_WRAPPER", self.rustc_wrapper()).env("CARGO_INCREMENTAL", "0");
        }
        command
    }

    pub fn build(&self, binaries: &[&str]) -> Result<()> {
        let selection = binaries.iter().flat_map(|name| ["--bin", name]);
        self.cargo("build").args(["--workspace", "--keep-going"]).args(selection).run()
    }

    /// Builds the services, the agent and these other binaries, as they are shipped.
    pub fn build_release(&self, others: &[&str]) -> Result<()> {
        let selection = SERVICES.iter().chain(others).flat_map(|name| ["--bin", name]);
        self.cargo("build").args(["--locked", "--release", "--workspace"]).args(selection).run()?;
        // Alone, so that the features that the services need do not enlarge it.
        self.cargo("build").args(["--locked", "--profile=agent", "--package", AGENT]).run()
    }

    /// Builds the services, the agent, the plugin and the generator of CRDs.
    pub fn build_all(&self) -> Result<()> {
        step("Building Sluice");
        self.build(&[&SERVICES[..], &[AGENT, PLUGIN, GENERATOR]].concat())
    }

    /// Builds the selected tests and returns their programs.
    pub fn build_tests(&self, selection: &[&str]) -> Result<Vec<TestProgram>> {
        let messages = tempfile::NamedTempFile::new()?;
        self.cargo("test")
            .args(["--workspace", "--no-run", "--message-format=json-render-diagnostics"])
            .args(selection)
            .stdout(Stdio::from(messages.reopen()?))
            .run()?;
        let mut programs: Vec<_> = fs::read_to_string(&messages)?
            .lines()
            .filter_map(|line| serde_json::from_str::<Artifact>(line).ok())
            .filter(|artifact| artifact.profile.test)
            .map(|artifact| TestProgram {
                needs_cluster: artifact.target.src_path.starts_with(self.root.join("tests/tests")),
                name: artifact.target.name,
                path: artifact.executable,
                package: artifact.manifest_path.with_file_name(""),
            })
            .collect();
        programs.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(programs)
    }
}

pub struct TestProgram {
    pub name: String,
    pub path: PathBuf,
    /// The directory that cargo would run it in.
    pub package: PathBuf,
    pub needs_cluster: bool,
}

#[derive(Deserialize)]
struct Artifact {
    executable: PathBuf,
    manifest_path: PathBuf,
    target: Target,
    profile: Profile,
}

#[derive(Deserialize)]
struct Target {
    name: String,
    src_path: PathBuf,
}

#[derive(Deserialize)]
struct Profile {
    test: bool,
}

/// Every file below `directory`, sorted. Symbolic links are followed.
pub fn files_below(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in directory.read_dir().with_context(|| format!("cannot list {}", directory.display()))? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(files_below(&path)?);
        } else {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}
