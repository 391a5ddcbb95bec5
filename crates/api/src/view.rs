//! A view is one directory that a pod sees: a choice of a revision's files, and their names there.
//! The webhook fixes a pod's views at admission. It has the kubelet project the starting revision
//! through them, and the hub projects every later one in the same way.

use serde::{Deserialize, Serialize};

use crate::revision::{File, Manifest, SourceRef};
use crate::spec::Item;

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(default)]
pub struct View {
    /// Only the files with these paths. Empty means all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    /// For a mount that was taken over: only the files from its sources. Empty means any file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<TakenOver>,
    /// Files or directories of the view that every revision must have, such as `subPath` mounts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub required: Vec<String>,
    /// Sources that the pod gets in another way. A file of theirs is left out if another source has its path.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub elsewhere: Vec<SourceRef>,
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct TakenOver {
    #[serde(flatten)]
    pub source: SourceRef,
    /// The volume's own `items`. Empty means every file from the source.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<Item>,
}

/// A file of a revision, and its path in a view.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shown<'a> {
    pub file: &'a File,
    pub path: &'a str,
}

impl View {
    /// The files that this view shows of a revision, in the order of their paths in the view. Of two sources of a
    /// projected volume that give the same path, the later wins, as with the kubelet.
    pub fn project<'a>(&'a self, manifest: &'a Manifest) -> Vec<Shown<'a>> {
        let mut shown = Vec::new();
        if self.sources.is_empty() {
            let gives_way = |file: &File| {
                !manifest.copies.is_empty()
                    && self.is_elsewhere(file)
                    && self.listed(manifest).any(|other| file.clashes_with(other))
            };
            let kept = self.listed(manifest).filter(|file| !gives_way(file));
            shown.extend(kept.map(|file| Shown { file, path: &file.path }));
        }
        for taken in self.sources.iter().rev() {
            for file in self.listed(manifest).filter(|file| file.source.as_ref() == Some(&taken.source)) {
                if taken.items.is_empty() {
                    shown.push(Shown { file, path: &file.path });
                }
                let items = taken.items.iter().filter(|item| item.key == file.source_key());
                shown.extend(items.map(|item| Shown { file, path: &item.path }));
            }
        }
        shown.sort_by_key(|shown| shown.path);
        shown.dedup_by_key(|shown| shown.path);
        shown
    }

    /// Why the view cannot show the revision: two sources give it the same path, and nothing says which is meant.
    pub fn clash(&self, manifest: &Manifest) -> Option<String> {
        if manifest.copies.is_empty() || !self.sources.is_empty() {
            return None;
        }
        let files = || self.listed(manifest).filter(|file| !self.is_elsewhere(file));
        files().find_map(|file| Some(file.describe_clash(files().find(|other| file.clashes_with(other))?)))
    }

    fn listed<'a>(&'a self, manifest: &'a Manifest) -> impl Iterator<Item = &'a File> {
        manifest.files.iter().filter(|file| self.files.is_empty() || self.files.contains(&file.path))
    }

    fn is_elsewhere(&self, file: &File) -> bool {
        file.source.as_ref().is_some_and(|source| self.elsewhere.contains(source))
    }

    /// A required path that the revision lacks.
    pub fn missing(&self, manifest: &Manifest) -> Option<&str> {
        if self.required.is_empty() {
            return None;
        }
        let shown = self.project(manifest);
        self.required
            .iter()
            .map(String::as_str)
            .find(|path| !shown.iter().any(|shown| is_within(shown.path, path)))
    }
}

impl File {
    /// Whether one directory cannot hold both this and a file of another source.
    pub fn clashes_with(&self, other: &Self) -> bool {
        let holds =
            |a: &str, b: &str| b.strip_prefix(a).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        (holds(&self.path, &other.path) || holds(&other.path, &self.path)) && self.source != other.source
    }

    pub fn describe_clash(&self, other: &Self) -> String {
        format!(
            "{:?} from {} clashes with {:?} from {}; remove one, or rename it with items",
            self.path,
            self.origin(),
            other.path,
            other.origin()
        )
    }
}

/// Whether `path` is `other` or lies below it.
pub fn is_within(path: &str, other: &str) -> bool {
    std::path::Path::new(path).starts_with(other)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn views_choose_and_rename_files() {
        let source = json!({"kind": "ConfigMap", "name": "web"});
        let manifest: Manifest = from_value(json!({"line": "0000000000000001", "files": [
            {"path": "a"}, {"path": "b", "source": source}, {"path": "dir/c", "key": "c", "source": source},
        ]}))
        .unwrap();
        let renamed = json!({"kind": "ConfigMap", "name": "web", "items": [{"key": "c", "path": "x/y"}]});
        let cases = [
            (json!({"required": ["dir", "a"]}), vec!["a", "b", "dir/c"], None),
            (json!({"files": ["a"], "required": ["b"]}), vec!["a"], Some("b")),
            (json!({"sources": [source], "required": ["di"]}), vec!["b", "dir/c"], Some("di")),
            (json!({"sources": [renamed]}), vec!["x/y"], None),
        ];
        for (view, paths, missing) in cases {
            let view: View = from_value(view).unwrap();
            assert_eq!(view.project(&manifest).iter().map(|shown| shown.path).collect::<Vec<_>>(), paths);
            assert_eq!(view.missing(&manifest), missing);
        }
    }

    #[test]
    fn same_key_in_two_sources_is_shown_only_where_the_view_says_whose() {
        let [front, back] = ["front", "back"].map(|name| json!({"kind": "Secret", "name": name}));
        let manifest: Manifest = from_value(json!({
            "line": "0000000000000001",
            "files": [{"path": "tls.crt", "source": back}, {"path": "tls.crt", "source": front}],
            "copies": [{"kind": "Secret", "name": "back", "object": "b"}, {"kind": "Secret", "name": "front", "object": "f"}],
        }))
        .unwrap();
        let cases = [
            (json!({"sources": [front]}), vec!["front"]),
            (json!({"sources": [front, back]}), vec!["back"]),
            (json!({"sources": [back, front]}), vec!["front"]),
            (json!({"elsewhere": [back]}), vec!["front"]),
            (json!({"elsewhere": [back, front]}), vec![]),
        ];
        for (view, expected) in cases {
            let view: View = from_value(view).unwrap();
            let shown = view.project(&manifest);
            assert_eq!(
                shown.iter().map(|it| &it.file.source.as_ref().unwrap().name).collect::<Vec<_>>(),
                expected
            );
            assert_eq!(view.clash(&manifest), None);
        }
        let clash = View::default().clash(&manifest).unwrap();
        assert!(clash.contains("Secret front") && clash.contains("Secret back"), "{clash}");
    }
}
