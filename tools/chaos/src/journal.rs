//! A line for each write that changes what a pod or set looks like, to read a violation's history from.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::Write as _;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use sluice_api::condition::Kind;
use sluice_api::pod::Injection;
use sluice_api::{ConfigMapSet, names};
use sluice_tests::{Node, PodExt};

use crate::history::Write;
use crate::marks;

pub struct Journal {
    file: File,
    /// The last line about each object.
    last: HashMap<String, String>,
}

impl Journal {
    pub fn new(file: File) -> Self {
        Self { file, last: HashMap::new() }
    }

    pub fn note(&mut self, now: Duration, line: impl Display) {
        writeln!(self.file, "{:6.1}s  {line}", now.as_secs_f64()).expect("the journal can be written");
    }

    pub fn record(&mut self, now: Duration, write: &Write) {
        let (subject, line) = match write {
            Write::Pod(pod) => (format!("pod {}", pod.name()), describe_pod(pod)),
            Write::PodGone(name) => (format!("pod {name}"), "gone".into()),
            Write::Set(set) => (format!("set {}", set.name_any()), describe_set(set)),
            Write::Report(object) => {
                let Some(report) = &object.status else { return };
                let subject = format!("report {} of {}", report.pod_name, object.spec.set_name);
                (subject, format!("{:?} {} {}", report.phase, report.assignment, report.reason))
            }
            Write::Files { meta, stamp } => {
                (format!("files {}", meta.name.clone().unwrap_or_default()), stamp.clone())
            }
            Write::FilesGone(name) => (format!("files {name}"), "gone".into()),
            Write::Node { name, upset } => (format!("node {name}"), format!("{upset:?}")),
            Write::Renewal => return,
        };
        if self.last.get(&subject) != Some(&line) {
            self.note(now, format_args!("{subject}: {line}"));
            self.last.insert(subject, line);
        }
    }
}

fn describe_pod(pod: &Pod) -> String {
    let mut words = Vec::from_iter(Node::of(pod).map(|node| node.0));
    for set in Injection::read(&pod.metadata).into_iter().flat_map(|injection| injection.sets) {
        let assigned = pod.revision(&set.name).filter(|id| *id != set.start);
        words.push(assigned.map_or(set.start.to_string(), |id| format!("{} to {id}", set.start)));
    }
    let states = [
        (pod.is_ready(), "Ready"),
        (pod.labels().contains_key(names::DETACHED), "detached"),
        (marks::is_doomed(&pod.metadata), "doomed"),
        (pod.is_terminating(), "terminating"),
    ];
    words.extend(states.into_iter().filter(|(holds, _)| *holds).map(|(_, word)| word.into()));
    words.push(format!("{} restarts", pod.restarts()));
    words.join(", ")
}

fn describe_set(set: &ConfigMapSet) -> String {
    let conditions =
        set.status.iter().flat_map(|it| [Kind::Ready, Kind::PodsHealthy].map(|kind| it.condition(kind)));
    let said = conditions.flatten().filter(|it| !it.message.is_empty());
    let replacements = set.status.iter().flat_map(|it| &it.replacements);
    let records = replacements
        .map(|it| format!("{} is due {}{}", it.pod, it.revision, if it.claimed { ", claimed" } else { "" }));
    said.map(|it| format!("{}: {}", it.reason, it.message)).chain(records).collect::<Vec<_>>().join(" | ")
}
