//! The readiness probe, by which a pod leaves its Services before a restart. A set drains the pod by keeping
//! an empty file in the state directory. The first probe that fails over it writes to it, so the file's time
//! is when the drain began to count, for the HTTP and the exec probe alike and across the agent's restarts.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use http::{Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use sluice_proto::layout::{READY_PATH, STATE_DIR};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::{Config, files, log};

pub const DRAINED: &str = "Sluice has drained this pod for a restart";
/// Past this many, the oldest connection is closed, so that idle ones cannot keep the kubelet out.
const CONNECTIONS: usize = 32;

fn drains(root: &Path) -> PathBuf {
    root.join(STATE_DIR).join("drains")
}

/// Whether the pod is ready. If it is not, the drains are noted as seen.
pub fn probe(root: &Path) -> bool {
    let held = fs::read_dir(drains(root)).into_iter().flatten().flatten();
    held.map(|entry| Drain(entry.path())).inspect(Drain::mark_seen).count() == 0
}

/// One set's hold on the pod's readiness.
pub struct Drain(PathBuf);

impl Drain {
    pub fn new(root: &Path, set: &str) -> Self {
        Self(drains(root).join(set))
    }

    pub fn is_held(&self) -> bool {
        self.0.exists()
    }

    /// Makes the pod unready. A drain that is already held keeps its clock.
    pub fn hold(&self) -> io::Result<()> {
        self.0.parent().map_or(Ok(()), files::create_dir)?;
        OpenOptions::new().append(true).create(true).open(&self.0).map(drop)
    }

    pub fn release(&self) {
        if let Err(error) = fs::remove_file(&self.0)
            && error.kind() != ErrorKind::NotFound
        {
            log::error("cannot end the drain", &[("error", &error.to_string())]);
        }
    }

    /// How long ago the probe first failed. A probe that has not come within `bound` is taken to have come then.
    pub fn age(&self, bound: Duration) -> Option<Duration> {
        let metadata = fs::metadata(&self.0).ok()?;
        let elapsed = metadata.modified().ok()?.elapsed().unwrap_or_default();
        if metadata.len() > 0 { Some(elapsed) } else { elapsed.checked_sub(bound) }
    }

    fn mark_seen(&self) {
        if let Ok(mut file) = OpenOptions::new().append(true).open(&self.0)
            && file.metadata().is_ok_and(|metadata| metadata.len() == 0)
        {
            // Unmarked, the drain counts from its bound.
            let _ = file.write_all(b"seen");
        }
    }
}

/// Answers the HTTP probe.
pub async fn serve(config: Arc<Config>, port: u16) -> Infallible {
    let address = match config.pod_ip {
        // The loopback address is a pod's address only when the agent runs outside a pod.
        Some(address) if address.is_loopback() => address,
        Some(IpAddr::V6(_)) => Ipv6Addr::UNSPECIFIED.into(),
        _ => Ipv4Addr::UNSPECIFIED.into(),
    };
    let listener = loop {
        match TcpListener::bind((address, port)).await {
            Ok(listener) => break listener,
            Err(error) => {
                let fields = [("port", &*port.to_string()), ("error", &error.to_string())];
                log::error("cannot listen for the readiness probe", &fields);
                sleep(Duration::from_secs(2)).await;
            }
        }
    };
    let (mut tasks, mut latest) = (JoinSet::new(), VecDeque::new());
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        while tasks.try_join_next().is_some() {}
        latest.push_back(tasks.spawn(answer(config.clone(), stream)));
        latest.retain(|task| !task.is_finished());
        if latest.len() > CONNECTIONS
            && let Some(oldest) = latest.pop_front()
        {
            oldest.abort();
        }
    }
}

async fn answer(config: Arc<Config>, stream: TcpStream) {
    let service = service_fn(|request| {
        let (status, body) = match request.uri().path() {
            READY_PATH if probe(&config.root) => (StatusCode::OK, "ready"),
            READY_PATH => (StatusCode::SERVICE_UNAVAILABLE, DRAINED),
            _ => (StatusCode::NOT_FOUND, "not found"),
        };
        let mut response = Response::new(format!("{body}\n"));
        *response.status_mut() = status;
        std::future::ready(Ok::<_, Infallible>(response))
    });
    let mut server = http1::Builder::new();
    let connection =
        server.keep_alive(false).max_buf_size(8192).serve_connection(TokioIo::new(stream), service);
    // A client that gives up is its own affair.
    let _ = timeout(Duration::from_secs(5), connection).await;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pod_is_unready_while_any_set_drains() {
        let root = tempfile::tempdir().unwrap();
        let [a, b] = ["a", "b"].map(|set| Drain::new(root.path(), set));
        assert!(probe(root.path()));
        a.hold().unwrap();
        b.hold().unwrap();
        a.release();
        assert!(!probe(root.path()));
        b.release();
        assert!(probe(root.path()));
    }

    #[test]
    fn drain_counts_from_the_first_failed_probe_or_from_its_bound() {
        let root = tempfile::tempdir().unwrap();
        let (drain, hour) = (Drain::new(root.path(), "a"), Duration::from_secs(3600));
        drain.hold().unwrap();
        assert_eq!(drain.age(hour), None);
        assert!(drain.age(Duration::ZERO).is_some());

        probe(root.path());
        let earlier = std::time::SystemTime::now() - hour;
        fs::File::options().append(true).open(&drain.0).unwrap().set_modified(earlier).unwrap();
        probe(root.path());
        drain.hold().unwrap();
        assert!(drain.age(hour) >= Some(hour));
    }
}
