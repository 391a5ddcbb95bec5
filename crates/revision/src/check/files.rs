//! Inline data, sources and validation rules. What a source holds is known only to the reconciler, so
//! these checks go as far as the spec alone tells.

use std::collections::BTreeMap;

use sluice_api::spec::{Activation, Format, Origin, Source};
use sluice_api::view::is_within;
use sluice_api::{ConfigMapSetSpec, limits};

use super::{Findings, entry, names, quoted, selector};
use crate::source::ONE_ORIGIN;
use crate::syntax;

pub fn check(spec: &ConfigMapSetSpec, found: &mut Findings) {
    if spec.data.is_empty() && spec.binary_data.is_empty() && spec.data_from.is_empty() {
        found.error("spec.data", "the set has no files: give data, binaryData or dataFrom");
    }
    let mut paths = Paths::default();
    for (field, key, _) in inline(spec) {
        found.require(entry(field, key), names::key(key));
        paths.add(key, entry(field, key), found);
    }
    for (index, from) in spec.data_from.iter().enumerate() {
        source(from, &format!("spec.dataFrom[{index}]"), &mut paths, found);
        if spec.effect_policy.kind.activation() == Activation::Replacement && !from.take().items.is_empty() {
            found.error(
                format!("spec.dataFrom[{index}].items"),
                "Replace copies a source whole, as a pod may refer to any of its keys: remove this, and choose keys with items in the pod's own volume",
            );
        }
        if from.take().items.is_empty() && spec.data_from[..index].contains(from) {
            found.error(format!("spec.dataFrom[{index}]"), "the source is listed twice: remove one");
        }
    }
    paths.check_nesting(found);

    let field =
        if spec.data.is_empty() && !spec.binary_data.is_empty() { "spec.binaryData" } else { "spec.data" };
    let bytes: usize = inline(spec).map(|(_, _, content)| content.len()).sum();
    if bytes > limits::PLAIN_BYTES {
        let limit = limits::PLAIN_BYTES;
        found.error(
            field,
            format!("the files have {bytes} bytes, and the limit is {limit}: split them over several sets"),
        );
    }
    if paths.0.len() > limits::FILES {
        let (count, limit) = (paths.0.len(), limits::FILES);
        found.error(
            field,
            format!("there are {count} files, and the limit is {limit}: split them over several sets"),
        );
    }
    validation(spec, bytes <= limits::PLAIN_BYTES, found);
}

/// Whether a revision may have a file whose path satisfies `wanted`.
fn may_have(spec: &ConfigMapSetSpec, wanted: impl Fn(&str) -> bool) -> bool {
    inline(spec).any(|(_, key, _)| wanted(key))
        || spec
            .data_from
            .iter()
            .map(Source::take)
            .any(|take| take.items.is_empty() || take.items.iter().any(|item| wanted(&item.path)))
}

/// Checks a path that must name one of the set's files or, with `or_directory`, a directory of them.
pub fn reference(spec: &ConfigMapSetSpec, path: &str, or_directory: bool) -> Result<(), String> {
    names::file_path(path).map_err(|fault| fault.to_string())?;
    match may_have(spec, |file| file == path || or_directory && is_within(file, path)) {
        true => Ok(()),
        false => Err(format!("the set has no file {}: add it, or correct the name", quoted(path))),
    }
}

fn inline(spec: &ConfigMapSetSpec) -> impl Iterator<Item = (&'static str, &str, &[u8])> {
    let text = spec.data.iter().map(|(key, text)| ("spec.data", key.as_str(), text.as_bytes()));
    text.chain(spec.binary_data.iter().map(|(key, bytes)| ("spec.binaryData", key.as_str(), &*bytes.0)))
}

fn source(source: &Source, field: &str, paths: &mut Paths, found: &mut Findings) {
    let (place, take) = match source.origin() {
        Some(Origin::ConfigMap(by)) => {
            found.require(format!("{field}.configMapRef.name"), names::object(&by.name));
            (".configMapRef", &by.take)
        }
        Some(Origin::Secret(by)) => {
            found.require(format!("{field}.secretRef.name"), names::object(&by.name));
            (".secretRef", &by.take)
        }
        Some(Origin::Selector(by)) => {
            selector::check(&by.selector(), &format!("{field}.configMapSelector"), found);
            (".configMapSelector", &by.take)
        }
        None => return found.error(field, ONE_ORIGIN),
    };
    for (place, items) in [(place, &take.items), ("", &source.items)] {
        for (index, item) in items.iter().enumerate() {
            let field = format!("{field}{place}.items[{index}]");
            found.require(format!("{field}.key"), names::key(&item.key));
            found.require(format!("{field}.path"), names::file_path(&item.path));
            paths.add(&item.path, format!("{field}.path"), found);
        }
    }
}

fn validation(spec: &ConfigMapSetSpec, read_files: bool, found: &mut Findings) {
    // The list's own bound is reported elsewhere. Past it, the work would have no limit.
    for (index, rule) in spec.validation.iter().enumerate().take(100) {
        let field = format!("spec.validation[{index}]");
        let is_about_size = rule.format == Format::Any;
        if is_about_size && (rule.schema.is_some() || rule.max_size_change_percent.is_none()) {
            found.error(
                format!("{field}.format"),
                "is missing: write json, yaml or toml, or give maxSizeChangePercent alone",
            );
        }
        match (rule.file.is_empty(), is_about_size) {
            (true, true) => {}
            (true, false) => {
                found.error(format!("{field}.file"), "is missing: name the file that has this format")
            }
            (false, _) => found.require(format!("{field}.file"), reference(spec, &rule.file, false)),
        }
        if let Some(Err(cause)) = rule.schema.as_ref().map(syntax::validate_schema) {
            found.error(format!("{field}.schema"), cause);
        } else if let Some((map, key, content)) =
            inline(spec).find(|(_, key, _)| read_files && *key == rule.file)
        {
            found.require(entry(map, key), syntax::validate(rule, content, false));
        }
    }
}

/// The paths that the spec names, each with the field that does.
#[derive(Default)]
struct Paths(BTreeMap<String, String>);

impl Paths {
    fn add(&mut self, path: &str, field: String, found: &mut Findings) {
        match self.0.get(path) {
            Some(first) => found.error(field, format!("{} is also given by {first}: keep one", quoted(path))),
            None => drop(self.0.insert(path.into(), field)),
        }
    }

    fn check_nesting(&self, found: &mut Findings) {
        for (path, field) in self.0.iter().filter(|(path, _)| names::file_path(path).is_ok()) {
            let mut directories = path.match_indices('/').map(|(end, _)| &path[..end]);
            if let Some((file, other)) = directories.find_map(|directory| self.0.get_key_value(directory)) {
                found.error(
                    field,
                    format!("{} is a directory here, but a file in {other}: rename one", quoted(file)),
                );
            }
        }
    }
}
