//! Chart archives, which know where the images that were made with them are, and for which architectures.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::json;

use crate::process::Run;
use crate::registry::Registry;
use crate::tools::Tools;
use crate::workspace::{AGENT, VERSION, files_below};

pub struct Images<'a> {
    /// Without one they stay `localhost`'s.
    pub registry: Option<&'a Registry>,
    pub architectures: &'a [&'a str],
}

pub fn package(tools: &Tools, chart: &Path, images: &Images, output: &Path) -> Result<PathBuf> {
    let name = chart.file_name().context("a chart has a directory")?;
    let staging = tempfile::tempdir()?;
    for file in files_below(chart)? {
        let copy = staging.path().join(name).join(file.strip_prefix(chart)?);
        fs::create_dir_all(copy.with_file_name(""))?;
        match images.registry {
            // Edited as text, to keep the comments.
            Some(registry) if file.ends_with("values.yaml") => {
                let values = fs::read_to_string(&file)?;
                fs::write(
                    &copy,
                    values.replace(" registry: localhost\n", &format!(" registry: \"{registry}\"\n")),
                )?;
            }
            _ => drop(fs::copy(&file, &copy)?),
        }
        // A file and not a value, which `helm upgrade --reuse-values` would carry over to another image.
        if file.ends_with("sluice-webhook/Chart.yaml") {
            fs::write(copy.with_file_name("agent-image.json"), agent_record(images))?;
        }
    }
    let mut helm = tools.command("helm");
    helm.args(["package", "--version", VERSION, "--app-version", VERSION, "--destination"]);
    helm.arg(output).arg(staging.path().join(name)).read()?;
    Ok(output.join(format!("{}-{VERSION}.tgz", name.display())))
}

/// The chart puts this on the webhook's Deployment, where `kubectl sluice doctor` reads it.
fn agent_record(images: &Images) -> String {
    let registry = images.registry.map_or("localhost".into(), Registry::to_string);
    json!({"image": format!("{registry}/{AGENT}:{VERSION}"), "architectures": images.architectures})
        .to_string()
}
