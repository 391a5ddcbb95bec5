//! Admission reviews sent straight to a server, as the API server sends them: over TLS and HTTP/1.1.

use std::sync::Arc;

use bytes::Bytes;
use http::Request;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use serde_json::json;
use sluice_tests::{SYSTEM, api, block_on, credentials};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::stage::edit::SetName;
use crate::stage::fleet::application;
use crate::stage::site::Site;

/// The review of a new pod that a set selects, and the webhook's answer.
pub struct Exchange {
    pub request: Bytes,
    pub reply: String,
}

impl Exchange {
    pub fn record(site: &Site, set: &SetName) -> Self {
        // A dry run gives the pod the defaults that a webhook sees.
        let path = format!("/api/v1/namespaces/{SYSTEM}/pods?dryRun=All");
        let mut pod = api::post(&path, &application(&set.name).pod("reviewed")).unwrap().body;
        pod["metadata"]["namespace"] = json!(set.namespace);
        let request = format!(
            r#"{{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{{
                "uid":"00000000-0000-0000-0000-000000000000","kind":{{"group":"","version":"v1","kind":"Pod"}},
                "resource":{{"group":"","version":"v1","resource":"pods"}},"name":"reviewed","namespace":"{}",
                "operation":"CREATE","userInfo":{{"username":"author","groups":["system:authenticated"]}},
                "object":{pod},"oldObject":null,"dryRun":false}}}}"#,
            set.namespace
        );
        let request = Bytes::from(request);
        let reply =
            block_on(async { Connection::open(&site.webhook_address, &site.ca).await.ask(&request).await });
        let reply = String::from_utf8(reply.into()).unwrap();
        assert!(reply.contains(r#""patch":"#), "the webhook did not inject the pod: {reply}");
        Self { request, reply }
    }

    /// An answer that changes nothing.
    pub fn allowing() -> String {
        let response = json!({"uid": "00000000-0000-0000-0000-000000000000", "allowed": true});
        json!({"kind": "AdmissionReview", "apiVersion": "admission.k8s.io/v1", "response": response})
            .to_string()
    }
}

pub async fn dial(address: &str, tls: ClientConfig) -> TlsStream<TcpStream> {
    let stream = TcpStream::connect(address).await.unwrap();
    stream.set_nodelay(true).unwrap();
    let name = ServerName::try_from("127.0.0.1").unwrap();
    TlsConnector::from(Arc::new(tls)).connect(name, stream).await.unwrap()
}

pub struct Connection(http1::SendRequest<Full<Bytes>>);

impl Connection {
    pub async fn open(address: &str, ca: &str) -> Self {
        let stream = dial(address, credentials::trusting(ca)).await;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection);
        Self(sender)
    }

    pub async fn ask(&mut self, review: &Bytes) -> Bytes {
        let request = Request::post("/mutate-pod").header("host", "127.0.0.1");
        let request = request.header("content-type", "application/json").body(Full::new(review.clone()));
        self.0.ready().await.unwrap();
        let response = self.0.send_request(request.unwrap()).await.unwrap();
        response.into_body().collect().await.unwrap().to_bytes()
    }
}
