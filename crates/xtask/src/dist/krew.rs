//! The manifest by which krew, kubectl's plugin manager, installs the plugin.

use std::fs;
use std::path::Path;
use std::str::FromStr;

use anyhow::Result;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::plugin::Package;
use crate::workspace::{PLUGIN, VERSION};

const DESCRIPTION: &str = "Shows and steers the rollouts of Sluice, which takes an edit of a ConfigMap or Secret \
                           to a few pods at a time and undoes a bad one.";

/// Where the archives will be served, with no slash at the end.
#[derive(Clone, Debug)]
pub struct DownloadUrl(String);

impl FromStr for DownloadUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim_end_matches('/');
        let is_web = text.starts_with("https://") || text.starts_with("http://");
        if is_web && !text.contains(|c: char| c.is_whitespace() || matches!(c, '?' | '#')) {
            Ok(Self(text.to_owned()))
        } else {
            Err("write the address of a directory, such as https://example.com/sluice/v1")
        }
    }
}

pub fn write_manifest(DownloadUrl(url): &DownloadUrl, packages: &[Package], output: &Path) -> Result<()> {
    let mut platforms = Vec::new();
    for Package { platform, file_name } in packages {
        platforms.push(json!({
            "selector": {"matchLabels": {"os": platform.os.name(), "arch": platform.architecture.name()}},
            "uri": format!("{url}/{file_name}"),
            "sha256": hex::encode(Sha256::digest(fs::read(output.join(file_name))?)),
            "bin": PLUGIN,
        }));
    }
    let manifest = json!({
        "apiVersion": "krew.googlecontainertools.github.com/v1alpha2",
        "kind": "Plugin",
        "metadata": {"name": "sluice"},
        "spec": {
            "version": format!("v{VERSION}"),
            "shortDescription": "Show and steer rollouts of configuration",
            "description": DESCRIPTION,
            "platforms": platforms,
        },
    });
    // krew wants the file named as the plugin is.
    Ok(fs::write(output.join("sluice.yaml"), serde_saphyr::to_string(&manifest)?)?)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use serde_json::Value;

    use super::super::platform::{Architecture, Os, Platform};
    use super::super::plugin::Plugins;
    use super::*;
    use crate::process::Run;
    use crate::workspace::Build;

    #[test]
    fn manifest_leads_each_platform_to_an_archive_with_its_program() {
        let directory = tempfile::tempdir().unwrap();
        let (output, mut plugins) = (directory.path(), Plugins::default());
        for (os, architecture) in [(Os::Linux, Architecture::Amd64), (Os::Darwin, Architecture::Arm64)] {
            let platform = Platform { os, architecture };
            let program = output.join(platform.to_string());
            fs::write(&program, format!("#!/bin/sh\necho {platform}\n")).unwrap();
            plugins.add(platform, program.clone()).unwrap();
            assert!(plugins.add(platform, program).unwrap_err().to_string().contains("each platform once"));
        }
        let licence = tempfile::NamedTempFile::new().unwrap();
        let packages = plugins.package(licence.path(), Build::Release, output).unwrap();
        write_manifest(&"https://example.com/v1/".parse().unwrap(), &packages, output).unwrap();

        let manifest: Value =
            serde_saphyr::from_str(&fs::read_to_string(output.join("sluice.yaml")).unwrap()).unwrap();
        for (at, (os, arch)) in [("linux", "amd64"), ("darwin", "arm64")].into_iter().enumerate() {
            let entry = &manifest["spec"]["platforms"][at];
            let field = |name: &str| entry[name].as_str().unwrap();
            assert_eq!(entry["selector"]["matchLabels"], json!({"os": os, "arch": arch}));
            let file = field("uri").strip_prefix("https://example.com/v1/").unwrap();
            let install = r#"echo "$0  $1" | sha256sum --check --quiet && tar -xzf "$1" && "./$2""#;
            let mut shell = Command::new("sh");
            shell.current_dir(output).args(["-c", install, field("sha256"), file, field("bin")]);
            assert_eq!(shell.read().unwrap(), format!("{os}-{arch}\n"));
        }
    }

    #[test]
    fn what_is_not_a_directory_on_the_web_is_refused() {
        for text in
            ["", "example.com/v1", "https://", "ftp://example.com", "https://a.b/c d", "https://a.b/?v=1"]
        {
            assert!(text.parse::<DownloadUrl>().is_err(), "{text}");
        }
    }
}
