//! Every write to a namespace, in the order in which it happened. A watch through the API server cannot
//! be resumed across its restart, and orders only one kind. So the cluster's etcd says what was written
//! and when, and the API server decodes what is not JSON, as of exactly that version.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use sluice_api::ConfigMapSetPodStatus;
use sluice_api::revision::{Id, Stored};
use sluice_tests::{api, eventually, json};

use crate::stage::FILES;
use crate::world::Change;

const ETCD: &str = "127.0.0.1:2379";
/// The annotation with which a fault owns up to deleting a revision.
pub const DOOMED: &str = "chaos.sluice.dev/doomed";

/// One write, and when it was heard of.
pub struct Entry {
    pub at: Instant,
    pub version: String,
    namespace: String,
    resource: String,
    name: String,
    /// Empty for a deletion.
    value: Vec<u8>,
}

#[derive(Deserialize)]
struct Line {
    result: Batch,
}

#[derive(Deserialize)]
struct Batch {
    #[serde(default)]
    canceled: bool,
    #[serde(default)]
    events: Vec<Event>,
}

#[derive(Deserialize)]
struct Event {
    kv: Pair,
}

#[derive(Deserialize)]
struct Pair {
    key: String,
    mod_revision: String,
    #[serde(default)]
    value: String,
}

/// The writes from now on. The channel closes if the record has a gap.
pub fn follow(namespace: &str) -> Result<Receiver<Entry>> {
    let [key, range_end] = ["/registry/", "/registry0"].map(|key| BASE64_STANDARD.encode(key));
    let body = json!({"create_request": {"key": key, "range_end": range_end}}).to_string();
    let mut stream = TcpStream::connect(ETCD)?;
    // In HTTP/1.0 the answer is plain lines.
    write!(
        stream,
        "POST /v3/watch HTTP/1.0\r\nHost: {ETCD}\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )?;
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok).filter(|line| line.starts_with('{'));
    let first = lines.next().context("etcd did not answer")?;
    ensure!(first.contains(r#""created":true"#), "etcd did not start a watch: {first}");
    let (sender, entries) = mpsc::channel();
    let namespace = namespace.to_owned();
    thread::spawn(move || -> Result<()> {
        for line in lines {
            let batch = serde_json::from_str::<Line>(&line)?.result;
            ensure!(!batch.canceled, "etcd ended the watch");
            for Event { kv } in batch.events {
                let key = String::from_utf8(BASE64_STANDARD.decode(kv.key)?)?;
                let Some((resource, name)) = key.split_once(&format!("/{namespace}/")) else { continue };
                sender.send(Entry {
                    at: Instant::now(),
                    version: kv.mod_revision,
                    namespace: namespace.clone(),
                    resource: resource.rsplit('/').next().unwrap_or_default().into(),
                    name: name.into(),
                    value: BASE64_STANDARD.decode(kv.value)?,
                })?;
            }
        }
        Ok(())
    });
    Ok(entries)
}

impl Entry {
    /// `None` for what no promise is about. It waits while the API server is down.
    pub fn change(&self) -> Option<Change> {
        let deleted = self.value.is_empty();
        match self.resource.as_str() {
            "pods" if deleted => Some(Change::PodGone(self.name.clone())),
            "pods" => Some(Change::Pod(Box::new(self.object::<Pod>()))),
            "configmaps" if deleted => {
                Some(Change::RevisionGone(self.name.rsplit_once('-')?.1.parse::<Id>().ok()?))
            }
            "configmaps" => {
                let object = self.object::<ConfigMap>();
                Some(Change::Revision {
                    id: Stored::read(&object.metadata)?.id,
                    stamp: object.data?.remove(FILES[0])?,
                    doomed: object.metadata.annotations?.contains_key(DOOMED),
                })
            }
            "configmapsets" if !deleted => Some(Change::Set(self.object())),
            "configmapsetpodstatuses" if !deleted => {
                let ConfigMapSetPodStatus { spec, status, .. } = self.object();
                Some(Change::Report { set: spec.set_name, pod_uid: spec.pod_uid, report: Box::new(status?) })
            }
            _ => None,
        }
    }

    fn object<K: DeserializeOwned>(&self) -> K {
        if self.value.starts_with(b"{") {
            return serde_json::from_slice(&self.value).expect("the stored object decodes");
        }
        let Self { namespace, resource, name, version, .. } = self;
        let path = format!(
            "/api/v1/namespaces/{namespace}/{resource}?fieldSelector=metadata.name%3D{name}\
             &resourceVersion={version}&resourceVersionMatch=Exact"
        );
        let mut list = eventually(&path, || api::get(&path).ok()).body;
        serde_json::from_value(list["items"][0].take()).expect("the object existed at that version")
    }
}
