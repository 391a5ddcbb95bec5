//! The sources for which Stakater's Reloader would restart a workload.
//!
//! A source that ignores Reloader, or that the workload excludes, never counts. Any other does if a pattern names
//! it, used or not; or if it is used and either `auto` is on, or `search` is on and the source says `match`. The
//! pod template's annotations are read only for a kind of source about which the workload's say nothing.

use regex::{Regex, RegexBuilder};
use sluice_api::revision::{SourceKind, SourceRef};
use sluice_api::{Labels, limits};

use crate::{Marks, quoted};

const AUTO: &str = "reloader.stakater.com/auto";
const SEARCH: &str = "reloader.stakater.com/search";
pub const MATCH: &str = "reloader.stakater.com/match";
pub const IGNORE: &str = "reloader.stakater.com/ignore";
const PATTERN_BYTES: usize = 1024;
const COMPILED_BYTES: usize = 256 << 10;

#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    config_maps: KindRules,
    secrets: KindRules,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct KindRules {
    auto: bool,
    search: bool,
    patterns: Vec<String>,
    excluded: Vec<String>,
}

/// The rules with their patterns compiled.
pub struct Matcher<'a> {
    rules: &'a Rules,
    patterns: Vec<(SourceKind, Regex)>,
    pub faults: Vec<String>,
}

impl Rules {
    /// `None` if the annotations say nothing to Reloader.
    pub fn read(workload: &Labels, template: &Labels) -> Option<Self> {
        let [config_maps, secrets] =
            ["configmap", "secret"].map(|kind| KindRules::read(kind, workload, template));
        (config_maps.is_some() || secrets.is_some()).then(|| Self {
            config_maps: config_maps.unwrap_or_default(),
            secrets: secrets.unwrap_or_default(),
        })
    }

    pub fn asks_for_any(&self) -> bool {
        [&self.config_maps, &self.secrets].iter().any(|it| it.auto || it.search || !it.patterns.is_empty())
    }

    fn of(&self, kind: SourceKind) -> &KindRules {
        if kind == SourceKind::Secret { &self.secrets } else { &self.config_maps }
    }

    pub fn matcher(&self) -> Matcher<'_> {
        let mut matcher = Matcher { rules: self, patterns: Vec::new(), faults: Vec::new() };
        for kind in [SourceKind::ConfigMap, SourceKind::Secret] {
            let patterns = &self.of(kind).patterns;
            if patterns.len() > limits::SOURCES {
                matcher.faults.push(format!(
                    "Reloader's list of {kind:?}s is read up to {} entries: use fewer, wider patterns",
                    limits::SOURCES
                ));
            }
            for pattern in patterns.iter().take(limits::SOURCES) {
                let compile =
                    || RegexBuilder::new(&format!("^{pattern}$")).size_limit(COMPILED_BYTES).build().ok();
                match (pattern.len() <= PATTERN_BYTES).then(compile).flatten() {
                    Some(compiled) => matcher.patterns.push((kind, compiled)),
                    None => matcher.faults.push(format!(
                        "in Reloader's list of {kind:?}s, {} is no regular expression, or too large a one: correct it",
                        quoted(pattern)
                    )),
                }
            }
        }
        matcher
    }
}

impl KindRules {
    fn read(kind: &str, workload: &Labels, template: &Labels) -> Option<Self> {
        let [named, typed] = ["reload", "auto"].map(|name| format!("{kind}.reloader.stakater.com/{name}"));
        let speaks = |all: &&Labels| [&named, &typed, AUTO, SEARCH].iter().any(|key| all.contains_key(*key));
        let all = [workload, template].into_iter().find(speaks)?;
        // As Go's `strconv.ParseBool` reads it.
        let is_on = |key: &str| {
            all.get(key).is_some_and(|it| ["1", "t", "T", "true", "True", "TRUE"].contains(&it.as_str()))
        };
        let list = |value: Option<&String>| {
            let entries = value.into_iter().flat_map(|value| value.split(',')).map(str::trim);
            entries.filter(|entry| !entry.is_empty()).map(Into::into).collect()
        };
        Some(Self {
            auto: is_on(AUTO) || is_on(&typed),
            search: all.get(SEARCH).is_some_and(|value| value == "true"),
            patterns: list(all.get(&named)),
            excluded: list(workload.get(&format!("{kind}s.exclude.reloader.stakater.com/reload"))),
        })
    }
}

impl Matcher<'_> {
    pub fn has_patterns(&self) -> bool {
        !self.patterns.is_empty()
    }

    pub fn watches(&self, source: &SourceRef, marks: Marks, is_used: bool) -> bool {
        let rules = self.rules.of(source.kind);
        let is_named =
            || self.patterns.iter().any(|(kind, it)| *kind == source.kind && it.is_match(&source.name));
        !marks.reloader_ignores
            && !rules.excluded.contains(&source.name)
            && (is_used && (rules.auto || (rules.search && marks.reloader_matches)) || is_named())
    }
}
