//! Programs from their projects' own releases, for hosts without conda. Versions are pinned, and each
//! download is checked against the checksum file published with it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;
use sha2::{Digest, Sha256};

use super::architecture;
use super::catalog::Release;
use crate::process::{Run, step};

pub fn download(release: &Release, programs: &[&str], bin: &Path) -> Result<()> {
    fs::create_dir_all(bin)?;
    for program in programs {
        if bin.join(program).exists() {
            continue;
        }
        let expand = |url: &str| {
            url.replace("{arch}", architecture())
                .replace("{machine}", std::env::consts::ARCH)
                .replace("{program}", program)
        };
        let url = expand(release.url);
        step(format_args!("Downloading {url}"));
        let name = url.rsplit('/').next().unwrap_or_default();
        let (content, checksums) = (fetch(&url)?, fetch(&expand(release.checksums))?);
        verify(name, &content, &String::from_utf8_lossy(&checksums))?;
        if name.ends_with("gz") {
            extract(&content, programs, bin)?;
        } else {
            install(&mut content.as_slice(), &bin.join(program))?;
        }
    }
    Ok(())
}

fn fetch(url: &str) -> Result<Vec<u8>> {
    let file = tempfile::NamedTempFile::new()?;
    Command::new("curl")
        .args(["--fail", "--location", "--retry", "3", url, "--output"])
        .arg(file.path())
        .read()?;
    Ok(fs::read(file)?)
}

/// Checks `content` against `sha256sum` output, or against a file that holds just the digest.
fn verify(name: &str, content: &[u8], checksums: &str) -> Result<()> {
    let expected = checksums
        .lines()
        .find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [digest] if digest == checksums.trim() => Some(digest),
            [digest, file] if file.rsplit(['/', '*']).next() == Some(name) => Some(digest),
            _ => None,
        })
        .with_context(|| format!("the release has no checksum for {name}"))?;
    let actual = hex::encode(Sha256::digest(content));
    ensure!(actual == expected, "{name} has the SHA-256 {actual}, but its release says {expected}");
    Ok(())
}

fn extract(archive: &[u8], programs: &[&str], bin: &Path) -> Result<()> {
    for entry in tar::Archive::new(GzDecoder::new(archive)).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        let wanted = programs.iter().find(|program| path.ends_with(program));
        if let Some(program) = wanted
            && entry.header().entry_type().is_file()
        {
            install(&mut entry, &bin.join(program))?;
        }
    }
    Ok(())
}

fn install(content: &mut impl io::Read, path: &Path) -> Result<()> {
    io::copy(content, &mut File::create(path)?)?;
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(0o755))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

    #[test]
    fn every_layout_of_checksum_file_accepts_the_right_content_only() {
        let layouts = [
            ABC.to_owned(),
            format!("{ABC}  tool.tgz\n"),
            format!("-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n00  other\n{ABC} *tool.tgz\nc2ln\n"),
        ];
        for checksums in layouts {
            verify("tool.tgz", b"abc", &checksums).unwrap();
            assert!(verify("tool.tgz", b"abd", &checksums).is_err());
        }
    }

    #[test]
    fn checksum_of_another_file_is_not_accepted() {
        assert!(verify("tool.tgz", b"abc", &format!("{ABC}  my-tool.tgz")).is_err());
    }

    #[test]
    fn archive_yields_only_the_wanted_programs() {
        let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
        for path in ["linux-amd64/helm", "linux-amd64/LICENSE"] {
            let mut header = tar::Header::new_gnu();
            header.set_size(3);
            archive.append_data(&mut header, path, &b"abc"[..]).unwrap();
        }
        let bin = tempfile::tempdir().unwrap();
        extract(&archive.into_inner().unwrap().finish().unwrap(), &["helm"], bin.path()).unwrap();
        assert_eq!(fs::read(bin.path().join("helm")).unwrap(), b"abc");
        assert_eq!(bin.path().read_dir().unwrap().count(), 1);
    }
}
