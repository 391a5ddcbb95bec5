//! Writes a JSON Patch while making the same changes to the decoded pod, so that each operation's path is
//! right for the object as the operations before it leave it. The patch cannot be a diff of two decoded pods:
//! that goes by position, so the fields that this version does not know would end up in another container.

use std::fmt::{self, Display};

use json_patch::jsonptr::Token;
use k8s_openapi::api::core::v1::{Container, PodSpec, VolumeMount};
use serde::Serialize;
use sluice_api::Labels;

/// The operations so far, encoded.
#[derive(Default)]
pub struct Patch(Vec<u8>);

/// Where a container is in a pod.
#[derive(Clone, Copy)]
pub struct Place(&'static str, usize);

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "/spec/{}/{}", self.0, self.1)
    }
}

pub fn containers(spec: &mut PodSpec) -> impl Iterator<Item = (Place, &mut Container)> {
    let init =
        spec.init_containers.iter_mut().flatten().enumerate().map(|(i, it)| (Place("initContainers", i), it));
    init.chain(spec.containers.iter_mut().enumerate().map(|(i, it)| (Place("containers", i), it)))
}

/// It borrows its value. `json_patch::PatchOperation` needs each as a tree of `Value`s, and building those
/// makes an admission more than a tenth slower.
#[derive(Serialize)]
struct Operation<'a, T> {
    op: &'static str,
    path: fmt::Arguments<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<T>,
}

impl Patch {
    fn write(&mut self, op: &'static str, path: fmt::Arguments, value: Option<impl Serialize>) {
        if self.0.is_empty() {
            self.0.reserve(4096);
        }
        self.0.push(if self.0.is_empty() { b'[' } else { b',' });
        serde_json::to_writer(&mut self.0, &Operation { op, path, value })
            .expect("Kubernetes types have text keys");
    }

    /// Gives a field this value.
    pub fn set<T: Serialize + PartialEq>(&mut self, path: impl Display, field: &mut Option<T>, value: T) {
        if field.as_ref() != Some(&value) {
            self.write("add", format_args!("{path}"), Some(&value));
            *field = Some(value);
        }
    }

    pub fn replace(&mut self, path: impl Display, field: &mut String, value: String) {
        self.write("replace", format_args!("{path}"), Some(&value));
        *field = value;
    }

    /// Has a mount show what `to` shows, read-only, and leaves its other fields alone.
    pub fn repoint(&mut self, path: impl Display, mount: &mut VolumeMount, to: VolumeMount) {
        self.write("replace", format_args!("{path}/name"), Some(&to.name));
        mount.name = to.name;
        self.set(format_args!("{path}/readOnly"), &mut mount.read_only, true);
        let parts = [
            ("subPath", &mut mount.sub_path, to.sub_path),
            ("subPathExpr", &mut mount.sub_path_expr, to.sub_path_expr),
        ];
        for (name, field, value) in parts {
            match value {
                Some(value) => self.set(format_args!("{path}/{name}"), field, value),
                None if field.take().is_some() => {
                    self.write("remove", format_args!("{path}/{name}"), None::<()>)
                }
                None => {}
            }
        }
    }

    pub fn insert<T: Serialize>(
        &mut self,
        path: impl Display,
        list: &mut Option<Vec<T>>,
        index: usize,
        item: T,
    ) {
        match list {
            Some(_) => self.write("add", format_args!("{path}/{index}"), Some(&item)),
            None => self.write("add", format_args!("{path}"), Some([&item])),
        }
        list.get_or_insert_default().insert(index, item);
    }

    /// Appends `item` unless an item that is the `same` is there.
    pub fn ensure<T: Serialize>(
        &mut self,
        path: impl Display,
        list: &mut Option<Vec<T>>,
        item: T,
        same: impl Fn(&T, &T) -> bool,
    ) {
        if !list.iter().flatten().any(|other| same(other, &item)) {
            self.insert(path, list, list.as_ref().map_or(0, Vec::len), item);
        }
    }

    pub fn remove<T>(
        &mut self,
        path: impl Display,
        list: Option<&mut Vec<T>>,
        unwanted: impl Fn(&T) -> bool,
    ) {
        let Some(list) = list else { return };
        for index in (0..list.len()).rev() {
            if unwanted(&list[index]) {
                self.write("remove", format_args!("{path}/{index}"), None::<()>);
                list.remove(index);
            }
        }
    }

    /// Sets a label or an annotation.
    pub fn put(&mut self, path: &str, map: &mut Option<Labels>, key: String, value: String) {
        match map {
            Some(map) if map.get(&key) == Some(&value) => return,
            Some(_) => self.write("add", format_args!("{path}/{}", Token::new(&key).encoded()), Some(&value)),
            None => {
                self.write("add", format_args!("{path}"), Some(Labels::from([(key.clone(), value.clone())])))
            }
        }
        map.get_or_insert_default().insert(key, value);
    }

    pub fn remove_keys(&mut self, path: &str, map: &mut Option<Labels>, unwanted: impl Fn(&str) -> bool) {
        let Some(map) = map else { return };
        for (key, _) in map.extract_if(.., |key, _| unwanted(key)) {
            self.write("remove", format_args!("{path}/{}", Token::new(&key).encoded()), None::<()>);
        }
    }

    /// `None` if nothing was changed.
    pub fn finish(mut self) -> Option<Vec<u8>> {
        (!self.0.is_empty()).then(|| {
            self.0.push(b']');
            self.0
        })
    }
}
