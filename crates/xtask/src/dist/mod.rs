//! Everything that a user installs: images as OCI archives, chart archives and the plugin. Charts that
//! are pushed name the same registry for their images, so that they install with no values.

mod chart;
mod krew;
mod platform;
mod plugin;
mod target;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use self::platform::Architecture;
use self::plugin::Plugins;
use self::target::Target;
use crate::image::{self, Archive, catalog as images};
use crate::process::step;
use crate::registry::Registry;
use crate::tools::{Tools, catalog};
use crate::workspace::{AGENT, Build, PLUGIN, SERVICES, VERSION, Workspace};

#[derive(clap::Args)]
pub struct Options {
    /// Publish the images to REGISTRY and the charts to REGISTRY/charts
    #[arg(long, value_name = "REGISTRY")]
    push: Option<Registry>,
    /// Where the packages go [default: dist in the checkout]
    #[arg(long, value_name = "DIRECTORY")]
    output: Option<PathBuf>,
    /// Make exactly these [default: the host's, and any whose Rust target and C compiler are installed]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    architectures: Vec<Architecture>,
    /// Also package this plugin that was built elsewhere, as for macOS; repeat for several
    #[arg(long = "plugin", value_name = "FILE")]
    plugins: Vec<PathBuf>,
    /// Write the krew manifest sluice.yaml, for plugin archives that will be served below URL
    #[arg(long, value_name = "URL")]
    download_url: Option<krew::DownloadUrl>,
    /// Package debug binaries, uncompressed
    #[arg(long)]
    debug: bool,
    /// Package the binaries that were last built
    #[arg(long)]
    no_build: bool,
}

pub fn run(workspace: &Workspace, options: &Options) -> Result<()> {
    let build = if options.debug { Build::Debug } else { Build::Release };
    let targets = target::choose(workspace, &options.architectures, |target| {
        if options.no_build { target.check_built(build) } else { target.check_toolchain() }
    })?;
    let mut plugins = Plugins::default();
    for target in &targets {
        plugins.add(target.platform(), target.workspace.binary(build, PLUGIN))?;
    }
    for file in &options.plugins {
        plugins.add(platform::of_program(file).context("--plugin")?, file.clone())?;
    }
    let tools = Tools::provide(workspace, &[catalog::HELM])?;
    if options.push.is_some() {
        Tools::provide(workspace, &[catalog::SKOPEO])?;
    }
    if !options.no_build {
        targets.iter().try_for_each(|target| target.build(build))?;
    }

    let output = options.output.clone().unwrap_or_else(|| workspace.root.join("dist"));
    fs::create_dir_all(&output).with_context(|| format!("cannot create {}", output.display()))?;
    let architectures: Vec<_> = targets.iter().map(|target| target.architecture.name()).collect();
    step(format_args!("Writing packages for {} to {}", architectures.join(" and "), output.display()));
    let mut indexes = Vec::new();
    for name in SERVICES.into_iter().chain([AGENT]) {
        indexes.push(package_image(name, &targets, build, &output)?);
    }
    let shipped = chart::Images { registry: options.push.as_ref(), architectures: &architectures };
    let mut charts = Vec::new();
    for name in SERVICES.into_iter().chain(["sluice-crds", "sluice"]) {
        charts.push(chart::package(&tools, &workspace.chart(name), &shipped, &output)?);
    }
    let packages = plugins.package(&workspace.root.join("LICENSE"), build, &output)?;
    if let Some(url) = &options.download_url {
        krew::write_manifest(url, &packages, &output)?;
    }

    if let Some(registry) = &options.push {
        // Images first, so that no published chart names an image that is missing.
        indexes.iter().try_for_each(|index| registry.push_image(&tools, index).map(drop))?;
        charts.iter().try_for_each(|chart| registry.push_chart(&tools, chart))?;
        step(format_args!(
            "Install with: helm install sluice oci://{registry}/charts/sluice --namespace sluice-system --create-namespace{}",
            if registry.is_local() { " --plain-http" } else { "" }
        ));
    }
    Ok(())
}

/// Writes an archive for each architecture, and returns the one with the index of them all.
fn package_image(name: &str, targets: &[Target], build: Build, output: &Path) -> Result<Archive> {
    let mut all = Vec::new();
    for target in targets {
        let architecture = target.architecture.name();
        let mut image = images::single_binary(name, &target.program(build, name)?);
        (image.tag, image.compressed) = (Some(VERSION.into()), matches!(build, Build::Release));
        let built = image.build(architecture)?;
        built.write(&output.join(format!("{name}-{VERSION}-{architecture}.oci.tar")))?;
        all.push(built);
    }
    image::write_index(&all, &output.join(format!("{name}-{VERSION}.oci.tar")))
}
