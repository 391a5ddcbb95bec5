//! Instant queries against Prometheus' HTTP API, which Thanos and Mimir serve too.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use http::{Request, StatusCode, Uri, header};
use http_body_util::{BodyExt, Limited};
use hyper_rustls::ConfigBuilderExt;
use rustls::{ClientConfig, RootCertStore};
use serde::Deserialize;

use crate::outbound::{self, Access, tls};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 4 << 20;

pub struct Client {
    endpoint: Uri,
    /// With the CAs of `SSL_CERT_FILE`, if there are any.
    tls: Option<ClientConfig>,
}

#[derive(Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
enum Answer {
    Success {
        data: Data,
        #[serde(default)]
        warnings: Option<Vec<String>>,
    },
    Error {
        error: String,
    },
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
        let tls = match base.scheme_str() {
            Some("https") => tls()?.with_native_roots().ok(),
            Some("http") => Some(tls()?.with_root_certificates(RootCertStore::empty())),
            _ => bail!("--prometheus-url must start with http:// or https://"),
        };
        Ok(Self {
            endpoint: format!("{}/api/v1/query", base.to_string().trim_end_matches('/')).parse()?,
            tls: tls.map(|it| it.with_no_client_auth()),
        })
    }

    /// One value for each series of the answer, or why there is none.
    pub async fn query(&self, promql: &str, access: &Access) -> Result<Vec<f64>, String> {
        self.ask(promql, access).await.map_err(|error| access.redact(&format!("{error:#}")))
    }

    async fn ask(&self, promql: &str, access: &Access) -> anyhow::Result<Vec<f64>> {
        let tls = match &access.roots {
            Some(roots) => tls()?.with_root_certificates(roots.clone()).with_no_client_auth(),
            None => self
                .tls
                .clone()
                .context("there is no CA to trust: put ca.crt in the Secret for Prometheus")?,
        };
        let form = serde_urlencoded::to_string([("query", promql), ("partial_response", "false")])?;
        let request = Request::post(&self.endpoint)
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(form.into())?;
        let exchange = async {
            let response = outbound::send(request, tls, access).await.context("Prometheus is unreachable")?;
            let status = response.status();
            let body = Limited::new(response.into_body(), MAX_ANSWER_BYTES).collect().await;
            anyhow::Ok((
                status,
                body.map_err(anyhow::Error::from_boxed).context("the answer could not be read")?,
            ))
        };
        let (status, body) =
            tokio::time::timeout(TIMEOUT, exchange).await.context("Prometheus is unreachable")??;
        values(status, &body.to_bytes())
    }
}

fn values(status: StatusCode, body: &[u8]) -> anyhow::Result<Vec<f64>> {
    let is_denied = matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
    ensure!(
        !is_denied,
        "Prometheus answered {status}: give it credentials with prometheus.secretName or the chart's prometheusSecret"
    );
    let answer = serde_json::from_slice(body);
    ensure!(answer.is_ok() || status.is_success(), "Prometheus answered {status}");
    let (data, warnings) = match answer.context("the answer is not that of a query")? {
        Answer::Error { error } => bail!("Prometheus refused the query: {error}"),
        Answer::Success { data, warnings } => (data, warnings),
    };
    // The engine's own remarks are about the query. Any other warning is of a store that gave no data.
    let is_remark = |it: &String| it.starts_with("PromQL info") || it.starts_with("PromQL warning");
    if let Some(warning) = warnings.into_iter().flatten().find(|it| !is_remark(it)) {
        bail!("the answer is partial: {warning}");
    }
    let points = match data {
        Data::Vector(series) => series.into_iter().map(|series| series.value).collect(),
        Data::Scalar(point) => vec![point],
        Data::Matrix(_) | Data::String(_) => bail!("the query must give an instant vector or a scalar"),
    };
    Ok(points.iter().map(|Point(_, value)| value.parse()).collect::<Result<_, _>>()?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn answer_with_a_warning_about_its_data_is_no_answer() {
        let cases = [
            (json!(null), true),
            (json!([]), true),
            (json!(["PromQL info: metric might not be a counter"]), true),
            (json!(["PromQL warning: bucket label is missing", "receive series from store-1: EOF"]), false),
            (json!(["No StoreAPIs matched for this query"]), false),
        ];
        for (warnings, is_whole) in cases {
            let data = json!({"resultType": "vector", "result": [{"metric": {}, "value": [1, "0"]}]});
            let body = json!({"status": "success", "data": data, "warnings": warnings}).to_string();
            assert_eq!(
                values(StatusCode::OK, body.as_bytes()).ok(),
                is_whole.then(|| vec![0.0]),
                "{warnings}"
            );
        }
    }
}
