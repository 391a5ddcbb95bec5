//! OCI archives: a tar of blobs named by their digests, and an `index.json` that names one of them as the image.
//! That one is a manifest, or an index with a manifest for each architecture.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::append_file;

const INDEX: &str = "application/vnd.oci.image.index.v1+json";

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

pub(super) struct Blob {
    media_type: &'static str,
    pub digest: String,
    pub content: Vec<u8>,
}

impl Blob {
    pub fn new(media_type: &'static str, content: Vec<u8>) -> Self {
        Self { media_type, digest: format!("sha256:{}", hex::encode(Sha256::digest(&content))), content }
    }

    pub fn descriptor(&self) -> Value {
        json!({"mediaType": self.media_type, "digest": self.digest, "size": self.content.len()})
    }
}

/// An image for one architecture, in memory.
pub struct Built {
    pub(super) repository: String,
    pub(super) tag: Option<String>,
    pub(super) architecture: &'static str,
    pub(super) manifest: Blob,
    pub(super) config: Blob,
    pub(super) layer: Blob,
}

impl Built {
    pub fn write(&self, path: &Path) -> Result<Archive> {
        self.write_named(path, &self.manifest, [&self.config, &self.layer])
    }

    /// Writes `root` under this image's name, with the blobs that it refers to.
    fn write_named<'a>(
        &self,
        path: &Path,
        root: &'a Blob,
        others: impl IntoIterator<Item = &'a Blob>,
    ) -> Result<Archive> {
        let tag = self.tag.clone().unwrap_or_else(|| root.digest["sha256:".len()..][..12].to_owned());
        let archive = Archive { path: path.to_owned(), repository: self.repository.clone(), tag };
        let mut entry = root.descriptor();
        entry["annotations"] = json!({
            "io.containerd.image.name": archive.reference(),
            "org.opencontainers.image.ref.name": archive.tag,
        });

        let file = File::create(path).with_context(|| format!("cannot write {}", path.display()))?;
        let mut tar = tar::Builder::new(file);
        let blobs: BTreeMap<_, _> = others.into_iter().chain([root]).map(|it| (&it.digest, it)).collect();
        for (digest, blob) in blobs {
            append_file(&mut tar, &Path::new("blobs").join(digest.replace(':', "/")), 0o644, &blob.content)?;
        }
        for (name, document) in [
            ("index.json", json!({"schemaVersion": 2, "manifests": [entry]})),
            ("oci-layout", json!({"imageLayoutVersion": "1.0.0"})),
        ] {
            append_file(&mut tar, Path::new(name), 0o644, document.to_string().as_bytes())?;
        }
        tar.finish()?;
        Ok(archive)
    }
}

/// Writes the images under the name of the first, as an index from which a node takes its own architecture's.
pub fn write_index(images: &[Built], path: &Path) -> Result<Archive> {
    let first = images.first().context("an index needs an image")?;
    let (mut manifests, mut seen) = (Vec::new(), BTreeSet::new());
    for Built { architecture, manifest, .. } in images {
        ensure!(seen.insert(architecture), "{} has two images for {architecture}", first.repository);
        let mut entry = manifest.descriptor();
        entry["platform"] = json!({"os": "linux", "architecture": architecture});
        manifests.push(entry);
    }
    let index = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests});
    let blobs = images.iter().flat_map(|image| [&image.manifest, &image.config, &image.layer]);
    first.write_named(path, &Blob::new(INDEX, index.to_string().into()), blobs)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::image::{Entry, Image};

    fn built(architecture: &'static str) -> Built {
        let mut image = Image { repository: "program".into(), ..Image::default() };
        image.add("program", Entry::Text(format!("code for {architecture}")));
        image.build(architecture).unwrap()
    }

    #[test]
    fn index_leads_each_architecture_to_its_own_program() {
        let directory = tempfile::tempdir().unwrap();
        let (root, path) = (directory.path(), directory.path().join("index.tar"));
        write_index(&[built("amd64"), built("arm64")], &path).unwrap();
        tar::Archive::new(File::open(path).unwrap()).unpack(root).unwrap();
        let blob = |descriptor: &Value| {
            let digest = descriptor["digest"].as_str().unwrap();
            let content = fs::read_to_string(root.join("blobs").join(digest.replace(':', "/"))).unwrap();
            assert_eq!(descriptor["size"], content.len());
            content
        };
        let parse = |text: String| serde_json::from_str::<Value>(&text).unwrap();

        let top = parse(fs::read_to_string(root.join("index.json")).unwrap());
        assert_eq!(top["manifests"][0]["mediaType"], INDEX);
        let index = parse(blob(&top["manifests"][0]));
        for (at, architecture) in ["amd64", "arm64"].into_iter().enumerate() {
            let entry = &index["manifests"][at];
            assert_eq!(entry["platform"], json!({"os": "linux", "architecture": architecture}));
            let manifest = parse(blob(entry));
            assert_eq!(parse(blob(&manifest["config"]))["architecture"], architecture);
            assert!(blob(&manifest["layers"][0]).contains(&format!("code for {architecture}")));
        }
    }

    #[test]
    fn index_refuses_an_architecture_twice() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let error = write_index(&[built("arm64"), built("arm64")], file.path()).err().unwrap();
        assert_eq!(error.to_string(), "program has two images for arm64");
    }
}
