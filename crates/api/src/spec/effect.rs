//! What makes an application use new files, and how that is confirmed.

use std::fmt;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};

use super::default;

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct EffectPolicy {
    /// `ReStart` restarts the listed containers in place. `HotUpdate` only swaps the files. `PostHook`
    /// then calls the pod, and `Signal` signals a process. `Replace` adds nothing to a pod, and replaces it.
    /// `RollingUpdate` has the workload replace its pods.
    #[serde(default, rename = "type")]
    pub kind: Effect,
    /// The calls that `PostHook` makes: every `httpGet`, then every `httpPost`, then every `tcpSocket`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub post_hook: Option<PostHook>,
    /// What `Signal` sends, and to whom.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal: Option<Signal>,
    /// How `ReStart` restarts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restart: Option<Restart>,
    /// A check that the application really uses the new files. Not for `Replace` or `RollingUpdate`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verify: Option<Verify>,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Effect {
    #[default]
    ReStart,
    HotUpdate,
    PostHook,
    Signal,
    RollingUpdate,
    Replace,
}

/// Who puts a revision's files into a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// The agent, at any time in the pod's life.
    Agent,
    /// The kubelet, once, so that the pod keeps its first revision.
    Kubelet,
}

/// What makes the application use them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    /// It watches its files.
    None,
    Calls,
    Signal,
    /// Its containers are restarted in place, or its pod is evicted.
    Restart,
    /// Sluice has a new pod take its place.
    Replacement,
    /// Its workload replaces the pods.
    WorkloadRollout,
}

impl Effect {
    /// The one table of what each effect is made of.
    fn axes(self) -> (Delivery, Activation) {
        match self {
            Self::HotUpdate => (Delivery::Agent, Activation::None),
            Self::PostHook => (Delivery::Agent, Activation::Calls),
            Self::Signal => (Delivery::Agent, Activation::Signal),
            Self::ReStart => (Delivery::Agent, Activation::Restart),
            Self::Replace => (Delivery::Kubelet, Activation::Replacement),
            Self::RollingUpdate => (Delivery::Kubelet, Activation::WorkloadRollout),
        }
    }

    pub fn delivery(self) -> Delivery {
        self.axes().0
    }

    pub fn activation(self) -> Activation {
        self.axes().1
    }
}

impl Activation {
    /// Whether the application starts anew, which takes its pod out of service.
    pub fn restarts(self) -> bool {
        match self {
            Self::None | Self::Calls | Self::Signal => false,
            Self::Restart | Self::Replacement | Self::WorkloadRollout => true,
        }
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct PostHook {
    /// GET requests, as a list or one object, each with the fields of `verify.httpGet`. A 2xx answer accepts.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "one_or_many")]
    #[schemars(schema_with = "list_or_object")]
    pub http_get: Vec<Http>,
    /// POST requests with an empty body, written like `httpGet`.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "one_or_many")]
    #[schemars(schema_with = "list_or_object")]
    pub http_post: Vec<Http>,
    /// Connections to open, as a list or one object, each with a `port`.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "one_or_many")]
    #[schemars(schema_with = "list_or_object")]
    pub tcp_socket: Vec<Tcp>,
    /// How long one call may take.
    #[serde(default = "default::<10>")]
    #[schemars(range(min = 1, max = 600))]
    pub timeout_seconds: u32,
}

/// A request to the pod itself. Redirects are not followed.
#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Http {
    /// A port's number, or the name that a container gives it.
    pub port: IntOrString,
    /// The path, with a query if need be.
    #[serde(default = "root")]
    pub path: String,
    /// With `HTTPS` the certificate is not checked, as in the kubelet's probes.
    #[serde(default)]
    pub scheme: Scheme,
    /// Only `localhost` or a loopback address: a request never leaves its pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// Headers to send.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub http_headers: Vec<Header>,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[serde(rename_all = "UPPERCASE")]
pub enum Scheme {
    #[default]
    Http,
    Https,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Header {
    /// The header's name.
    pub name: String,
    /// The header's value.
    pub value: String,
}

/// A connection to the pod itself.
#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Tcp {
    pub port: IntOrString,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Signal {
    /// The signal to send.
    #[serde(default)]
    pub name: SignalName,
    /// The program's name. Of several processes with that name, the topmost gets the signal.
    pub process: String,
    /// The user that the process runs as, which the agent must share. By default it is taken from the
    /// security context of the first listed container, or of the pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 2147483647))]
    pub run_as_user: Option<u32>,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SignalName {
    #[default]
    #[serde(rename = "SIGHUP")]
    Hup,
    #[serde(rename = "SIGUSR1")]
    Usr1,
    #[serde(rename = "SIGUSR2")]
    Usr2,
    #[serde(rename = "SIGWINCH")]
    Winch,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct Restart {
    /// `InPlace` keeps the pod, and evicts only where that cannot work. `Evict` always replaces the pod.
    pub method: RestartMethod,
    /// How long a pod is out of its Services before its containers stop.
    #[schemars(range(max = 3600))]
    pub drain_seconds: u32,
}

impl Default for Restart {
    fn default() -> Self {
        Self { method: RestartMethod::InPlace, drain_seconds: 5 }
    }
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum RestartMethod {
    InPlace,
    Evict,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Verify {
    /// The request, which must be answered with 2xx.
    pub http_get: Http,
    /// Text that the answer must contain. `{{customVersion}}` and `{{revision}}` are filled in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body_contains: Option<String>,
    /// How long the application may give wrong answers before the pod refuses the revision.
    #[serde(default = "default::<10>")]
    #[schemars(range(min = 1, max = 600))]
    pub timeout_seconds: u32,
}

fn root() -> String {
    "/".into()
}

/// A structural schema cannot say "a list or an object", so the webhook checks what is inside.
fn list_or_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-preserve-unknown-fields": true})
}

fn one_or_many<'de, D: Deserializer<'de>, T: DeserializeOwned>(input: D) -> Result<Vec<T>, D::Error> {
    use serde_json::{Value, from_value};
    match Value::deserialize(input)? {
        Value::Null => Ok(Vec::new()),
        list @ Value::Array(_) => from_value(list),
        one => from_value(one).map(|one| vec![one]),
    }
    .map_err(D::Error::custom)
}
