//! Container images of one layer, written as OCI archives with no container engine. The same input
//! gives the same bytes, so that an image can be tagged by its content.

pub mod catalog;
pub mod recipe;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};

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

/// An image on disk.
pub struct Archive {
    pub path: PathBuf,
    pub repository: String,
    pub tag: String,
}

impl Archive {
    /// The name that importing the archive gives it.
    pub fn reference(&self) -> String {
        format!("localhost/{}:{}", self.repository, self.tag)
    }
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

    pub fn write(&self, path: &Path) -> Result<Archive> {
        let mut layout = Layout(tar::Builder::new(File::create(path)?));
        let files = self.layer()?;
        let (layer, diff_id) = if self.compressed {
            let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
            encoder.write_all(&files)?;
            (layout.blob("application/vnd.oci.image.layer.v1.tar+gzip", &encoder.finish()?)?, digest(&files))
        } else {
            let layer = layout.blob("application/vnd.oci.image.layer.v1.tar", &files)?;
            let diff_id = layer.digest.clone();
            (layer, diff_id)
        };
        let config = json!({
            "architecture": architecture(),
            "os": "linux",
            "config": {
                "Entrypoint": self.entrypoint,
                "Cmd": self.arguments,
                "User": format!("{0}:{0}", self.user),
                "Env": ["PATH=/usr/sbin:/usr/bin:/bin"],
            },
            "rootfs": {"type": "layers", "diff_ids": [diff_id]},
        });
        let config =
            layout.blob("application/vnd.oci.image.config.v1+json", config.to_string().as_bytes())?;
        let manifest =
            json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]});
        let mut manifest = layout.blob(MANIFEST, manifest.to_string().as_bytes())?;

        let tag = self.tag.clone().unwrap_or_else(|| manifest.digest["sha256:".len()..][..12].to_owned());
        let archive = Archive { path: path.to_owned(), repository: self.repository.clone(), tag };
        manifest.annotations.insert("io.containerd.image.name", archive.reference());
        manifest.annotations.insert("org.opencontainers.image.ref.name", archive.tag.clone());
        layout.document("index.json", &json!({"schemaVersion": 2, "manifests": [manifest]}))?;
        layout.document("oci-layout", &json!({"imageLayoutVersion": "1.0.0"}))?;
        layout.0.finish()?;
        Ok(archive)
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

struct Layout(tar::Builder<File>);

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    media_type: &'static str,
    digest: String,
    size: usize,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    annotations: BTreeMap<&'static str, String>,
}

impl Layout {
    fn blob(&mut self, media_type: &'static str, content: &[u8]) -> io::Result<Descriptor> {
        let digest = digest(content);
        append_file(&mut self.0, &Path::new("blobs").join(digest.replace(':', "/")), 0o644, content)?;
        Ok(Descriptor { media_type, digest, size: content.len(), annotations: BTreeMap::new() })
    }

    fn document(&mut self, name: &str, document: &Value) -> io::Result<()> {
        append_file(&mut self.0, Path::new(name), 0o644, document.to_string().as_bytes())
    }
}

fn digest(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(content)))
}

fn append_file(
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
