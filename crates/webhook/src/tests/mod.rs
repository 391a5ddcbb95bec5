//! Drives the HTTP service with filled caches and neither a cluster nor a hub. What the API server and the
//! kubelet make of the answers is tested on a cluster.

mod copies;
mod fuzz;
mod injection;
mod platforms;
mod protocol;
mod reinjection;
mod runners;
mod sidecars;
mod takeover;

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use clap::Parser;
use http::StatusCode;
use http_body_util::{BodyExt, Full};
use serde_json::{Value, from_value, json};
use sluice_api::ConfigMapSet;
use sluice_runtime::metrics::Metrics;

use crate::{Flags, Webhook};

const ID: &str = "00000000000000aa";

struct Fixture {
    runtime: tokio::runtime::Runtime,
    webhook: Webhook,
}

fn merged(mut base: Value, patch: &Value) -> Value {
    json_patch::merge(&mut base, patch);
    base
}

/// A pod with the label `app: web` and the container `main`, with `spec` merged over its spec.
fn pod(spec: Value) -> Value {
    let spec =
        merged(json!({"restartPolicy": "Always", "containers": [{"name": "main", "image": "app"}]}), &spec);
    json!({"metadata": {"generateName": "web-", "labels": {"app": "web"}}, "spec": spec})
}

fn set(name: &str, spec: &Value) -> Value {
    let base = json!({
        "selector": {"matchLabels": {"app": "web"}},
        "data": {"inline": "text"},
        "dataFrom": [{"configMapRef": {"name": "conf"}}, {"secretRef": {"name": "keys"}}],
        "containers": [{"name": "main", "mountPath": format!("/etc/{name}")}],
        "effectPolicy": {"type": "HotUpdate"},
    });
    let metadata = json!({"name": name, "namespace": "shop", "uid": name});
    json!({
        "apiVersion": "sluice.dev/v1alpha1",
        "kind": "ConfigMapSet",
        "metadata": metadata,
        "spec": merged(base, spec),
    })
}

fn review(object: &Value) -> Value {
    json!({"request": {"uid": "1", "namespace": "shop", "operation": "CREATE", "object": object}})
}

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    let found = list.as_array().and_then(|items| items.iter().find(|item| item["name"] == name));
    found.unwrap_or_else(|| panic!("no {name} in {list}"))
}

fn names(list: &Value) -> Vec<&str> {
    list.as_array().into_iter().flatten().filter_map(|item| item["name"].as_str()).collect()
}

/// What an admitted pod's agent is told.
fn layout(pod: &Value) -> Value {
    let agent = named(&pod["spec"]["initContainers"], "sluice-agent");
    serde_json::from_str(named(&agent["env"], "SLUICE_LAYOUT")["value"].as_str().unwrap()).unwrap()
}

fn assert_mentions(text: &str, words: &[&str]) {
    assert!(words.iter().all(|word| text.contains(word)), "{text:?} should mention {words:?}");
}

impl Fixture {
    fn new() -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let _entered = runtime.enter();
        let no_cluster = tower::service_fn(|_| async {
            Err::<http::Response<Full<Bytes>>, _>(std::io::Error::other("there is no cluster"))
        });
        let flags = ["webhook", "--namespace=sluice", "--agent-image=agent:1", "--agent-pull-secret=login"];
        let settings = Flags::parse_from(flags).settings("sluice");
        let webhook =
            Webhook::new(kube::Client::new(no_cluster, "shop"), None, settings, &Metrics::new("test"));
        Self { runtime, webhook }
    }

    /// With the one set `web`.
    fn with(spec: Value) -> Self {
        let fixture = Self::new();
        fixture.add("web", spec, ID);
        fixture
    }

    /// The revision has the files `inline`, `app.yaml` and `log.yaml` from `conf`, and `password` from
    /// `keys`.
    fn add(&self, name: &str, spec: Value, id: &str) {
        let mut set = set(name, &spec);
        set["status"] = json!({"currentRevision": id, "updateRevision": id, "startRevision": id});
        let set: ConfigMapSet = from_value(set).unwrap();
        let (conf, keys) =
            (json!({"kind": "ConfigMap", "name": "conf"}), json!({"kind": "Secret", "name": "keys"}));
        let mut manifest = json!({"line": id, "files": [
            {"path": "app.yaml", "source": conf}, {"path": "inline"}, {"path": "log.yaml", "source": conf},
            {"path": "password", "source": keys},
        ]});
        if set.spec.effect_policy.kind == sluice_api::spec::Effect::Replace {
            let copy = |source: &Value| {
                merged(
                    source.clone(),
                    &json!({"object": format!("{}-sluice-{id}", source["name"].as_str().unwrap())}),
                )
            };
            manifest["copies"] = json!([copy(&conf), copy(&keys)]);
        }
        let manifest = Arc::new(from_value(manifest).unwrap());
        self.webhook.revisions.insert(&set.clone().into(), id.parse().unwrap(), manifest);
        self.webhook.sets.insert(set);
    }

    fn post(&self, path: &str, body: impl Into<Bytes>) -> (StatusCode, Bytes) {
        let request = http::Request::post(path).body(Full::new(body.into())).unwrap();
        self.runtime.block_on(async {
            let (head, body) = self.webhook.answer(request).await.into_parts();
            (head.status, body.collect().await.unwrap().to_bytes())
        })
    }

    fn respond(&self, path: &str, review: &Value) -> Value {
        let (status, body) = self.post(path, review.to_string());
        assert_eq!(status, StatusCode::OK, "{body:?}");
        serde_json::from_slice::<Value>(&body).unwrap()["response"].take()
    }

    /// The pod as the patch leaves it, or why it is refused.
    fn try_admit(&self, pod: &Value) -> Result<Value, String> {
        patched(pod, &self.respond("/mutate-pod", &review(pod)))
    }

    fn admit(&self, pod: &Value) -> Value {
        self.try_admit(pod).unwrap()
    }

    fn refusal(&self, pod: &Value) -> String {
        self.try_admit(pod).unwrap_err()
    }

    fn warnings(&self, pod: &Value) -> String {
        self.respond("/mutate-pod", &review(pod))["warnings"].to_string()
    }
}

fn patched(object: &Value, response: &Value) -> Result<Value, String> {
    if response["allowed"] != true {
        return Err(response["status"]["message"].as_str().unwrap().to_owned());
    }
    let mut object = object.clone();
    if let Some(patch) = response["patch"].as_str() {
        let patch: json_patch::Patch =
            serde_json::from_slice(&BASE64_STANDARD.decode(patch).unwrap()).unwrap();
        json_patch::patch(&mut object, &patch).unwrap_or_else(|error| panic!("{error}: {patch} on {object}"));
    }
    Ok(object)
}
