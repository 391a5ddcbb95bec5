//! Every write to the cluster, in the order in which it happened. A watch through the API server cannot
//! be resumed across its restart, and orders only one kind. So the cluster's etcd says what was written
//! and when, and the API server decodes what is not JSON, as of exactly that version.

use std::io::{BufRead, BufReader, Write as _};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::{ConfigMap, Node, Pod, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use sluice_api::{ConfigMapSet, ConfigMapSetPodStatus, names};
use sluice_tests::{SYSTEM, api, eventually, json};

use crate::marks::{self, Upset};
use crate::stage::FILES;

const ETCD: &str = "127.0.0.1:2379";

/// One write, and when it was heard of.
pub struct Entry {
    pub at: Instant,
    pub version: String,
    /// `/registry/[<group>/]<resource>/[<namespace>/]<name>`
    pub key: String,
    /// Empty for a deletion.
    pub value: Vec<u8>,
}

/// A write that some promise is about.
pub enum Write {
    Pod(Arc<Pod>),
    PodGone(String),
    Set(Box<ConfigMapSet>),
    Report(Box<ConfigMapSetPodStatus>),
    /// A ConfigMap or Secret with a stamp.
    Files {
        meta: Box<ObjectMeta>,
        stamp: String,
    },
    FilesGone(String),
    Node {
        name: String,
        upset: Option<Upset>,
    },
    /// Of the reconciler's lease.
    Renewal,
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
pub fn follow() -> Result<Receiver<Entry>> {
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
    thread::spawn(move || -> Result<()> {
        for line in lines {
            let batch = serde_json::from_str::<Line>(&line)?.result;
            ensure!(!batch.canceled, "etcd ended the watch");
            for Event { kv } in batch.events {
                sender.send(Entry {
                    at: Instant::now(),
                    version: kv.mod_revision,
                    key: String::from_utf8(BASE64_STANDARD.decode(kv.key)?)?,
                    value: BASE64_STANDARD.decode(kv.value)?,
                })?;
            }
        }
        Ok(())
    });
    Ok(entries)
}

impl Entry {
    /// A write in one of these namespaces, which comes with it, or one that concerns them all.
    /// It waits while the API server is down.
    pub fn decode(&self, namespaces: &[String]) -> Option<(Option<&str>, Write)> {
        let mut parts = self.key.rsplit('/');
        let (name, namespace, resource) = (parts.next()?, parts.next()?, parts.next()?);
        let deleted = self.value.is_empty();
        match (resource, namespace, name) {
            ("leases", SYSTEM, names::RECONCILER) => return Some((None, Write::Renewal)),
            ("registry", "minions", _) if !deleted => {
                let upset = marks::upset(&self.object::<Node>("nodes", name).metadata);
                return Some((None, Write::Node { name: name.into(), upset }));
            }
            _ if namespaces.iter().any(|wanted| wanted == namespace) => {}
            _ => return None,
        }
        let collection = &format!("namespaces/{namespace}/{resource}");
        let write = match resource {
            "pods" if deleted => Write::PodGone(name.into()),
            "configmaps" | "secrets" if deleted => Write::FilesGone(name.into()),
            _ if deleted => return None,
            "pods" => Write::Pod(self.object::<Pod>(collection, name).into()),
            "configmaps" => {
                let ConfigMap { metadata, data, .. } = self.object(collection, name);
                Write::Files { meta: metadata.into(), stamp: data?.remove(FILES[0])? }
            }
            "secrets" => {
                let Secret { metadata, data, .. } = self.object(collection, name);
                Write::Files {
                    meta: metadata.into(),
                    stamp: String::from_utf8(data?.remove(FILES[0])?.0).ok()?,
                }
            }
            "configmapsets" => Write::Set(self.object(collection, name)),
            "configmapsetpodstatuses" => Write::Report(self.object(collection, name)),
            _ => return None,
        };
        Some((Some(namespace), write))
    }

    fn object<K: DeserializeOwned>(&self, collection: &str, name: &str) -> K {
        if self.value.starts_with(b"{") {
            return serde_json::from_slice(&self.value).expect("the stored object decodes");
        }
        let path = format!(
            "/api/v1/{collection}?fieldSelector=metadata.name%3D{name}&resourceVersion={}&resourceVersionMatch=Exact",
            self.version
        );
        let mut list = eventually(&path, || api::get(&path).ok()).body;
        serde_json::from_value(list["items"][0].take()).expect("the object existed at that version")
    }
}
