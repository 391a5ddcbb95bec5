//! `lint`: the checks of the API server, the webhook and the reconciler, on files alone. The files stand in
//! for the cluster: sets among them can conflict, and sources among them are validated.

mod sources;

use std::sync::Arc;

use anyhow::Result;

use serde::Serialize;
use sluice_api::ConfigMapSet;
use sluice_api::words::counted;
use sluice_revision::check::{self, Problem};
use sources::Source;

use crate::args;
use crate::input::{Input, Object};
use crate::screen::{self, BAD, BUSY, FAINT, paint, text};

const API_VERSION: &str = "sluice.dev/v1alpha1";
const HELM_RECIPE: &str = "an edit of its sources leaves the set unchanged, so helm upgrade --wait judges each release by the \
    one before: set this to their checksum, as in {{ include (print $.Template.BasePath \"/configmap.yaml\") . | sha256sum | quote }}";

#[derive(Serialize, Default)]
struct Outcome {
    sets: usize,
    policies: usize,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Finding {
    severity: Severity,
    file: String,
    line: usize,
    set: String,
    field: String,
    message: String,
}

#[derive(Serialize, Clone, Copy, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Severity {
    Error,
    Warning,
    Note,
}

pub fn run(args: &args::Lint, namespace: Option<&str>) -> Result<bool> {
    let input = Input::of(&args.files, args.recursive)?;
    let outcome = lint(&input, namespace.unwrap_or("default"));
    screen::show(args.output.format, &outcome, Outcome::words)?;
    Ok(outcome.count(Severity::Error) == 0)
}

fn lint(input: &Input, default_namespace: &str) -> Outcome {
    let mut outcome = Outcome::default();
    let errors = input.malformed.iter().map(|invalid| (Severity::Error, invalid));
    for (severity, invalid) in errors.chain(input.warnings.iter().map(|invalid| (Severity::Warning, invalid)))
    {
        let at = invalid.position.unwrap_or(sluice_revision::syntax::Position { line: 1, column: 1 });
        let (file, message) = (invalid.file.clone(), format!("column {}: {}", at.column, invalid.cause));
        let (set, field) = Default::default();
        outcome.findings.push(Finding { severity, file, line: at.line, set, field, message });
    }
    let namespace = |object: &Object| {
        object.value["metadata"]["namespace"]
            .as_str()
            .filter(|name| !name.is_empty())
            .unwrap_or(default_namespace)
            .to_owned()
    };
    let sources: Vec<_> = input.objects.iter().filter_map(Source::read).collect();
    let mut earlier = Vec::<Arc<ConfigMapSet>>::new();
    for object in &input.objects {
        let Some(mut set) = outcome.decode(object) else { continue };
        set.metadata.namespace = Some(namespace(object));
        let set = Arc::new(set);
        let found = check::admit(set.clone());
        if let Ok(checked) = &found.checked {
            let near: Vec<_> =
                sources.iter().filter(|source| namespace(source.object()) == namespace(object)).collect();
            let (stall, absent) = sources::check(checked, &object.file, &near);
            outcome.add(Severity::Error, object, stall.map(|message| Problem::new("", message)));
            if object.is_from_helm
                && set.spec.custom_version.is_empty()
                && absent.len() < set.spec.data_from.len()
            {
                outcome.add(Severity::Warning, object, [Problem::new("spec.customVersion", HELM_RECIPE)]);
            }
            let unchecked = |index| {
                Problem::new(
                    format!("spec.dataFrom[{index}]"),
                    "not readable among these files, so its content is not checked",
                )
            };
            outcome.add(Severity::Note, object, absent.into_iter().map(unchecked));
        }
        outcome.add(
            Severity::Error,
            object,
            found
                .checked
                .err()
                .into_iter()
                .flatten()
                .chain(check::conflicts(&set, earlier.iter().map(Arc::as_ref))),
        );
        outcome.add(Severity::Warning, object, found.warnings);
        earlier.push(set);
    }
    outcome
}

impl Outcome {
    /// The set that the object is, if it is one and can be read.
    fn decode(&mut self, object: &Object) -> Option<ConfigMapSet> {
        let [version, kind] =
            ["apiVersion", "kind"].map(|field| object.value[field].as_str().unwrap_or_default());
        let (severity, field, fix) = match (version, kind) {
            (API_VERSION, "ConfigMapSet") => {
                self.sets += 1;
                self.add(Severity::Error, object, check::unknown_fields(&object.value));
                return check::decode(&object.value)
                    .map_err(|problems| self.add(Severity::Error, object, problems))
                    .ok();
            }
            (API_VERSION, "ConfigMapSetPodStatus") => return None,
            (API_VERSION, "RolloutPolicy") => {
                self.policies += 1;
                let found = check::policy::written(&object.value, jiff::Timestamp::now());
                self.add(Severity::Error, object, found.errors);
                self.add(Severity::Warning, object, found.warnings);
                return None;
            }
            (API_VERSION, _) => (Severity::Error, "kind", "must be ConfigMapSet or RolloutPolicy".into()),
            (_, "ConfigMapSet") if version.contains("kruise.io/") => (
                Severity::Warning,
                "apiVersion",
                format!("this is OpenKruise's, and is not checked: Sluice's is {API_VERSION}"),
            ),
            (_, "ConfigMapSet") => (Severity::Error, "apiVersion", format!("must be {API_VERSION}")),
            (_, "RolloutPolicy") if version.contains("sluice") => {
                (Severity::Error, "apiVersion", format!("must be {API_VERSION}"))
            }
            _ => return None,
        };
        self.add(severity, object, [Problem::new(field, fix)]);
        None
    }

    fn add(&mut self, severity: Severity, object: &Object, problems: impl IntoIterator<Item = Problem>) {
        let set = object.value["metadata"]["name"].as_str().unwrap_or_default();
        self.findings.extend(problems.into_iter().map(|Problem { field, message }| Finding {
            severity,
            file: object.file.clone(),
            line: object.line,
            set: set.into(),
            field,
            message,
        }));
    }

    fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    fn words(&self) -> String {
        let line = |Finding { severity, file, line, set, field, message }: &Finding| {
            let severity = match severity {
                Severity::Error => paint(&BAD, "error"),
                Severity::Warning => paint(&BUSY, "warning"),
                Severity::Note => paint(&FAINT, "note"),
            };
            let parts: Vec<_> = [set, field, message]
                .into_iter()
                .filter(|part| !part.is_empty())
                .map(|part| text(part))
                .collect();
            format!("{}:{line}: {severity}: {}\n", text(file), parts.join(": "))
        };
        let (errors, warnings) = (
            counted(self.count(Severity::Error), "error"),
            counted(self.count(Severity::Warning), "warning"),
        );
        let policies = match self.policies {
            0 => String::new(),
            1 => " and 1 policy".into(),
            many => format!(" and {many} policies"),
        };
        self.findings.iter().map(line).collect::<String>()
            + &format!("{}{policies} checked: {errors}, {warnings}\n", counted(self.sets, "set"))
    }
}
