//! The systems that packages are made for, under the names that OCI, Kubernetes and krew share.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Architecture {
    Amd64,
    Arm64,
}

impl Architecture {
    pub fn name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }

    /// What Rust and GCC call it.
    pub fn machine(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Os {
    Linux,
    Darwin,
}

impl Os {
    pub fn name(self) -> &'static str {
        match self {
            Self::Linux => "linux",
            Self::Darwin => "darwin",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Platform {
    pub os: Os,
    pub architecture: Architecture,
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.os.name(), self.architecture.name())
    }
}

/// What a program runs on, by its own header, so that no package is mislabelled.
pub fn of_program(path: &Path) -> Result<Platform> {
    let mut header = Vec::new();
    File::open(path)
        .and_then(|file| file.take(20).read_to_end(&mut header))
        .with_context(|| format!("cannot read {}", path.display()))?;
    of_header(&header).with_context(|| {
        format!("{} is not a program for one of amd64 and arm64, on Linux or macOS", path.display())
    })
}

fn of_header(header: &[u8]) -> Option<Platform> {
    let (os, architecture) = match (header.get(..4)?, header.get(4..8)?, header.get(18..20)?) {
        // ELF, by `e_machine`.
        (b"\x7fELF", _, [62, 0]) => (Os::Linux, Architecture::Amd64),
        (b"\x7fELF", _, [183, 0]) => (Os::Linux, Architecture::Arm64),
        // 64-bit Mach-O, by `cputype`.
        (b"\xcf\xfa\xed\xfe", [7, 0, 0, 1], _) => (Os::Darwin, Architecture::Amd64),
        (b"\xcf\xfa\xed\xfe", [12, 0, 0, 1], _) => (Os::Darwin, Architecture::Arm64),
        _ => return None,
    };
    Some(Platform { os, architecture })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn header_tells_the_platform() {
        let elf = |machine: u8| [b"\x7fELF".as_slice(), &[0; 14], &[machine, 0]].concat();
        let mach = |cpu: u8| [b"\xcf\xfa\xed\xfe".as_slice(), &[cpu, 0, 0, 1], &[0; 12]].concat();
        for (header, expected) in [
            (elf(62), Some("linux-amd64")),
            (elf(183), Some("linux-arm64")),
            (mach(7), Some("darwin-amd64")),
            (mach(12), Some("darwin-arm64")),
            (elf(243), None),
            (b"#!/bin/sh\necho a script\n".to_vec(), None),
            (Vec::new(), None),
        ] {
            assert_eq!(of_header(&header).map(|it| it.to_string()).as_deref(), expected, "{header:?}");
        }
    }
}
