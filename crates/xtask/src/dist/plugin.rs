//! The plugin's archives, one for each platform.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use flate2::Compression;
use flate2::write::GzEncoder;

use super::platform::Platform;
use crate::image::append_file;
use crate::workspace::{Build, PLUGIN, VERSION};

/// The programs to package.
#[derive(Default)]
pub struct Plugins(BTreeMap<Platform, PathBuf>);

pub struct Package {
    pub platform: Platform,
    /// Of the archive, in the output directory.
    pub file_name: String,
}

impl Plugins {
    pub fn add(&mut self, platform: Platform, program: PathBuf) -> Result<()> {
        if let Some(first) = self.0.get(&platform) {
            let (second, first) = (program.display(), first.display());
            bail!("--plugin {second} is for {platform}, and so is {first}: give each platform once");
        }
        self.0.insert(platform, program);
        Ok(())
    }

    pub fn package(&self, licence: &Path, build: Build, output: &Path) -> Result<Vec<Package>> {
        let level = match build {
            Build::Debug => Compression::none(),
            Build::Release => Compression::default(),
        };
        let mut packages = Vec::new();
        for (&platform, program) in &self.0 {
            let file_name = format!("{PLUGIN}-{VERSION}-{platform}.tar.gz");
            let mut archive =
                tar::Builder::new(GzEncoder::new(File::create(output.join(&file_name))?, level));
            // A program that was built elsewhere may have lost its mode on the way.
            for (source, name, mode) in [(program.as_path(), PLUGIN, 0o755), (licence, "LICENSE", 0o644)] {
                let content =
                    fs::read(source).with_context(|| format!("cannot read {}", source.display()))?;
                append_file(&mut archive, Path::new(name), mode, &content)?;
            }
            archive.into_inner()?.finish()?;
            packages.push(Package { platform, file_name });
        }
        Ok(packages)
    }
}
