//! Every state that a namespace's pods, sets and pod statuses have been in. All three live in one etcd,
//! so sorting their changes by resource version gives the order in which they really happened.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{AsyncBufReadExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::Resource;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sluice_api::pod_status::PodReport;
use sluice_api::{ConfigMapSet, ConfigMapSetPodStatus};
use tokio::task::JoinHandle;

use crate::{PodExt, api, until};

/// The namespace between two writes. Objects are by name.
#[derive(Clone, Default, Debug)]
pub struct Moment {
    pub pods: BTreeMap<String, Arc<Pod>>,
    pub sets: BTreeMap<String, Arc<ConfigMapSet>>,
    pub statuses: BTreeMap<String, Arc<ConfigMapSetPodStatus>>,
}

impl Moment {
    /// The pods that are not terminating.
    pub fn live_pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods.values().map(Arc::as_ref).filter(|pod| !pod.is_terminating())
    }

    /// What a pod had reported about a set.
    pub fn report(&self, set: &str, pod: &Pod) -> Option<&PodReport> {
        let mut statuses = self.statuses.values();
        statuses
            .find(|object| object.spec.set_name == set && object.spec.pod_uid == pod.uid())?
            .status
            .as_ref()
    }
}

pub struct Recorder {
    /// Pods, then sets and pod statuses if they are recorded.
    feeds: Vec<Feed>,
}

/// The changes to one kind of object.
struct Feed {
    path: String,
    /// Changes up to this version make up the first moment.
    start: u64,
    changes: Arc<Mutex<Vec<Change>>>,
    watch: JoinHandle<()>,
}

#[derive(Clone)]
struct Change {
    object: Value,
    deleted: bool,
}

impl Recorder {
    pub(crate) fn start(namespace: &str) -> Self {
        let namespace = Some(namespace);
        let paths = [
            Pod::url_path(&(), namespace),
            ConfigMapSet::url_path(&(), namespace),
            ConfigMapSetPodStatus::url_path(&(), namespace),
        ];
        Self { feeds: paths.map(Feed::start).into() }
    }

    pub(crate) fn of_pods(namespace: &str) -> Self {
        Self { feeds: vec![Feed::start(Pod::url_path(&(), Some(namespace)))] }
    }

    /// Every moment from the start of the recording until now.
    #[track_caller]
    pub fn moments(&self) -> Vec<Moment> {
        let now = version(&api::get(&self.feeds[0].path).unwrap().body);
        let start = self.feeds.iter().map(|feed| feed.start).max().unwrap_or_default();
        let mut changes = Vec::new();
        for (index, feed) in self.feeds.iter().enumerate() {
            changes
                .extend(feed.caught_up().into_iter().map(|change| (version(&change.object), index, change)));
        }
        changes.sort_by_key(|(version, ..)| *version);
        let (mut moments, mut moment) = (Vec::new(), Moment::default());
        for (version, index, change) in changes.into_iter().filter(|(version, ..)| *version <= now) {
            if version > start {
                moments.push(moment.clone());
            }
            match index {
                0 => change.apply(&mut moment.pods),
                1 => change.apply(&mut moment.sets),
                _ => change.apply(&mut moment.statuses),
            }
        }
        moments.push(moment);
        moments
    }

    /// The highest count that `measure` gives at any moment.
    #[track_caller]
    pub fn peak(&self, measure: impl Fn(&Moment) -> usize) -> usize {
        self.moments().iter().map(measure).max().unwrap_or_default()
    }
}

impl Feed {
    fn start(path: String) -> Self {
        let mut list = api::get(&path).unwrap().body;
        let objects: Vec<Value> = api::decode(list["items"].take());
        let changes = objects.into_iter().map(|object| Change { object, deleted: false });
        let (start, changes) = (version(&list), Arc::new(Mutex::new(changes.collect())));
        let watch = api::RUNTIME.spawn(follow(api::client(), path.clone(), start, Arc::clone(&changes)));
        Self { path, start, changes, watch }
    }

    /// The changes, once they lead to what the API server holds now. A list cannot tell that an object has come and
    /// gone since the last lasting change, so such an object may be missing until there is another.
    #[track_caller]
    fn caught_up(&self) -> Vec<Change> {
        let uid = |object: &Value| object["metadata"]["uid"].to_string();
        until("the recording has caught up", || {
            assert!(!self.watch.is_finished(), "the recording of {} has a gap", self.path);
            let list = api::get(&self.path).unwrap().body;
            let stored: BTreeMap<_, _> = list["items"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|object| (uid(object), version(object)))
                .collect();
            let mut recorded = BTreeMap::new();
            for change in
                self.changes.lock().iter().filter(|change| version(&change.object) <= version(&list))
            {
                if change.deleted {
                    recorded.remove(&uid(&change.object));
                } else {
                    recorded.insert(uid(&change.object), version(&change.object));
                }
            }
            recorded == stored
        });
        self.changes.lock().clone()
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.watch.abort();
    }
}

impl Change {
    fn apply<K: DeserializeOwned>(self, objects: &mut BTreeMap<String, Arc<K>>) {
        let name = self.object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        if self.deleted {
            objects.remove(&name);
        } else {
            objects.insert(name, Arc::new(api::decode(self.object)));
        }
    }
}

/// Watches, resuming after a break, until the server can no longer resume.
async fn follow(client: kube::Client, path: String, mut from: u64, changes: Arc<Mutex<Vec<Change>>>) {
    loop {
        let uri = format!("{path}?watch=true&allowWatchBookmarks=true&resourceVersion={from}");
        if let Ok(stream) = client.request_stream(http::Request::get(uri).body(Vec::new()).unwrap()).await {
            let mut lines = Box::pin(stream.lines());
            while let Ok(Some(line)) = lines.try_next().await {
                let Ok(mut event) = serde_json::from_str::<Value>(&line) else { break };
                if event["type"] == "ERROR" {
                    return;
                }
                from = version(&event["object"]);
                if event["type"] != "BOOKMARK" {
                    changes
                        .lock()
                        .push(Change { deleted: event["type"] == "DELETED", object: event["object"].take() });
                }
            }
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

fn version(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"]
        .as_str()
        .and_then(|text| text.parse().ok())
        .expect("a resource version")
}
