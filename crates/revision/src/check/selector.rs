//! Label selectors: their syntax, and how the pods of two relate. A selector is a conjunction, so it
//! comes down to the set of values, absence included, that it allows for each key.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::{Findings, entry, names, quoted};

/// Checks the selector of a set's pods.
pub fn check_pods(selector: &LabelSelector, found: &mut Findings) {
    check(selector, "spec.selector", found);
    let is_ours = |key: &&&str| {
        **key == sluice_api::names::INJECTED || key.starts_with(sluice_api::names::REVISION_PREFIX)
    };
    if let Some(key) = Constraints::of(selector).0.keys().find(is_ours) {
        found.error(
            "spec.selector",
            format!("Sluice sets {} after selecting a pod: use your own labels", quoted(key)),
        );
    }
}

pub fn check(selector: &LabelSelector, field: &str, found: &mut Findings) {
    let before = found.errors.len();
    for (key, value) in selector.match_labels.iter().flatten() {
        let field = entry(&format!("{field}.matchLabels"), key);
        found.require(&field, names::label_key(key));
        found.require(field, names::label_value(value));
    }
    for (index, term) in selector.match_expressions.iter().flatten().enumerate() {
        let field = format!("{field}.matchExpressions[{index}]");
        let values = term.values.as_deref().unwrap_or_default();
        found.require(format!("{field}.key"), names::label_key(&term.key));
        match (term.operator.as_str(), values.is_empty()) {
            ("In" | "NotIn", false) | ("Exists" | "DoesNotExist", true) => {}
            ("In" | "NotIn", true) => {
                found.error(format!("{field}.values"), "In and NotIn need at least one value")
            }
            ("Exists" | "DoesNotExist", false) => {
                found.error(format!("{field}.values"), "Exists and DoesNotExist take no values: remove them");
            }
            (other, _) => found.error(
                format!("{field}.operator"),
                format!("must be one of In, NotIn, Exists, DoesNotExist, not {}", quoted(other)),
            ),
        }
        for (index, value) in values.iter().enumerate() {
            found.require(format!("{field}.values[{index}]"), names::label_value(value));
        }
    }
    if found.errors.len() > before {
        return;
    }
    let constraints = Constraints::of(selector);
    if constraints.0.is_empty() {
        found.error(field, "cannot be empty: give matchLabels or matchExpressions");
    } else if let Some((key, _)) = constraints.0.iter().find(|(_, allowed)| allowed.is_empty()) {
        found.error(
            field,
            format!("matches nothing, as its requirements on {key} contradict each other: remove one"),
        );
    }
}

/// Whether two selectors are evidently meant for some of the same pods: a pod can match both, and either
/// one takes in all of the other's pods or both ask for the same label. `app=a` and `tier=b` can meet
/// too, but only a pod can show that they do.
pub fn share_pods(a: &LabelSelector, b: &LabelSelector) -> bool {
    let (a, b) = (Constraints::of(a), Constraints::of(b));
    let can_meet = a.0.keys().chain(b.0.keys()).all(|key| !a.get(key).and(&b.get(key)).is_empty());
    let same_label = a.0.iter().any(|(key, allowed)| !allowed.has(None) && !b.get(key).has(None));
    can_meet && (same_label || a.implies(&b) || b.implies(&a))
}

struct Constraints<'a>(BTreeMap<&'a str, Allowed<'a>>);

impl<'a> Constraints<'a> {
    fn of(selector: &'a LabelSelector) -> Self {
        let labels = selector.match_labels.iter().flatten();
        let labels = labels.map(|(key, value)| (key, Allowed::Only([Some(value.as_str())].into())));
        let terms = selector.match_expressions.iter().flatten().map(|term| {
            let values = term.values.iter().flatten().map(|value| Some(value.as_str())).collect();
            let allowed = match term.operator.as_str() {
                "In" => Allowed::Only(values),
                "NotIn" => Allowed::Except(values),
                "Exists" => Allowed::Except([None].into()),
                "DoesNotExist" => Allowed::Only([None].into()),
                _ => Allowed::Only(BTreeSet::new()),
            };
            (&term.key, allowed)
        });
        let mut all = Self(BTreeMap::new());
        for (key, allowed) in labels.chain(terms) {
            let both = all.get(key).and(&allowed);
            all.0.insert(key, both);
        }
        all
    }

    fn get(&self, key: &str) -> Allowed<'a> {
        self.0.get(key).cloned().unwrap_or(Allowed::Except(BTreeSet::new()))
    }

    fn implies(&self, other: &Self) -> bool {
        other.0.iter().all(|(key, allowed)| self.get(key).and(allowed) == self.get(key))
    }
}

/// The values that a label may have. `None` is its absence.
#[derive(Clone, PartialEq)]
enum Allowed<'a> {
    Only(BTreeSet<Option<&'a str>>),
    Except(BTreeSet<Option<&'a str>>),
}

impl Allowed<'_> {
    fn has(&self, value: Option<&str>) -> bool {
        match self {
            Self::Only(values) => values.contains(&value),
            Self::Except(values) => !values.contains(&value),
        }
    }

    fn and(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Except(a), Self::Except(b)) => Self::Except(a | b),
            (Self::Only(values), rest) | (rest, Self::Only(values)) => {
                Self::Only(values.iter().copied().filter(|value| rest.has(*value)).collect())
            }
        }
    }

    fn is_empty(&self) -> bool {
        matches!(self, Self::Only(values) if values.is_empty())
    }
}
