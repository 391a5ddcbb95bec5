//! Everything that a user installs: images as OCI archives, chart archives and the plugin. Charts that
//! are pushed name the same registry for their images, so that they install with no values.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use flate2::write::GzEncoder;

use crate::image::catalog as images;
use crate::process::{Run, step};
use crate::registry::Registry;
use crate::tools::{Tools, architecture, catalog};
use crate::workspace::{AGENT, Build, PLUGIN, SERVICES, VERSION, Workspace, files_below};

#[derive(clap::Args)]
pub struct Options {
    /// Publish the images to REGISTRY and the charts to REGISTRY/charts
    #[arg(long, value_name = "REGISTRY")]
    push: Option<Registry>,
    /// Where the packages go [default: dist in the checkout]
    #[arg(long, value_name = "DIRECTORY")]
    output: Option<PathBuf>,
    /// Package debug binaries, uncompressed
    #[arg(long)]
    debug: bool,
    /// Package the binaries that were last built
    #[arg(long)]
    no_build: bool,
}

pub fn run(workspace: &Workspace, options: &Options) -> Result<()> {
    let tools = Tools::provide(workspace, &[catalog::HELM])?;
    if options.push.is_some() {
        Tools::provide(workspace, &[catalog::SKOPEO])?;
    }
    if !options.no_build {
        if options.debug { workspace.build_all() } else { workspace.build_release(&[PLUGIN]) }?;
    }
    let binary = |name| workspace.binary(if options.debug { Build::Debug } else { Build::Release }, name);
    let output = options.output.clone().unwrap_or_else(|| workspace.root.join("dist"));
    fs::create_dir_all(&output).with_context(|| format!("cannot create {}", output.display()))?;
    step(format_args!("Writing packages to {}", output.display()));

    let mut archives = Vec::new();
    for name in SERVICES.into_iter().chain([AGENT]) {
        let mut image = images::single_binary(name, &binary(name));
        (image.tag, image.compressed) = (Some(VERSION.into()), !options.debug);
        archives.push(image.write(&output.join(format!("{name}-{VERSION}-{}.oci.tar", architecture())))?);
    }
    let mut charts = Vec::new();
    for name in SERVICES.into_iter().chain(["sluice-crds", "sluice"]) {
        charts.push(package_chart(&tools, &workspace.chart(name), options.push.as_ref(), &output)?);
    }
    package_plugin(workspace, &binary(PLUGIN), options.debug, &output)?;

    if let Some(registry) = &options.push {
        // Images first, so that no published chart names an image that is missing.
        archives.iter().try_for_each(|archive| registry.push_image(&tools, archive).map(drop))?;
        charts.iter().try_for_each(|chart| registry.push_chart(&tools, chart))?;
        step(format_args!(
            "Install with: helm install sluice oci://{registry}/charts/sluice --namespace sluice-system --create-namespace{}",
            if registry.is_local() { " --plain-http" } else { "" }
        ));
    }
    Ok(())
}

fn package_chart(tools: &Tools, chart: &Path, registry: Option<&Registry>, output: &Path) -> Result<PathBuf> {
    let name = chart.file_name().context("a chart has a directory")?;
    let staging = tempfile::tempdir()?;
    for file in files_below(chart)? {
        let copy = staging.path().join(name).join(file.strip_prefix(chart)?);
        fs::create_dir_all(copy.with_file_name(""))?;
        match registry {
            // Edited as text, to keep the comments.
            Some(registry) if file.ends_with("values.yaml") => {
                let values = fs::read_to_string(&file)?;
                fs::write(
                    copy,
                    values.replace(" registry: localhost\n", &format!(" registry: \"{registry}\"\n")),
                )?;
            }
            _ => drop(fs::copy(&file, copy)?),
        }
    }
    let mut helm = tools.command("helm");
    helm.args(["package", "--version", VERSION, "--app-version", VERSION, "--destination"]);
    helm.arg(output).arg(staging.path().join(name)).read()?;
    Ok(output.join(format!("{}-{VERSION}.tgz", name.display())))
}

fn package_plugin(workspace: &Workspace, plugin: &Path, debug: bool, output: &Path) -> Result<()> {
    let file = File::create(output.join(format!("{PLUGIN}-{VERSION}-linux-{}.tar.gz", architecture())))?;
    let level = if debug { flate2::Compression::none() } else { flate2::Compression::default() };
    let mut archive = tar::Builder::new(GzEncoder::new(file, level));
    archive.mode(tar::HeaderMode::Deterministic);
    archive
        .append_path_with_name(plugin, PLUGIN)
        .with_context(|| format!("cannot read {}", plugin.display()))?;
    archive.append_path_with_name(workspace.root.join("LICENSE"), "LICENSE")?;
    archive.into_inner()?.finish()?;
    Ok(())
}
