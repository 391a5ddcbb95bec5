//! `status --watch`: follows a set until its status, once it can be trusted, is Ready or Stalled. A terminal
//! gets a live view. Anything else gets a line for each change, and the whole report at the end.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::reflector::{self, Store};
use kube::runtime::{WatchStreamExt, watcher};
use sluice_api::{ConfigMapSet, ConfigMapSetPodStatus, names};
use tokio::time::{Instant, interval, timeout_at};

use super::canvas::Canvas;
use super::freshness::Sources;
use super::render::{self, POD_ROWS};
use super::{Details, Report, State};
use crate::args::Format;
use crate::cluster::{Cluster, Kind, WATCH_SECONDS, owned_by};
use crate::screen;

/// How often the pods and the countdowns are drawn, and a source's edit is looked at again.
const FRAME: Duration = Duration::from_millis(250);
const SOURCE_CHECK: Duration = Duration::from_secs(1);
const DELETED: &str = "the set was deleted";

pub async fn run(
    cluster: &Cluster,
    name: &str,
    limit: Option<Duration>,
    format: Option<Format>,
) -> Result<bool> {
    let mut view = match (format, Canvas::open()) {
        (Some(format), _) => View::Data(format, String::new()),
        (None, Some(canvas)) => View::Live(canvas),
        (None, None) => View::Lines(String::new()),
    };
    let following = follow(cluster, name, &mut view);
    match limit.filter(|limit| !limit.is_zero()).and_then(|limit| Instant::now().checked_add(limit)) {
        Some(deadline) => {
            timeout_at(deadline, following).await.ok().context("timed out; the rollout itself goes on")?
        }
        None => following.await,
    }
}

async fn follow(cluster: &Cluster, name: &str, view: &mut View) -> Result<bool> {
    let mut set = cluster.set(name).await?;
    let mut details = Details::default();
    let mut mirrors = None;
    if !matches!(view, View::Lines(_)) {
        details = Details::read(cluster, name).await?;
        mirrors = details.pods.as_ref().and(details.reports.as_ref()).map(|_| Mirrors::start(cluster, name));
    }
    let config = watcher::Config::default().fields(&format!("metadata.name={name}")).timeout(WATCH_SECONDS);
    let mut changes = pin!(watcher(cluster.api::<ConfigMapSet>(), config).default_backoff());
    let (mut frames, mut sources) = (interval(FRAME), Sources::new());
    let (mut unseen, mut checked) = (None, None::<Instant>);
    loop {
        mirrors.iter().for_each(|mirrors: &Mirrors| mirrors.copy_to(&mut details));
        if !is_over(&Report::new(&set, &Details::default(), None), &set, Timestamp::now()) {
            (unseen, checked) = (None, None);
        } else if checked.is_none_or(|checked| checked.elapsed() >= SOURCE_CHECK) {
            (unseen, checked) = (sources.unseen(cluster, &set).await?, Some(Instant::now()));
            if unseen.is_none() {
                let report = Report::new(&set, &Details::read(cluster, name).await?, None);
                view.finish(&report)?;
                return Ok(report.state == State::Ready);
            }
        }
        view.update(&Report::new(&set, &details, unseen.as_deref()))?;
        tokio::select! {
            _ = frames.tick() => {}
            Some(change) = changes.next() => match change {
                Ok(watcher::Event::Apply(next) | watcher::Event::InitApply(next)) => (set, checked) = (next, None),
                Ok(watcher::Event::Delete(_)) => bail!(DELETED),
                // The set may have been deleted while the watch was broken.
                Ok(watcher::Event::InitDone) => {
                    ensure!(cluster.api::<ConfigMapSet>().get_metadata_opt(name).await?.is_some(), DELETED);
                }
                Ok(watcher::Event::Init) => {}
                Err(error) => give_up_if_refused(error)?,
            },
        }
    }
}

/// A rollback is followed to its end, but no longer than the progress deadline.
fn is_over(report: &Report, set: &ConfigMapSet, now: Timestamp) -> bool {
    let deadline = i64::from(set.spec.update_strategy.progress_deadline_seconds);
    let rollout = set.status.as_ref().and_then(|status| status.rollout.as_ref());
    let going_back = rollout.is_some_and(|rollout| rollout.going_back > 0);
    let rotation = set.status.as_ref().and_then(|status| status.rotation.as_ref()?.failure.as_ref());
    match (report.state, report.failure.as_ref().or(rotation)) {
        (State::Stalled, Some(failure)) if going_back => now.duration_since(failure.at).as_secs() > deadline,
        (state, _) => matches!(state, State::Ready | State::Stalled),
    }
}

/// Any other error is left to the watch's own retries.
fn give_up_if_refused(error: watcher::Error) -> Result<()> {
    match error {
        watcher::Error::InitialListFailed(kube::Error::Api(status))
        | watcher::Error::WatchStartFailed(kube::Error::Api(status))
        | watcher::Error::WatchFailed(kube::Error::Api(status))
        | watcher::Error::WatchError(status)
            if matches!(status.code, 401 | 403) =>
        {
            Err(kube::Error::Api(status).into())
        }
        _ => Ok(()),
    }
}

struct Mirrors {
    pods: Store<Pod>,
    reports: Store<ConfigMapSetPodStatus>,
}

impl Mirrors {
    fn start(cluster: &Cluster, set: &str) -> Self {
        Self { pods: mirror(cluster, &names::revision(set)), reports: mirror(cluster, &owned_by(set)) }
    }

    fn copy_to(&self, details: &mut Details) {
        if let (Some(pods), Some(reports)) = (contents(&self.pods), contents(&self.reports)) {
            (details.pods, details.reports) = (Some(pods), Some(reports));
        }
    }
}

fn mirror<K: Kind>(cluster: &Cluster, labels: &str) -> Store<K> {
    let (store, writer) = reflector::store();
    let events =
        watcher(cluster.api::<K>(), watcher::Config::default().labels(labels).timeout(WATCH_SECONDS));
    tokio::spawn(events.default_backoff().reflect(writer).for_each(|_| async {}));
    store
}

fn contents<K: Kind>(store: &Store<K>) -> Option<Vec<Arc<K>>> {
    store.wait_until_ready().now_or_never().map(|_| store.state())
}

/// Those that only append remember what they last printed.
enum View {
    Live(Canvas),
    Lines(String),
    Data(Format, String),
}

impl View {
    fn update(&mut self, report: &Report) -> Result<()> {
        let (last, next) = match self {
            Self::Live(canvas) => {
                let pods = report.pods.len().min(POD_ROWS);
                return Ok(canvas.draw(pods, |pods| render::full(report, pods, Timestamp::now()))?);
            }
            Self::Lines(last) => (last, render::line(report)),
            Self::Data(Format::Json, last) => (last, screen::data(Format::Json, report)?),
            Self::Data(Format::Yaml, last) => (last, format!("---\n{}", screen::data(Format::Yaml, report)?)),
        };
        if *last != next {
            screen::print(&next)?;
            *last = next;
        }
        Ok(())
    }

    fn finish(&mut self, report: &Report) -> Result<()> {
        let whole = render::full(report, POD_ROWS, Timestamp::now());
        match self {
            Self::Live(canvas) => Ok(canvas.replace(whole)?),
            Self::Lines(last) => {
                Ok(screen::print(&format!("{}{whole}", if last.is_empty() { "" } else { "\n" }))?)
            }
            Self::Data(..) => self.update(report),
        }
    }
}
