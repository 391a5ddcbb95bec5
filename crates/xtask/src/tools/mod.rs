//! Finds or fetches outside programs without changing the host. Each ends up as an entry of one
//! `bin` directory, which is all that the cluster and the tests have to know.

pub mod catalog;
mod debian;
mod release;

use std::env;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use self::catalog::{Installed, Source, Tool};
use crate::process::{Run, step};
use crate::workspace::Workspace;

const SYSTEM_PATH: [&str; 4] = ["/usr/sbin", "/usr/bin", "/sbin", "/bin"];

pub struct Tools {
    directory: PathBuf,
}

impl Tools {
    /// Makes sure that all of `wanted` are there.
    pub fn provide(workspace: &Workspace, wanted: &[Tool]) -> Result<Self> {
        let tools = Self::of(workspace);
        fs::create_dir_all(tools.bin())?;
        let lock = File::create(tools.directory.join("lock"))?;
        lock.lock()?;
        for tool in wanted {
            if !tool.names().all(|name| tools.bin().join(name).exists()) {
                tools.fetch(tool).with_context(|| format!("cannot install {}", tool.programs.join(", ")))?;
            }
        }
        Ok(tools)
    }

    pub fn of(workspace: &Workspace) -> Self {
        Self { directory: workspace.target.join("tools") }
    }

    pub fn bin(&self) -> PathBuf {
        self.directory.join("bin")
    }

    pub fn command(&self, program: &str) -> Command {
        Command::new(self.bin().join(program))
    }

    /// Where Debian's packages are unpacked.
    pub fn debian_root(&self) -> PathBuf {
        self.directory.join("debian")
    }

    /// The program itself, rather than the script that starts it.
    pub fn executable(&self, program: &str) -> PathBuf {
        debian::find(&self.debian_root(), program).unwrap_or_else(|| self.bin().join(program))
    }

    /// The shared libraries that a program loads: the path it asks for, and the file to put there.
    pub fn libraries(&self, program: &Path) -> Result<Vec<(PathBuf, PathBuf)>> {
        debian::libraries(&self.debian_root(), program)
    }

    /// Unpacks Debian's packages, unless they have been.
    pub fn unpack(&self, packages: &[String]) -> Result<()> {
        let stamp = self.directory.join(format!("unpacked-{}", packages.join("+")));
        if !packages.is_empty() && !stamp.exists() {
            self.unpack_anew(&packages.iter().map(String::as_str).collect::<Vec<_>>())?;
            fs::write(stamp, "")?;
        }
        Ok(())
    }

    fn unpack_anew(&self, packages: &[&str]) -> Result<()> {
        step(format_args!("Unpacking {} from the distribution's packages", packages.join(", ")));
        debian::unpack(&self.directory.join("apt"), &self.debian_root(), packages)
    }

    fn fetch(&self, tool: &Tool) -> Result<()> {
        let installed = match tool.installed {
            Installed::OnPath => find_all(tool, &search_path()),
            Installed::In(directories) => {
                find_all(tool, &directories.iter().map(PathBuf::from).collect::<Vec<_>>())
            }
            Installed::Never => None,
        };
        if let Some(programs) = installed {
            return self.link(tool, &programs);
        }
        let home = self.directory.join("upstream").join([tool.programs[0], tool.suffix].concat());
        match &tool.source {
            Source::Debian(packages) => {
                self.unpack_anew(packages)?;
                return tool
                    .programs
                    .iter()
                    .try_for_each(|name| debian::wrap(&self.debian_root(), name, &self.bin()));
            }
            Source::Upstream { conda, release } => {
                if home.exists() {
                    fs::remove_dir_all(&home)?;
                }
                match ["micromamba", "mamba", "conda"].iter().find_map(|name| find(name, &search_path())) {
                    Some(installer) => {
                        step(format_args!("Installing {} from conda-forge", conda.join(", ")));
                        Command::new(installer)
                            .args([
                                "create",
                                "--yes",
                                "--quiet",
                                "--override-channels",
                                "--channel=conda-forge",
                                "--prefix",
                            ])
                            .arg(&home)
                            .args(*conda)
                            .read()?;
                    }
                    None => release::download(release, tool.programs, &home.join("bin"))?,
                }
            }
        }
        let programs = find_all(tool, &[home.join("lib/cni"), home.join("bin")]);
        self.link(tool, &programs.context("the download lacks one of them")?)
    }

    fn link(&self, tool: &Tool, programs: &[PathBuf]) -> Result<()> {
        for (name, program) in tool.names().zip(programs) {
            let link = self.bin().join(name);
            let _ = fs::remove_file(&link);
            symlink(program, link)?;
        }
        Ok(())
    }
}

/// The user's PATH, and the system directories that it lacks for most users but root.
pub fn search_path() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path)
        .chain(SYSTEM_PATH.map(PathBuf::from))
        .filter(|entry| entry.is_absolute())
        .collect()
}

pub fn find(program: &str, directories: &[PathBuf]) -> Option<PathBuf> {
    directories.iter().map(|directory| directory.join(program)).find(|path| path.is_file())
}

fn find_all(tool: &Tool, directories: &[PathBuf]) -> Option<Vec<PathBuf>> {
    tool.programs.iter().map(|program| find(program, directories)).collect()
}

/// The host's architecture, as Go and OCI name it.
pub fn architecture() -> &'static str {
    match env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}
