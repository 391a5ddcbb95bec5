//! An admission webhook that a test serves, to make the API server refuse, change or delay requests in the
//! test's own namespace. It is a mutating one, and is called after Sluice's.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio_rustls::TlsAcceptor;

use crate::{Namespace, api, block_on, until};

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

type Handler = Arc<dyn Fn(&Value) -> Answer + Send + Sync>;

/// It is in force until it is dropped.
pub struct Admission {
    name: String,
    server: JoinHandle<()>,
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
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (address, (tls, ca)) = (listener.local_addr().unwrap(), identity());
        let name = format!("{}-{}", ns.name, address.port());
        let webhook = Self { name, server: api::RUNTIME.spawn(serve(listener, tls, Arc::new(handler))) };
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
        self.server.abort();
    }
}

/// A self-signed server for loopback, and its certificate.
fn identity() -> (TlsAcceptor, String) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = PrivateKeyDer::try_from(made.signing_key.serialize_der()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let tls = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let tls = tls.unwrap().with_no_client_auth();
    (Arc::new(tls.with_single_cert(vec![made.cert.der().clone()], key).unwrap()).into(), made.cert.pem())
}

async fn serve(listener: TcpListener, tls: TlsAcceptor, handler: Handler) {
    while let Ok((tcp, _)) = listener.accept().await {
        let (tls, handler) = (tls.clone(), handler.clone());
        tokio::spawn(async move {
            let (stream, service) = (tls.accept(tcp).await?, service_fn(|it| review(it, handler.clone())));
            http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service).await?;
            anyhow::Ok(())
        });
    }
}

async fn review(
    call: http::Request<Incoming>,
    handler: Handler,
) -> anyhow::Result<http::Response<Full<Bytes>>> {
    let mut review: Value = serde_json::from_slice(&call.into_body().collect().await?.to_bytes())?;
    let request = review["request"].take();
    let uid = request["uid"].clone();
    let answer = if request["resource"]["resource"] == PROBE {
        Answer::Refuse(403, "in force")
    } else {
        spawn_blocking(move || handler(&request)).await?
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
    Ok(response.body(review.to_string().into())?)
}
