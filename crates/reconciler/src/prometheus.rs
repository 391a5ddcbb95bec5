//! Instant queries against Prometheus' HTTP API.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use http::{Request, Uri, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use serde::Deserialize;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub struct Client {
    http: legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    endpoint: Uri,
}

#[derive(Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
enum Answer {
    Success { data: Data },
    Error { error: String },
}

#[derive(Deserialize)]
#[serde(tag = "resultType", content = "result", rename_all = "lowercase")]
enum Data {
    Vector(Vec<Series>),
    Scalar(Point),
    Matrix(serde::de::IgnoredAny),
    String(serde::de::IgnoredAny),
}

#[derive(Deserialize)]
struct Series {
    value: Point,
}

/// A time and a value.
#[derive(Deserialize)]
struct Point(serde::de::IgnoredAny, String);

impl Client {
    pub fn new(base: &Uri) -> anyhow::Result<Self> {
        let provider = std::sync::Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = match base.scheme_str() {
            Some("https") => (HttpsConnectorBuilder::new().with_provider_and_native_roots(provider))
                .context("--prometheus-url is https, but there is no CA to trust: set SSL_CERT_FILE")?,
            Some("http") => {
                let unused = rustls::ClientConfig::builder_with_provider(provider)
                    .with_safe_default_protocol_versions()?;
                let unused =
                    unused.with_root_certificates(rustls::RootCertStore::empty()).with_no_client_auth();
                HttpsConnectorBuilder::new().with_tls_config(unused)
            }
            _ => bail!("--prometheus-url must start with http:// or https://"),
        };
        Ok(Self {
            http: legacy::Client::builder(TokioExecutor::new())
                .build(builder.https_or_http().enable_http1().build()),
            endpoint: format!("{}/api/v1/query", base.to_string().trim_end_matches('/')).parse()?,
        })
    }

    /// One value for each series of the answer.
    pub async fn query(&self, promql: &str) -> anyhow::Result<Vec<f64>> {
        let form = serde_urlencoded::to_string([("query", promql)])?;
        let request =
            Request::post(&self.endpoint).header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        let exchange = async {
            let response =
                self.http.request(request.body(form.into())?).await.context("Prometheus is unreachable")?;
            let status = response.status();
            let body = Limited::new(response.into_body(), MAX_ANSWER_BYTES).collect().await;
            anyhow::Ok((
                status,
                body.map_err(anyhow::Error::from_boxed).context("the answer could not be read")?,
            ))
        };
        let (status, body) =
            tokio::time::timeout(TIMEOUT, exchange).await.context("Prometheus is unreachable")??;
        let answer = serde_json::from_slice(&body.to_bytes());
        ensure!(answer.is_ok() || status.is_success(), "Prometheus answered {status}");
        let points = match answer.context("the answer is not that of a query")? {
            Answer::Error { error } => bail!("Prometheus refused the query: {error}"),
            Answer::Success { data: Data::Vector(series) } => {
                series.into_iter().map(|series| series.value).collect()
            }
            Answer::Success { data: Data::Scalar(point) } => vec![point],
            Answer::Success { .. } => bail!("the query must give an instant vector or a scalar"),
        };
        Ok(points.iter().map(|Point(_, value)| value.parse()).collect::<Result<_, _>>()?)
    }
}
