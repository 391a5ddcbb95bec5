//! An admission webhook that a test serves, to make the API server refuse, change or delay requests in the
//! test's own namespace. It is a mutating one, and is called after Sluice's.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use serde_json::{Value, json};

use crate::https::Https;
use crate::{Namespace, api, until};

const CONFIGURATIONS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
/// A resource that nothing else uses. The webhook refuses it, which shows that it is in force.
const PROBE: &str = "podtemplates";

pub enum Answer {
    Allow,
    /// With this HTTP status and message.
    Refuse(u16, &'static str),
    /// Allow, after this JSON Patch.
    Patch(Value),
}

/// It is in force until it is dropped.
pub struct Admission {
    name: String,
    _server: Https,
}

impl Admission {
    /// Has `handler` answer each `AdmissionRequest` for an operation, such as `UPDATE`, on a resource, such as
    /// `pods/status`. The handler may block, for up to 30 s; after that the request is allowed.
    #[track_caller]
    pub fn start(
        ns: &Namespace,
        operation: &str,
        resource: &str,
        handler: impl Fn(&Value) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let server = Https::start("127.0.0.1", move |call| review(call.body(), &handler));
        let (address, ca) = (server.address, server.certificate.clone());
        let webhook = Self { name: format!("{}-{}", ns.name, address.port()), _server: server };
        let rule = |operation, resource| json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": [operation], "resources": [resource]});
        let entry = json!({
            "name": "test.example.com",
            "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": format!("https://{address}/"), "caBundle": BASE64_STANDARD.encode(ca)},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name}},
            "rules": [rule(operation, resource), rule("CREATE", PROBE)],
            "failurePolicy": "Ignore",
            "sideEffects": "None",
            "timeoutSeconds": 30,
        });
        api::post(CONFIGURATIONS, &json!({"metadata": {"name": webhook.name}, "webhooks": [entry]})).unwrap();
        let path = format!("/api/v1/namespaces/{}/{PROBE}?dryRun=All", ns.name);
        until("the test's webhook is in force", || {
            let answer = api::post(&path, &json!({"metadata": {"name": "probe"}}));
            answer.is_err_and(|refusal| refusal.message.contains("in force"))
        });
        webhook
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        let _ = api::delete(&format!("{CONFIGURATIONS}/{}", self.name));
    }
}

fn review(body: &[u8], handler: &impl Fn(&Value) -> Answer) -> http::Response<Bytes> {
    let mut review: Value = serde_json::from_slice(body).expect("the API server sends JSON");
    let request = review["request"].take();
    let uid = request["uid"].clone();
    let answer = if request["resource"]["resource"] == PROBE {
        Answer::Refuse(403, "in force")
    } else {
        handler(&request)
    };
    review["response"] = match answer {
        Answer::Allow => json!({"uid": uid, "allowed": true}),
        Answer::Refuse(code, message) => {
            json!({"uid": uid, "allowed": false, "status": {"code": code, "message": message}})
        }
        Answer::Patch(patch) => {
            let patch = BASE64_STANDARD.encode(patch.to_string());
            json!({"uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": patch})
        }
    };
    let response = http::Response::builder().header("content-type", "application/json");
    response.body(review.to_string().into()).unwrap()
}
