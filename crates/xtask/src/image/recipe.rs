//! The images in which profiles are tested, as the suite's `images.yaml` describes them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

use super::{Entry, Image, catalog};
use crate::tools::Tools;
use crate::workspace::{Workspace, files_below};

const FILE: &str = "tests/tests/programs/images.yaml";

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub struct Recipe {
    /// Debian's.
    packages: Vec<String>,
    /// By their paths in the image: the names of programs, which come with their libraries.
    programs: BTreeMap<PathBuf, String>,
    /// Files and directories of the packages, at their own paths.
    files: Vec<PathBuf>,
    text: BTreeMap<PathBuf, String>,
    links: BTreeMap<PathBuf, PathBuf>,
    writable: Vec<PathBuf>,
    shell: bool,
    user: u32,
    entrypoint: Vec<String>,
    arguments: Vec<String>,
}

impl Recipe {
    /// By the images' names.
    pub fn all(workspace: &Workspace) -> Result<BTreeMap<String, Self>> {
        serde_saphyr::from_str(&fs::read_to_string(workspace.root.join(FILE))?).context(FILE)
    }

    pub fn image(self, name: &str, tools: &Tools) -> Result<Image> {
        tools.unpack(&self.packages)?;
        let base = if self.shell { catalog::busybox(tools)? } else { Image::default() };
        let Self { user, entrypoint, arguments, .. } = self;
        let mut image =
            Image { repository: name.into(), tag: Some("real".into()), user, entrypoint, arguments, ..base };
        let root = tools.debian_root();
        let mut copies: Vec<_> =
            self.programs.into_iter().map(|(path, name)| (path, tools.executable(&name))).collect();
        for path in self.files {
            let source = root.join(path.strip_prefix("/")?);
            let files = if source.is_dir() { files_below(&source)? } else { vec![source] };
            for file in files.into_iter().filter(|file| file.exists()) {
                copies.push((file.strip_prefix(&root)?.into(), file));
            }
        }
        for (path, source) in copies {
            let libraries = if is_data(&path) { Vec::new() } else { tools.libraries(&source)? };
            libraries.into_iter().for_each(|(path, library)| image.add(path, Entry::Copy(library)));
            image.add(path, Entry::Copy(source));
        }
        self.text.into_iter().for_each(|(path, text)| image.add(path, Entry::Text(text)));
        self.links.into_iter().for_each(|(path, target)| image.add(path, Entry::Link(target)));
        self.writable.into_iter().for_each(|path| image.add(path, Entry::Directory { mode: 0o1777 }));
        Ok(image)
    }
}

fn is_data(path: &Path) -> bool {
    path.starts_with("usr/share")
}
