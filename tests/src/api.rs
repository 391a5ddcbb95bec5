//! Blocking calls to the API server, as its administrator. Objects travel as JSON, so that a test can
//! send what the types would not allow, and are decoded only on request.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use http::Method;
use http_body_util::BodyExt;
use kube::config::Kubeconfig;
use kube::{Client, Config};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::control_plane;

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";

/// The runtime behind [`block_on`], for tasks that run beside a test.
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap()
});

/// Not the kubeconfig of the environment, which outside the cluster would be the user's own.
static CLIENT: LazyLock<Client> = LazyLock::new(|| connect(crate::cluster_state().join("super-admin.conf")));

/// A client for a kubeconfig file.
pub fn connect(kubeconfig: impl AsRef<Path>) -> Client {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let kubeconfig = Kubeconfig::read_from(kubeconfig).expect("a kubeconfig");
    let connect = async {
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.unwrap();
        // A refused eviction is a 429, which tests want to see.
        config.default_retry = false;
        Client::try_from(config).unwrap()
    };
    // The caller may be inside `block_on`, which cannot nest.
    std::thread::spawn(|| block_on(connect)).join().unwrap()
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}

/// The administrator's client, for use inside [`block_on`].
pub fn client() -> Client {
    control_plane::entered().map_or_else(|| CLIENT.clone(), |(_, client)| client)
}

/// A successful answer.
#[derive(Debug)]
pub struct Reply {
    /// JSON, or a string if the body is not JSON.
    pub body: Value,
    pub warnings: Vec<String>,
}

impl Reply {
    pub fn decode<T: DeserializeOwned>(self) -> T {
        decode(self.body)
    }
}

/// The API server's refusal. Code 0 means that it did not answer.
#[derive(Debug, Clone)]
pub struct Refusal {
    pub code: u16,
    pub message: String,
}

impl Refusal {
    #[track_caller]
    pub fn assert_mentions(&self, phrases: &[&str]) {
        for phrase in phrases {
            assert!(self.message.contains(phrase), "the refusal does not mention {phrase:?}: {self}");
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.message, self.code)
    }
}

impl std::error::Error for Refusal {}

pub type Result<T = Reply> = std::result::Result<T, Refusal>;

pub fn get(path: &str) -> Result {
    send(None, Method::GET, path, JSON, None)
}

pub fn post(path: &str, body: &Value) -> Result {
    send(None, Method::POST, path, JSON, Some(body))
}

pub fn delete(path: &str) -> Result {
    send(None, Method::DELETE, path, JSON, None)
}

/// Sends an array as a JSON Patch, and an object as a merge patch.
pub fn patch(path: &str, patch: &Value) -> Result {
    let content_type = if patch.is_array() { "application/json-patch+json" } else { MERGE_PATCH };
    send(None, Method::PATCH, path, content_type, Some(patch))
}

/// Applies an object on the server, in its own namespace or else in `namespace`, and optionally as
/// another user. An object that has only a `generateName` is created.
pub fn apply(user: Option<&str>, namespace: &str, object: &Value) -> Result {
    let collection = collection(namespace, object)?;
    match object["metadata"]["name"].as_str() {
        Some(name) => {
            let path = format!("{collection}/{name}?fieldManager=test&force=true&fieldValidation=Strict");
            send(user, Method::PATCH, &path, "application/apply-patch+yaml", Some(object))
        }
        None => send(user, Method::POST, &collection, JSON, Some(object)),
    }
}

pub fn send(
    user: Option<&str>,
    method: Method,
    path: &str,
    content_type: &str,
    body: Option<&Value>,
) -> Result {
    let mut request = http::Request::builder().method(method).uri(path).header("content-type", content_type);
    if let Some(user) = user {
        request = request.header("impersonate-user", user);
    }
    let body = body.map(|body| body.to_string().into_bytes()).unwrap_or_default();
    let (client, request) = (client(), request.body(body.into()).expect("a valid request"));
    let exchange = async {
        let (head, body) = client.send(request).await?.into_parts();
        anyhow::Ok((head, body.collect().await?.to_bytes()))
    };
    let (head, bytes) = block_on(async { tokio::time::timeout(Duration::from_secs(60), exchange).await? })
        .map_err(|error| Refusal { code: 0, message: format!("{path}: {error:#}") })?;
    let body =
        serde_json::from_slice(&bytes).unwrap_or_else(|_| Value::from(String::from_utf8_lossy(&bytes)));
    if !head.status.is_success() {
        let message = body["message"].as_str().map_or_else(|| body.to_string(), str::to_owned);
        return Err(Refusal { code: head.status.as_u16(), message });
    }
    let warnings = head.headers.get_all("warning").iter().map(|header| {
        let header = String::from_utf8_lossy(header.as_bytes());
        let quoted = header.trim_start_matches("299 - ");
        serde_json::from_str(quoted).unwrap_or_else(|_| quoted.to_owned())
    });
    Ok(Reply { body, warnings: warnings.collect() })
}

/// The path that objects of this one's kind are created at.
fn collection(namespace: &str, object: &Value) -> Result<String> {
    static RESOURCES: LazyLock<Mutex<HashMap<String, Value>>> = LazyLock::new(Mutex::default);
    let version = object["apiVersion"].as_str().expect("the object has an apiVersion");
    let base = format!("/{}/{version}", if version == "v1" { "api" } else { "apis" });
    let key = format!("{version}/{}", object["kind"]);
    let known = RESOURCES.lock().get(&key).cloned();
    let resource = match known {
        Some(resource) => resource,
        None => decode::<Vec<Value>>(get(&base)?.body["resources"].take())
            .into_iter()
            .find(|resource| {
                resource["kind"] == object["kind"] && !resource["name"].to_string().contains('/')
            })
            .ok_or_else(|| Refusal { code: 404, message: format!("the server has no {key}") })?,
    };
    RESOURCES.lock().insert(key, resource.clone());
    let plural = resource["name"].as_str().unwrap_or_default();
    Ok(if resource["namespaced"] == true {
        format!(
            "{base}/namespaces/{}/{plural}",
            object["metadata"]["namespace"].as_str().unwrap_or(namespace)
        )
    } else {
        format!("{base}/{plural}")
    })
}

/// The objects of a YAML or JSON stream.
#[track_caller]
pub fn documents(yaml: &str) -> Vec<Value> {
    match serde_json::from_str(yaml) {
        Ok(object) => vec![object],
        Err(_) => serde_saphyr::from_multiple::<Value>(yaml)
            .expect("valid YAML")
            .into_iter()
            .filter(Value::is_object)
            .collect(),
    }
}

/// Applies a merge patch to a local value.
pub fn merge(target: &mut Value, patch: Value) {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => {
            for (key, value) in patch {
                if value.is_null() {
                    target.remove(&key);
                } else {
                    merge(target.entry(key).or_insert(Value::Null), value);
                }
            }
        }
        (target, patch) => *target = patch,
    }
}

#[track_caller]
pub(crate) fn decode<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).expect("the object decodes")
}

/// The objects of a list.
pub(crate) fn items(path: &str) -> Result<Vec<Value>> {
    Ok(decode(get(path)?.body["items"].take()))
}

pub(crate) fn escape(text: &str) -> String {
    text.bytes()
        .map(
            |byte| {
                if byte.is_ascii_alphanumeric() {
                    char::from(byte).to_string()
                } else {
                    format!("%{byte:02X}")
                }
            },
        )
        .collect()
}
