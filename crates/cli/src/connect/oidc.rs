//! Kubeconfig users with the auth provider `oidc`. Their id-token is sent while it is valid, and kubectl renews it.
//!
//! Many issuers accept a refresh token once, and answer with the next. kube would keep that one in memory only, so
//! that the user had to log in again. kubectl saves it, and also honours `idp-certificate-authority`.

use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use http::header::AUTHORIZATION;
use http::{HeaderValue, Request};
use jiff::Timestamp;
use kube::client::Body;
use kube::config::AuthProviderConfig;
use serde::Deserialize;
use tokio::process::Command;
use tokio::sync::Mutex;
use tower::BoxError;

use crate::args::Connection;

/// Less than kubectl's 10 s, so that kubectl agrees that the token is due.
const MARGIN_SECONDS: f64 = 5.0;

pub struct Login {
    /// With the context that was current at the start, as a watch may outlast a `kubectl config use-context`.
    connection: Connection,
    token: Mutex<Option<IdToken>>,
}

impl Login {
    /// Fails now if there is no valid token to be had.
    pub async fn new(connection: &Connection, provider: &AuthProviderConfig) -> Result<Arc<Self>> {
        let context = connection.context.clone().or(super::kubeconfig(connection)?.current_context);
        let login = Self {
            connection: Connection { context, ..connection.clone() },
            token: Mutex::new(IdToken::of(provider)?),
        };
        login.header().await?;
        Ok(Arc::new(login))
    }

    pub async fn sign(self: Arc<Self>, mut request: Request<Body>) -> Result<Request<Body>, BoxError> {
        request.headers_mut().insert(AUTHORIZATION, self.header().await?);
        Ok(request)
    }

    async fn header(&self) -> Result<HeaderValue> {
        // Held throughout, so that requests that are made together cause one renewal.
        let mut token = self.token.lock().await;
        let valid = match token.take().filter(IdToken::is_valid) {
            Some(valid) => valid,
            None => self.renew().await?,
        };
        Ok(token.insert(valid).header.clone())
    }

    async fn renew(&self) -> Result<IdToken> {
        let mut kubectl = Command::new("kubectl");
        if let Some(path) = &self.connection.kubeconfig {
            kubectl.arg("--kubeconfig").arg(path);
        }
        kubectl.args(self.connection.context.iter().map(|name| format!("--context={name}")));
        kubectl.args(["get", "--raw=/version", "--request-timeout=30s"]).stdin(Stdio::null());
        let output = kubectl
            .output()
            .await
            .context("the kubeconfig's id-token has expired, and renewing it needs kubectl on your PATH")?;
        // The request itself may have failed after a renewal, so it is the file that tells.
        let provider = super::load(&self.connection).await?.auth_info.auth_provider;
        match provider.as_ref().map(IdToken::of).transpose()?.flatten() {
            Some(token) if token.is_valid() => Ok(token),
            _ => bail!(
                "the kubeconfig's id-token has expired, and kubectl could not renew it, so log in again: {}",
                String::from_utf8_lossy(&output.stderr).split_whitespace().collect::<Vec<_>>().join(" ")
            ),
        }
    }
}

struct IdToken {
    header: HeaderValue,
    claims: Claims,
}

#[derive(Deserialize)]
struct Claims {
    /// Seconds since 1970.
    exp: f64,
}

impl IdToken {
    /// A user may have only a refresh token.
    fn of(provider: &AuthProviderConfig) -> Result<Option<Self>> {
        let text = provider.config.get("id-token").filter(|text| !text.is_empty());
        let advice = "the kubeconfig's id-token is not a JWT with an expiry: log in again";
        text.map(|text| Self::parse(text).context(advice)).transpose()
    }

    fn parse(text: &str) -> Option<Self> {
        let payload = BASE64_URL_SAFE_NO_PAD.decode(text.split('.').nth(1)?).ok()?;
        let mut header = HeaderValue::try_from(format!("Bearer {text}")).ok()?;
        header.set_sensitive(true);
        Some(Self { header, claims: serde_json::from_slice(&payload).ok()? })
    }

    fn is_valid(&self) -> bool {
        Timestamp::now().as_duration().as_secs_f64() + MARGIN_SECONDS < self.claims.exp
    }
}
