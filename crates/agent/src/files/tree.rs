//! Checks a payload's paths. Only a [`Tree`] can be written, so nothing unchecked reaches the disk.

use std::collections::BTreeMap;

use bytes::Bytes;
use sluice_proto::layout::Modes;
use sluice_proto::v1::{Payload, View};

/// With the view's own directory in front, a path must stay within the kernel's 4096 bytes.
const PATH_BYTES: usize = 3072;
const NAME_BYTES: usize = 255;
/// Removing a tree takes a file descriptor for each level.
const DEPTH: usize = 128;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Invalid {
    #[error("the pod has {expected} views of the set, but the revision came with {actual}")]
    Views { expected: usize, actual: usize },
    #[error("the path {path:?} {fault}")]
    Path { path: String, fault: &'static str },
}

pub struct Entry {
    pub content: Bytes,
    pub mode: u32,
}

/// One view's content by path.
pub struct Tree {
    files: BTreeMap<String, Entry>,
    links: BTreeMap<String, String>,
    mount_points: Vec<String>,
}

impl Tree {
    /// A tree for each view of the layout.
    pub fn all(payload: &Payload, layout: &[Modes]) -> Result<Vec<Self>, Invalid> {
        if payload.views.len() != layout.len() {
            return Err(Invalid::Views { expected: layout.len(), actual: payload.views.len() });
        }
        payload
            .views
            .iter()
            .zip(layout)
            .map(|(view, modes)| Self::new(view, &payload.contents, modes))
            .collect()
    }

    fn new(view: &View, contents: &[Bytes], modes: &Modes) -> Result<Self, Invalid> {
        let invalid = |path: &str, fault| Invalid::Path { path: path.chars().take(200).collect(), fault };
        let exceptions: BTreeMap<_, _> =
            modes.files.iter().filter_map(|(path, mode)| Some((clean(path).ok()?, *mode))).collect();
        let mut files = BTreeMap::new();
        for file in &view.files {
            let path = clean(&file.path).map_err(|fault| invalid(&file.path, fault))?;
            let content =
                contents.get(file.content as usize).ok_or_else(|| invalid(&path, "has no content"))?;
            let mode = exceptions.get(&path).unwrap_or(&modes.mode) & 0o777;
            if files.insert(path, Entry { content: content.clone(), mode }).is_some() {
                return Err(invalid(&file.path, "is given twice"));
            }
        }
        let tidy = |path: &String| clean(path).map_err(|fault| invalid(path, fault));
        let links = modes.links.iter().map(|(path, target)| Ok((tidy(path)?, target.clone())));
        let links: BTreeMap<_, _> = links.collect::<Result<_, _>>()?;
        files.retain(|path, _| !links.contains_key(path));
        let is_file = |path: &&str| files.contains_key(*path) || links.contains_key(*path);
        if let Some(clash) = files.keys().chain(links.keys()).flat_map(|path| parents(path)).find(is_file) {
            return Err(invalid(clash, "is both a file and a directory"));
        }
        let mount_points = modes.mount_points.iter().map(tidy).collect::<Result<_, _>>()?;
        Ok(Self { files, links, mount_points })
    }

    pub fn files(&self) -> impl Iterator<Item = (&str, &Entry)> {
        self.files.iter().map(|(path, entry)| (path.as_str(), entry))
    }

    pub fn links(&self) -> &BTreeMap<String, String> {
        &self.links
    }

    /// Of its files and links.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.keys().chain(self.links.keys()).map(String::as_str)
    }

    pub fn mount_points(&self) -> &[String] {
        &self.mount_points
    }
}

/// The directories above a path, outermost first.
pub fn parents(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}

/// The path without `.` and repeated slashes, which the kubelet allows in a volume's `items`.
fn clean(path: &str) -> Result<String, &'static str> {
    let names: Vec<_> = path.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
    match names.first() {
        _ if path.starts_with('/') => Err("is absolute"),
        None => Err("is empty"),
        _ if names.contains(&"..") => Err("contains `..`"),
        Some(first) if first.starts_with("..") => Err("starts with `..`"),
        _ if path.contains('\0') => Err("contains a NUL"),
        _ if path.len() > PATH_BYTES => Err("is longer than 3072 bytes"),
        _ if names.len() > DEPTH => Err("has more than 128 levels"),
        _ if names.iter().any(|name| name.len() > NAME_BYTES) => Err("has a name longer than 255 bytes"),
        _ => Ok(names.join("/")),
    }
}
