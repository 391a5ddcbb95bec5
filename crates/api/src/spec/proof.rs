//! How a program's own tools judge new files before the swap, and what proves after it that they are in use.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Header, Http, Scheme, default};
use crate::Labels;

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    /// The command as a list of words, which must exit with 0. It sees the new files at the application's paths.
    #[schemars(length(min = 1, max = 64))]
    pub exec: Vec<String>,
    /// Text for its standard input.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 4096))]
    pub input: String,
    /// Text that it must print. With this its exit code does not count.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 1024))]
    pub output_contains: String,
    /// How long it may take.
    #[serde(default = "default::<30>")]
    #[schemars(range(min = 1, max = 600))]
    pub timeout_seconds: u32,
}

/// Everything that is given must hold.
#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Verify {
    /// A request, which must be answered with 2xx.
    #[serde(default, skip_serializing_if = "Http::is_absent")]
    pub http_get: Http,
    /// A command as a list of words, which must exit with 0.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub exec: Vec<String>,
    /// A metric in Prometheus's text format.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metric: Option<Metric>,
    /// `NewWorkers`: the signalled process starts new children. `FileRead`: something reads one of the new files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observe: Option<Observation>,
    /// Text that the answer, and the command's output, must contain. `{{customVersion}}` and `{{revision}}` are filled in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body_contains: Option<String>,
    /// How long the application may give wrong answers before the pod refuses the revision.
    #[serde(default = "default::<10>")]
    #[schemars(range(min = 1, max = 600))]
    pub timeout_seconds: u32,
}

impl Verify {
    /// `httpGet`, if it is given.
    pub fn request(&self) -> Option<&Http> {
        Some(&self.http_get).filter(|request| !request.is_absent())
    }

    /// Whether only `customVersion` tells its text for one revision from that for another.
    pub fn goes_by_version(&self) -> bool {
        let text = self.body_contains.as_deref().unwrap_or_default();
        text.contains("{{customVersion}}") && !text.contains("{{revision}}")
    }
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Metric {
    /// The metric's name.
    pub name: String,
    /// Only the series with these labels. Of several series, the sum counts.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    /// What it must do, against its value before the swap. `NotRise` is watched for all of `timeoutSeconds`.
    /// `Change` also counts a change of labels.
    pub must: Expectation,
    /// A port's number, or the name that a container gives it.
    pub port: IntOrString,
    /// The path, with a query if need be.
    #[serde(default = "metrics")]
    pub path: String,
    /// With `HTTPS` the certificate is not checked.
    #[serde(default)]
    pub scheme: Scheme,
    /// Headers to send.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub http_headers: Vec<Header>,
}

impl Metric {
    pub fn request(&self) -> Http {
        let Self { port, path, scheme, http_headers, .. } = self.clone();
        Http { port, path, scheme, http_headers, ..Http::default() }
    }
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expectation {
    Rise,
    NotRise,
    Change,
    BeOne,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Observation {
    NewWorkers,
    FileRead,
}

fn metrics() -> String {
    "/metrics".into()
}
