//! Container images of one layer, written as OCI archives with no container engine. The same input
//! gives the same bytes, so that an image can be tagged by its content.

mod archive;
pub mod catalog;
pub mod recipe;

use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use flate2::write::GzEncoder;
use serde_json::json;
use tar::{EntryType, Header};

use self::archive::Blob;
pub use self::archive::{Archive, Built, write_index};
use crate::tools::architecture;

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

#[derive(Clone, Default, Hash)]
pub struct Image {
    /// The name without registry or tag.
    pub repository: String,
    /// Without one, the image is tagged by its content.
    pub tag: Option<String>,
    pub entrypoint: Vec<String>,
    pub arguments: Vec<String>,
    pub user: u32,
    pub compressed: bool,
    entries: BTreeMap<PathBuf, Entry>,
}

#[derive(Clone, Hash)]
pub enum Entry {
    Directory {
        mode: u32,
    },
    /// A file of the host, made executable.
    Copy(PathBuf),
    Text(String),
    Link(PathBuf),
}

impl Image {
    /// Adds an entry, and the directories that lead to it.
    pub fn add(&mut self, path: impl AsRef<Path>, entry: Entry) {
        let path = path.as_ref().strip_prefix("/").unwrap_or(path.as_ref());
        for parent in path.ancestors().skip(1).filter(|parent| parent.file_name().is_some()) {
            self.entries.entry(parent.to_owned()).or_insert(Entry::Directory { mode: 0o755 });
        }
        self.entries.insert(path.to_owned(), entry);
    }

    /// Writes the archive into `directory`, unless the one there was made from the same files.
    pub fn cached(&self, directory: &Path) -> Result<Archive> {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        for entry in self.entries.values() {
            if let Entry::Copy(source) = entry {
                let metadata =
                    source.metadata().with_context(|| format!("cannot read {}", source.display()))?;
                (metadata.len(), metadata.modified()?).hash(&mut hasher);
            }
        }
        let inputs = format!("{:016x} ", hasher.finish());
        let path =
            directory.join(format!("{}-{}.tar", self.repository, self.tag.as_deref().unwrap_or("built")));
        let stamp = path.with_extension("stamp");
        if let Some(tag) = fs::read_to_string(&stamp).unwrap_or_default().strip_prefix(&inputs) {
            return Ok(Archive { path, repository: self.repository.clone(), tag: tag.to_owned() });
        }
        fs::create_dir_all(directory)?;
        fs::write(&stamp, "")?;
        let archive = self.write(&path)?;
        fs::write(stamp, inputs + &archive.tag)?;
        Ok(archive)
    }

    /// Writes it for the host's architecture.
    pub fn write(&self, path: &Path) -> Result<Archive> {
        self.build(architecture())?.write(path)
    }

    /// `architecture` is that of its programs, as Kubernetes names it.
    pub fn build(&self, architecture: &'static str) -> Result<Built> {
        let files = Blob::new("application/vnd.oci.image.layer.v1.tar", self.layer()?);
        let config = json!({
            "architecture": architecture,
            "os": "linux",
            "config": {
                "Entrypoint": self.entrypoint,
                "Cmd": self.arguments,
                "User": format!("{0}:{0}", self.user),
                "Env": ["PATH=/usr/sbin:/usr/bin:/bin"],
            },
            "rootfs": {"type": "layers", "diff_ids": [files.digest]},
        });
        let config = Blob::new("application/vnd.oci.image.config.v1+json", config.to_string().into());
        let layer = if self.compressed {
            let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
            encoder.write_all(&files.content)?;
            Blob::new("application/vnd.oci.image.layer.v1.tar+gzip", encoder.finish()?)
        } else {
            files
        };
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": config.descriptor(),
            "layers": [layer.descriptor()],
        });
        Ok(Built {
            repository: self.repository.clone(),
            tag: self.tag.clone(),
            architecture,
            manifest: Blob::new(MANIFEST, manifest.to_string().into()),
            config,
            layer,
        })
    }

    fn layer(&self) -> Result<Vec<u8>> {
        let mut layer = tar::Builder::new(Vec::new());
        for (path, entry) in &self.entries {
            match entry {
                Entry::Directory { mode } => {
                    layer.append_data(&mut header(EntryType::Directory, *mode, 0), path, io::empty())?;
                }
                Entry::Copy(source) => {
                    let content =
                        fs::read(source).with_context(|| format!("cannot read {}", source.display()))?;
                    append_file(&mut layer, path, 0o755, &content)?;
                }
                Entry::Text(text) => append_file(&mut layer, path, 0o644, text.as_bytes())?,
                Entry::Link(target) => {
                    layer.append_link(&mut header(EntryType::Symlink, 0o777, 0), path, target)?
                }
            }
        }
        Ok(layer.into_inner()?)
    }
}

/// With no owner or time, so that the same input gives the same bytes.
pub fn append_file(
    archive: &mut tar::Builder<impl Write>,
    path: &Path,
    mode: u32,
    content: &[u8],
) -> io::Result<()> {
    archive.append_data(&mut header(EntryType::Regular, mode, content.len() as u64), path, content)
}

fn header(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tag_follows_the_content_and_nothing_else() {
        let directory = tempfile::tempdir().unwrap();
        let program = directory.path().join("program");
        let tag_with = |content: &str| {
            fs::write(&program, content).unwrap();
            catalog::single_binary("program", &program).cached(directory.path()).unwrap().tag
        };
        let (first, second, first_again) = (tag_with("a"), tag_with("bb"), tag_with("a"));
        assert_ne!(first, second);
        assert_eq!(first, first_again);
    }
}
