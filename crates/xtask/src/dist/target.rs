//! The Linux targets that this host can build for: its own, and any for which it has a cross toolchain.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use super::platform::{self, Architecture, Os, Platform};
use crate::process::{Run, step};
use crate::workspace::{AGENT, Build, PLUGIN, SERVICES, Workspace};

pub struct Target {
    pub architecture: Architecture,
    pub workspace: Workspace,
}

/// The `wanted` architectures, which must all pass `check`. If none is named, the host's and any other that passes.
pub fn choose(
    workspace: &Workspace,
    wanted: &[Architecture],
    check: impl Fn(&Target) -> Result<()>,
) -> Result<Vec<Target>> {
    let mut targets = Vec::new();
    for &architecture in Architecture::value_variants() {
        if !wanted.is_empty() && !wanted.contains(&architecture) {
            continue;
        }
        let name = architecture.name();
        let workspace = if is_host(architecture) {
            workspace.clone()
        } else {
            workspace.for_target(&tuple(architecture), &linker(architecture))
        };
        let target = Target { architecture, workspace };
        match check(&target) {
            Ok(()) => targets.push(target),
            Err(why) if wanted.is_empty() && !is_host(architecture) => {
                step(format_args!("Leaving out {name}: {why:#}"));
            }
            Err(why) => return Err(why.context(format!("cannot make packages for {name}"))),
        }
    }
    Ok(targets)
}

impl Target {
    pub fn platform(&self) -> Platform {
        Platform { os: Os::Linux, architecture: self.architecture }
    }

    pub fn check_toolchain(&self) -> Result<()> {
        if is_host(self.architecture) {
            return Ok(());
        }
        let (tuple, linker) = (tuple(self.architecture), linker(self.architecture));
        let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
        rustc.current_dir(&self.workspace.root).args(["--print=target-libdir", "--target", &tuple]);
        ensure!(
            Path::new(rustc.read()?.trim_end()).exists(),
            "its Rust target is not installed: run `rustup target add {tuple}`"
        );
        let package = format!("crossbuild-essential-{}", self.architecture.name());
        let version = Command::new(&linker).arg("--version").read();
        version.map(drop).with_context(|| format!("it needs a C compiler, as in Debian's {package}"))
    }

    pub fn check_built(&self, build: Build) -> Result<()> {
        for name in SERVICES.into_iter().chain([AGENT, PLUGIN]) {
            let is_built = self.workspace.binary(build, name).exists();
            ensure!(is_built, "{name} has not been built for it: leave out --no-build");
            self.program(build, name)?;
        }
        Ok(())
    }

    pub fn build(&self, build: Build) -> Result<()> {
        step(format_args!("Compiling for {}", self.platform()));
        match build {
            Build::Debug => self.workspace.build_all(),
            Build::Release => self.workspace.build_release(&[PLUGIN]),
        }
    }

    /// A binary that has been built, and is for this target.
    pub fn program(&self, build: Build, name: &str) -> Result<PathBuf> {
        let path = self.workspace.binary(build, name);
        let (found, wanted) = (platform::of_program(&path)?, self.platform());
        ensure!(
            found == wanted,
            "{} is for {found}, not {wanted}: delete it and build again",
            path.display()
        );
        Ok(path)
    }
}

fn is_host(architecture: Architecture) -> bool {
    architecture.machine() == env::consts::ARCH
}

fn tuple(architecture: Architecture) -> String {
    format!("{}-unknown-linux-gnu", architecture.machine())
}

/// The one in cargo's own variable, or else the cross compiler by Debian's name, which the `cc` crate finds too.
fn linker(architecture: Architecture) -> String {
    let variable = format!("CARGO_TARGET_{}_LINKER", tuple(architecture).to_uppercase().replace('-', "_"));
    env::var(variable).unwrap_or_else(|_| format!("{}-linux-gnu-gcc", architecture.machine()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(wanted: &[Architecture], can_cross: bool) -> Result<Vec<Architecture>> {
        let targets = choose(&Workspace::locate()?, wanted, |target| {
            ensure!(can_cross || is_host(target.architecture), "no toolchain");
            Ok(())
        })?;
        Ok(targets.iter().map(|target| target.architecture).collect())
    }

    #[test]
    fn missing_toolchain_is_an_error_only_for_an_architecture_that_was_named() {
        let both = Architecture::value_variants();
        let (host, other): (Vec<_>, Vec<_>) = both.iter().partition(|it| is_host(**it));
        assert_eq!(chosen(&[], true).unwrap(), both);
        assert_eq!(chosen(&[], false).unwrap(), host);
        assert_eq!(chosen(&[other[0], other[0]], true).unwrap(), other);
        let error = format!("{:#}", chosen(both, false).unwrap_err());
        assert_eq!(error, format!("cannot make packages for {}: no toolchain", other[0].name()));
    }
}
