//! Watches that never end and never fail: errors are logged and retried with back-off. The API server is
//! asked to close each watch after half a minute, so a connection that stays silent for longer has been
//! swallowed on the way, and is replaced from the last version seen.

use std::{error::Error, fmt::Debug, time::Duration};

use futures::{
    StreamExt,
    future::ready,
    stream::{self, BoxStream},
};
pub use kube::runtime::watcher::{Config, Event};
use kube::{Api, Resource, runtime::watcher};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};

pub(crate) const RENEW_SECONDS: u32 = 30;

/// Refusals in a row after which the version being resumed is given up, as when etcd was restored and the
/// API server has never heard of it.
const REFUSALS_BEFORE_RELIST: u32 = 5;

/// Every change to the objects that `config` selects.
///
/// A list may start again at any time with [`Event::Init`]; whatever it has not named by
/// [`Event::InitDone`] is gone. Watch `DeserializeGuard<K>` for custom resources, so that an object that
/// does not decode arrives as a value and does not fail the list.
pub fn events<K>(api: Api<K>, config: Config) -> BoxStream<'static, Event<K>>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let config = Config { timeout: config.timeout.or(Some(RENEW_SECONDS)), ..config };
    let inner = watcher(api.clone(), config.clone()).boxed();
    let watch = Watch { api, config, inner, backoff: Backoff::default(), refusals: 0 };
    stream::unfold(watch, |mut watch| async move { Some((watch.next().await?, watch)) }).boxed()
}

/// The latest state of one object, or `None` while it does not exist. The first item says which.
/// A role narrowed by `resourceNames` is enough for it.
pub fn object<K>(api: Api<K>, name: &str) -> BoxStream<'static, Option<K>>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let mut listed = None;
    events(api, Config::default().fields(&format!("metadata.name={name}")))
        .filter_map(move |event| {
            ready(match event {
                Event::Init => {
                    listed = None;
                    None
                }
                Event::InitApply(object) => {
                    listed = Some(object);
                    None
                }
                Event::InitDone => Some(listed.take()),
                Event::Apply(object) => Some(Some(object)),
                Event::Delete(_) => Some(None),
            })
        })
        .boxed()
}

struct Watch<K> {
    api: Api<K>,
    config: Config,
    inner: BoxStream<'static, watcher::Result<Event<K>>>,
    backoff: Backoff,
    refusals: u32,
}

impl<K: Resource + Clone + DeserializeOwned + Debug + Send + 'static> Watch<K> {
    async fn next(&mut self) -> Option<Event<K>> {
        loop {
            let error = match self.inner.next().await? {
                Ok(event) => {
                    self.refusals = 0;
                    return Some(event);
                }
                Err(error) => error,
            };
            let resource = self.api.resource_url();
            match &error {
                watcher::Error::WatchError(status) if status.code == 410 => {
                    tracing::debug!(resource, "the watched version has expired; listing again");
                }
                _ => {
                    tracing::warn!(resource, error = root_cause(&error), "a watch failed and will be retried")
                }
            }
            if matches!(
                error,
                watcher::Error::WatchError(_) | watcher::Error::WatchStartFailed(kube::Error::Api(_))
            ) {
                self.refusals += 1;
            }
            if self.refusals >= REFUSALS_BEFORE_RELIST {
                self.inner = watcher(self.api.clone(), self.config.clone()).boxed();
            }
            sleep(self.backoff.after_failure(Instant::now())).await;
        }
    }
}

fn root_cause(mut error: &dyn Error) -> String {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error.to_string()
}

/// Doubling delays with jitter. Only a quiet spell resets them: each new attempt at a list that keeps
/// failing begins with an event, so events prove nothing.
#[derive(Debug, Default)]
pub struct Backoff {
    last: Option<(Instant, Duration)>,
}

impl Backoff {
    const FIRST: Duration = Duration::from_millis(200);
    const LONGEST: Duration = Duration::from_secs(5);
    const QUIET: Duration = Duration::from_secs(20);

    /// How long to wait after a failure at `now`.
    pub fn after_failure(&mut self, now: Instant) -> Duration {
        let ceiling = match self.last {
            Some((at, ceiling)) if now - at < Self::QUIET => (ceiling * 2).min(Self::LONGEST),
            _ => Self::FIRST,
        };
        self.last = Some((now, ceiling));
        ceiling.mul_f64(0.5 + fastrand::f64() / 2.0)
    }
}

#[cfg(test)]
mod tests {
    use super::{Backoff, Instant};

    #[test]
    fn delays_grow_to_a_limit_and_reset_after_a_quiet_spell() {
        let (mut backoff, now) = (Backoff::default(), Instant::now());
        let delays: Vec<_> = (0..100).map(|_| backoff.after_failure(now)).collect();
        assert!(delays[0] <= Backoff::FIRST);
        assert!(delays[5..].iter().all(|delay| (Backoff::LONGEST / 2..=Backoff::LONGEST).contains(delay)));
        assert!(backoff.after_failure(now + Backoff::QUIET) <= Backoff::FIRST);
    }
}
