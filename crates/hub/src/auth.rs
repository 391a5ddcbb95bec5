//! Who is calling. Every caller shows a service account token meant for the hub, which the API server checks.

use std::collections::HashMap;
use std::time::Duration;

use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, UserInfo};
use kube::{Api, Client};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use sluice_api::names::HUB_AUDIENCE;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};
use tonic::Status;
use tonic::metadata::MetadataMap;

use crate::metrics::Metrics;

const MAX_TOKEN_BYTES: usize = 16 << 10;
/// Reviews at once. Agents and the webhook each have their own, so that a crowd of reconnecting
/// agents cannot hold up admission.
const REVIEWS: usize = 16;
const LONGEST_QUEUE_TIME: Duration = Duration::from_secs(10);
/// How long the webhook's token is trusted without asking again.
const TRUST: Duration = Duration::from_secs(60);

pub struct Authenticator {
    reviews: Api<TokenReview>,
    webhook_user: String,
    agent_turns: Semaphore,
    webhook_turns: Semaphore,
    queue_time: Duration,
    /// When each of the webhook's tokens was reviewed, by its digest.
    trusted: Mutex<HashMap<[u8; 32], Instant>>,
}

/// The pod that a token is bound to.
#[derive(Clone, Debug)]
pub struct Agent {
    pub namespace: String,
    pub pod: String,
    pub uid: String,
}

impl Authenticator {
    pub fn new(client: Client, namespace: &str) -> Self {
        Self {
            reviews: Api::all(client),
            webhook_user: format!("system:serviceaccount:{namespace}:sluice-webhook"),
            agent_turns: Semaphore::new(REVIEWS),
            webhook_turns: Semaphore::new(REVIEWS),
            queue_time: LONGEST_QUEUE_TIME,
            trusted: Mutex::default(),
        }
    }

    pub async fn agent(&self, metadata: &MetadataMap, metrics: &Metrics) -> tonic::Result<Agent> {
        let user = self.review(token(metadata)?, &self.agent_turns, metrics).await?;
        let extra = |key: &str| user.extra.as_ref()?.get(key)?.first().cloned();
        let bound = || {
            let account = user.username.as_ref()?.strip_prefix("system:serviceaccount:")?;
            Some(Agent {
                namespace: account.split_once(':')?.0.into(),
                pod: extra("authentication.kubernetes.io/pod-name")?,
                uid: extra("authentication.kubernetes.io/pod-uid")?,
            })
        };
        bound().ok_or_else(|| Status::permission_denied("the token is not bound to a pod"))
    }

    pub async fn webhook(&self, metadata: &MetadataMap, metrics: &Metrics) -> tonic::Result<()> {
        let token = token(metadata)?;
        let digest: [u8; 32] = Sha256::digest(token).into();
        if self.trusted.lock().get(&digest).is_some_and(|reviewed| reviewed.elapsed() < TRUST) {
            return Ok(());
        }
        if self.review(token, &self.webhook_turns, metrics).await?.username.as_ref()
            != Some(&self.webhook_user)
        {
            return Err(Status::permission_denied("only Sluice's webhook may make this call"));
        }
        let mut trusted = self.trusted.lock();
        trusted.retain(|_, reviewed| reviewed.elapsed() < TRUST);
        trusted.insert(digest, Instant::now());
        Ok(())
    }

    async fn review(&self, token: &str, turns: &Semaphore, metrics: &Metrics) -> tonic::Result<UserInfo> {
        let turn = timeout(self.queue_time, turns.acquire()).await;
        let review = async {
            let _turn =
                turn.map_err(|_| Status::resource_exhausted("too many tokens are waiting to be checked"))?;
            let spec =
                TokenReviewSpec { token: Some(token.into()), audiences: Some(vec![HUB_AUDIENCE.into()]) };
            let review =
                self.reviews.create(&Default::default(), &TokenReview { spec, ..Default::default() }).await;
            let review = review.map_err(|error| {
                tracing::warn!(%error, "a token could not be checked");
                Status::unavailable("the token could not be checked")
            })?;
            let status = review.status.unwrap_or_default();
            // An authenticator that ignores audiences accepts the token but names none.
            let for_us = status.audiences.iter().flatten().any(|audience| audience == HUB_AUDIENCE);
            let user = if status.authenticated == Some(true) && for_us { status.user } else { None };
            user.ok_or_else(|| Status::unauthenticated(format!("the token is not valid for {HUB_AUDIENCE}")))
        };
        // Boxed only now, so that a caller who waits holds little memory.
        let result = Box::pin(review).await;
        metrics.token_review(&result);
        result
    }
}

fn token(metadata: &MetadataMap) -> tonic::Result<&str> {
    let token = metadata.get("authorization").and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    (token.filter(|token| (1..=MAX_TOKEN_BYTES).contains(&token.len()))).ok_or_else(|| {
        Status::unauthenticated("send a service account token as `authorization: Bearer TOKEN`")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn crowd_of_agents_is_turned_away_and_does_not_hold_up_the_webhook() {
        // The port is closed again, so a review that gets its turn fails at once.
        let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let config = kube::Config::new(format!("http://{closed}").parse().unwrap());
        let mut auth = Authenticator::new(Client::try_from(config).unwrap(), "sluice");
        auth.queue_time = Duration::from_millis(10);
        let metrics = Metrics::new(&sluice_runtime::metrics::Metrics::new("test"));
        let mut metadata = MetadataMap::new();
        metadata.insert("authorization", "Bearer token".parse().unwrap());

        let _crowd = auth.agent_turns.acquire_many(REVIEWS as u32).await.unwrap();
        let webhook = auth.webhook(&metadata, &metrics).await.unwrap_err();
        let agent = auth.agent(&metadata, &metrics).await.unwrap_err();
        assert_eq!(
            [webhook.code(), agent.code()],
            [tonic::Code::Unavailable, tonic::Code::ResourceExhausted]
        );
    }
}
