//! What makes an application use new files, and how that is confirmed.

use std::borrow::Cow;
use std::fmt;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};

use super::{Check, Verify, default};
use crate::profile::Profile;

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct EffectPolicy {
    /// `ReStart` restarts the listed containers in place. `HotUpdate` only swaps the files. `PostHook`
    /// then calls the pod, and `Signal` signals a process. `Replace` adds nothing to a pod, and replaces it.
    /// `RollingUpdate` has the workload replace its pods. By default it is the profile's, or else `ReStart`.
    #[serde(default, rename = "type")]
    #[schemars(transform = without_default)]
    pub kind: Effect,
    /// A tested check, reload and proof for one program, such as `nginx`. The other fields override it.
    /// `kubectl sluice profiles` lists them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
    /// The program's main file, where a profile cannot find it. Commands have it as `{{config}}`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub config_file: Option<String>,
    /// The containers for which commands are run, each with its image, user, variables and mounts. By default those
    /// that the profile finds, or else the first listed one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub run_in: Vec<String>,
    /// A command that judges the new files before the application can see them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<Check>,
    /// What `PostHook` does: every `httpGet`, then every `httpPost`, then every `tcpSocket`, then `exec`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub post_hook: Option<PostHook>,
    /// What `Signal` sends, and to whom.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal: Option<Signal>,
    /// How `ReStart` restarts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restart: Option<Restart>,
    /// Proof that the application really uses the new files. Not for `Replace` or `RollingUpdate`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verify: Option<Verify>,
}

impl EffectPolicy {
    /// The settings of a profile that is named and nothing else.
    pub fn of(profile: &Profile) -> Self {
        Self { kind: profile.effect_policy.kind, profile: Some(profile.name.into()), ..Self::default() }
    }

    /// Its profile, if this release has one of that name.
    pub fn known_profile(&self) -> Option<&'static Profile> {
        Profile::named(self.profile.as_deref()?)
    }

    /// With what it leaves to its profile filled in. A profile's reload and proof belong to its own effect.
    pub fn completed(&self) -> Cow<'_, Self> {
        let Some(theirs) = self.known_profile().map(|profile| &profile.effect_policy) else {
            return Cow::Borrowed(self);
        };
        let mut own = self.clone();
        own.check = own.check.or_else(|| theirs.check.clone());
        if own.kind == theirs.kind {
            own.post_hook = own.post_hook.or_else(|| theirs.post_hook.clone());
            own.verify = own.verify.or_else(|| theirs.verify.clone());
            own.signal = own.signal.or_else(|| theirs.signal.clone());
        }
        if let Some((own, theirs)) = own.signal.as_mut().zip(theirs.signal.as_ref())
            && own.process.is_empty()
        {
            (own.name, own.process) = (theirs.name, theirs.process.clone());
        }
        Cow::Owned(own)
    }

    /// The field that has it run commands in its pods, if any does.
    pub fn commanding_field(&self) -> Option<&'static str> {
        let fields = [
            ("check.exec", self.check.is_some()),
            ("postHook.exec", self.post_hook.as_ref().is_some_and(|hook| !hook.exec.is_empty())),
            ("verify.exec", self.verify.as_ref().is_some_and(|verify| !verify.exec.is_empty())),
            ("profile", self.profile.is_some()),
        ];
        fields.into_iter().find(|(_, is_given)| *is_given).map(|(field, _)| field)
    }

    pub fn runs_commands(&self) -> bool {
        self.kind.delivery() == Delivery::Agent && self.commanding_field().is_some()
    }

    /// Its profile, or else its type.
    pub fn name(&self) -> String {
        self.known_profile().map_or_else(|| self.kind.to_string(), |profile| profile.name.into())
    }

    /// What to say of a workload or pod that gets `Replace` in place of this, and `why`.
    pub fn fallback(&self, why: &str) -> String {
        format!("its effect is Replace and not {}, as {why}", self.name())
    }

    /// The headers of all its requests.
    pub fn headers(&self) -> impl Iterator<Item = &Header> {
        let hooks = self.post_hook.iter().flat_map(|hook| hook.http_get.iter().chain(&hook.http_post));
        let requests = hooks.chain(self.verify.iter().map(|verify| &verify.http_get));
        let metrics = self.verify.iter().flat_map(|verify| &verify.metric);
        requests.flat_map(|it| &it.http_headers).chain(metrics.flat_map(|it| &it.http_headers))
    }

    /// Reads a spec's `effectPolicy`, whose `type` may be left to its profile.
    pub(super) fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Written {
            r#type: Option<Effect>,
            #[serde(flatten)]
            rest: EffectPolicy,
        }
        let Written { r#type, rest } = Written::deserialize(input)?;
        let kind = r#type.or_else(|| Some(rest.known_profile()?.effect_policy.kind));
        Ok(Self { kind: kind.unwrap_or_default(), ..rest })
    }
}

/// The API server would write it into a set that leaves it to a profile.
fn without_default(schema: &mut Schema) {
    schema.remove("default");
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
    /// POST requests, written like `httpGet`. Each may have a `body`, in which `{{customVersion}}` and `{{revision}}` are filled in.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "one_or_many")]
    #[schemars(schema_with = "list_or_object")]
    pub http_post: Vec<Http>,
    /// Connections to open, as a list or one object, each with a `port`.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "one_or_many")]
    #[schemars(schema_with = "list_or_object")]
    pub tcp_socket: Vec<Tcp>,
    /// A command as a list of words, which must exit with 0.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub exec: Vec<String>,
    /// How long one call or the command may take.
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
    /// Only in `postHook.httpPost`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(skip)]
    pub body: String,
}

/// No request: its port is 0.
impl Default for Http {
    fn default() -> Self {
        Self {
            port: IntOrString::Int(0),
            path: root(),
            scheme: Scheme::Http,
            host: None,
            http_headers: Vec::new(),
            body: String::new(),
        }
    }
}

impl Http {
    pub fn is_absent(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[serde(rename_all = "UPPERCASE")]
pub enum Scheme {
    #[default]
    Http,
    Https,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    /// The header's name.
    pub name: String,
    /// The header's value. With `valueFrom` it is what comes before the Secret's, such as `Bearer`.
    #[serde(default)]
    pub value: String,
    /// Takes the value from a Secret. Not in a `busyProbe`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_from: Option<ValueFrom>,
}

impl Header {
    pub fn secret(&self) -> Option<&SecretKeyRef> {
        Some(&self.value_from.as_ref()?.secret_key_ref)
    }
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct ValueFrom {
    /// A key of a Secret in the set's namespace.
    pub secret_key_ref: SecretKeyRef,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq, Eq, Hash)]
pub struct SecretKeyRef {
    /// The Secret's name.
    pub name: String,
    /// The key.
    pub key: String,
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
    /// The program's name. In each listed container, the topmost process of that name gets the signal. Without
    /// it, the process and the signal are the profile's.
    #[serde(default, skip_serializing_if = "String::is_empty")]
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
