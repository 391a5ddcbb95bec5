//! Directories as the kubelet makes them, and as an application sees them.

use std::fs;
use std::path::Path;

use bytes::Bytes;
use sluice_proto::layout::Modes;
use sluice_proto::v1::{File, Payload, View};

use crate::files::{self, Tree};

/// A payload with one view.
pub fn payload(files: &[(impl AsRef<str>, impl AsRef<str>)]) -> Payload {
    let contents = files.iter().map(|(_, content)| Bytes::from(content.as_ref().to_owned())).collect();
    let files = (0..).zip(files).map(|(content, (path, _))| File { path: path.as_ref().into(), content });
    Payload::new(contents, vec![View { files: files.collect() }])
}

pub fn project(dir: &Path, files: &[(&str, &str)]) {
    let trees = Tree::all(&payload(files), &[Modes::default()]).unwrap();
    files::swap(std::iter::once(dir.to_owned()).zip(trees)).unwrap();
}

/// `PATH=CONTENT` for each file, in order. A dangling link fails the test.
pub fn shown(dir: &Path) -> Vec<String> {
    fn walk(dir: &Path, prefix: &str, found: &mut Vec<String>) {
        for entry in fs::read_dir(dir).unwrap().map(Result::unwrap) {
            let path = format!("{prefix}{}", entry.file_name().to_str().unwrap());
            match entry.path() {
                _ if path.starts_with("..") => {}
                inner if inner.is_dir() => walk(&inner, &format!("{path}/"), found),
                file => found.push(format!("{path}={}", fs::read_to_string(file).unwrap())),
            }
        }
    }
    let mut found = Vec::new();
    walk(dir, "", &mut found);
    found.sort();
    found
}
