//! An OCI registry to publish to. skopeo and Helm do the talking, with the user's own logins.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result};

use crate::image::Archive;
use crate::process::{Run, step};
use crate::tools::Tools;

/// `host[:port][/path]`.
#[derive(Clone, Debug)]
pub struct Registry(String);

impl FromStr for Registry {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim_end_matches('/');
        let (authority, path) = text.split_once('/').unwrap_or((text, "none"));
        let (host, port) = authority.split_once(':').unwrap_or((authority, "443"));
        let word = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_alphanumeric())
                && word.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '.' | '_' | '-'))
        };
        // Any other first word would be read as an account on Docker Hub.
        let is_host = host == "localhost" || authority.contains(['.', ':']);
        if is_host && word(host) && port.parse::<u16>().is_ok() && path.split('/').all(word) {
            Ok(Self(text.to_owned()))
        } else {
            Err("write HOST[:PORT][/PATH] in lower case with no scheme, such as registry.example.com/sluice")
        }
    }
}

impl fmt::Display for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Registry {
    /// Whether it is spoken to in plain HTTP, as container runtimes do on loopback.
    pub fn is_local(&self) -> bool {
        matches!(self.0.split([':', '/']).next(), Some("localhost" | "127.0.0.1"))
    }

    /// Returns the reference to pull it by.
    pub fn push_image(&self, tools: &Tools, archive: &Archive) -> Result<String> {
        let reference = format!("{self}/{}:{}", archive.repository, archive.tag);
        step(format_args!("Pushing {reference}"));
        let mut skopeo = tools.command("skopeo");
        // The policy is about signatures on the source, which was just built. A colon would end its path.
        skopeo.current_dir(archive.path.with_file_name("")).args([
            "--insecure-policy",
            "copy",
            "--all",
            "--quiet",
        ]);
        skopeo.arg(format!("--dest-tls-verify={}", !self.is_local()));
        skopeo.arg(format!(
            "oci-archive:{}",
            archive.path.file_name().context("an archive is a file")?.display()
        ));
        skopeo.arg(format!("docker://{reference}")).read()?;
        Ok(reference)
    }

    pub fn push_chart(&self, tools: &Tools, chart: &Path) -> Result<()> {
        step(format_args!("Pushing {}", chart.file_name().unwrap_or_default().display()));
        let mut helm = tools.command("helm");
        helm.arg("push").arg(chart).arg(format!("oci://{self}/charts"));
        helm.args(self.is_local().then_some("--plain-http")).read().map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_is_spoken_to_without_tls() {
        for (text, local) in [
            ("localhost:5000", true),
            ("127.0.0.1:5000/team/", true),
            ("localhost.example.com", false),
            ("registry.example.com/localhost", false),
        ] {
            assert_eq!(text.parse::<Registry>().unwrap().is_local(), local, "{text}");
        }
    }

    #[test]
    fn what_is_not_a_registry_is_refused() {
        for text in [
            "",
            "team/sluice",
            "https://example.com",
            "example.com/Team",
            "example.com/a:1",
            "a.b/\"x",
            "-a.b",
        ] {
            assert!(text.parse::<Registry>().is_err(), "{text}");
        }
    }
}
