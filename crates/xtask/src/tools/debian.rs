//! Debian's packages, unpacked into a directory rather than installed: that needs no root, runs no
//! maintainer script and starts no service. Only the dependencies that the host lacks come along.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process::Run;

/// Downloads `packages` with an apt state of its own in `apt`, and unpacks them into `root`.
pub fn unpack(apt: &Path, root: &Path, packages: &[&str]) -> Result<()> {
    let archives = apt.join("archives");
    for directory in [&apt.join("lists/partial"), &archives.join("partial"), root] {
        fs::create_dir_all(directory)?;
    }
    let apt_get = |verb: &str| {
        let mut command = Command::new("apt-get");
        command
            .arg(format!("-oDir::State::Lists={}", apt.join("lists").display()))
            .arg(format!("-oDir::Cache={}", apt.display()))
            .arg(format!("-oDir::Cache::Archives={}", archives.display()))
            .args(["-oDir::Cache::pkgcache=pkgcache.bin", "-oDebug::NoLocking=true", "-qq", verb]);
        command
    };
    let download = || {
        apt_get("install")
            .args(["--download-only", "--reinstall", "--no-install-recommends"])
            .args(packages)
            .read()
    };
    // The lists are missing at first, and stale once a package has been superseded.
    if !apt.join("updated").exists() || download().is_err() {
        apt_get("update").read()?;
        fs::write(apt.join("updated"), "")?;
        download()?;
    }
    for entry in archives.read_dir()? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "deb") {
            Command::new("dpkg-deb").arg("--extract").arg(&path).arg(root).read()?;
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

pub fn find(root: &Path, program: &str) -> Option<PathBuf> {
    // Installing iptables would choose between its backends through update-alternatives.
    let program = program.replace("iptables", "iptables-nft");
    super::find(&program, &["usr/bin", "usr/sbin", "bin", "sbin"].map(|directory| root.join(directory)))
}

/// Writes a script into `bin` that runs an unpacked program with its unpacked libraries.
pub fn wrap(root: &Path, program: &str, bin: &Path) -> Result<()> {
    let executable = find(root, program).with_context(|| format!("the packages lack {program}"))?;
    let quote = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let script = format!(
        "#!/bin/sh\nLD_LIBRARY_PATH={} XTABLES_LIBDIR={} exec {} \"$@\"\n",
        quote(&library_path(root)),
        quote(&root.join("usr/lib").join(multiarch()).join("xtables").to_string_lossy()),
        quote(&executable.to_string_lossy()),
    );
    let path = bin.join(program);
    let _ = fs::remove_file(&path);
    fs::write(&path, script)?;
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(0o755))?)
}

pub fn libraries(root: &Path, program: &Path) -> Result<Vec<(PathBuf, PathBuf)>> {
    // ldd fails on a static program, and lists nothing.
    let output = Command::new("ldd").arg(program).env("LD_LIBRARY_PATH", library_path(root)).output()?;
    let listing = String::from_utf8(output.stdout)?;
    ensure!(!listing.contains("not found"), "{} lacks a library:\n{listing}", program.display());
    let files = listing.lines().filter_map(|line| Some(Path::new(&line[line.find('/')?..line.rfind(" (")?])));
    Ok(files.map(|file| (file.strip_prefix(root).unwrap_or(file).to_owned(), file.to_owned())).collect())
}

fn multiarch() -> String {
    format!("{}-linux-gnu", std::env::consts::ARCH)
}

fn library_path(root: &Path) -> String {
    ["usr/lib", "lib"].map(|lib| root.join(lib).join(multiarch()).display().to_string()).join(":")
}
