//! A pod with the sets `web` and `other`. Each has one file, which holds its revision's name, and starts on A.

use std::fs;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use sluice_agent::{Config, Patience};
use sluice_proto::layout::{self, CA_FILE, HUB_DIR, Layout, Modes, READY_PATH, TOKEN_FILE};
use sluice_proto::v1::assignment::Effect;
use sluice_proto::v1::{Assignment, File, Payload, View};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::hub::{Hub, NAME, Stream};

pub const POD_IP: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);
pub const NEVER: Duration = Duration::from_secs(3600);
pub const SOON: Duration = Duration::from_millis(50);

pub struct Pod {
    pub config: Config,
    pub hub: Hub,
    agent: JoinSet<()>,
    root: TempDir,
}

impl Pod {
    /// Seeded, with no agent yet. None of the agent's own limits passes unless a test shortens it.
    pub async fn new() -> Self {
        Self::with_runners(Vec::new()).await
    }

    pub async fn with_runners(runners: Vec<String>) -> Self {
        sluice_agent::log::silence();
        let (root, hub) = (tempfile::tempdir().unwrap(), Hub::start().await);
        let sets = ["web", "other"].map(|name| {
            let dir = layout::seed_dir(root.path(), name, 0);
            fs::create_dir_all(&dir).unwrap();
            fs::write(dir.join("config"), "A").unwrap();
            layout::Set { name: name.into(), revision: "A".into(), views: vec![Modes::default()] }
        });
        let layout = Layout { hub: format!("{NAME}:8443"), ready_port: None, sets: sets.into(), runners };
        fs::create_dir(root.path().join(layout::BIN_DIR)).unwrap();
        sluice_agent::seed(root.path(), &layout).unwrap();
        let patience = Patience {
            quiet: NEVER,
            retry: SOON,
            survival: SOON,
            worker: NEVER,
            init: NEVER,
            keepalive: NEVER,
            hub: NEVER,
            probe: NEVER,
            request: NEVER,
            rest: NEVER,
            start: Duration::ZERO,
            replacement: NEVER,
        };
        let config = Config::new(root.path(), layout, Some(POD_IP.into()));
        let config = Config { hub_address: Some(hub.address), patience, ..config };
        let pod = Self { config, hub, agent: JoinSet::new(), root };
        pod.mount(TOKEN_FILE, "first\n");
        pod.mount(CA_FILE, &pod.hub.ca);
        pod
    }

    pub fn mount(&self, name: &str, content: &str) {
        let dir = self.root.path().join(HUB_DIR);
        fs::create_dir_all(&dir).unwrap();
        fs::write(dir.join(name), content).unwrap();
    }

    pub fn start(&mut self) {
        let agent = sluice_agent::run(self.config.clone());
        self.agent.spawn(async { panic!("the agent ended: {:?}", agent.await) });
    }

    /// Kills the agent, if there is one, and starts another.
    pub async fn connect(&mut self) -> Stream {
        self.agent.shutdown().await;
        self.start();
        self.hub.accept().await
    }

    pub fn path(&self, set: &str) -> PathBuf {
        layout::view_dir(self.root.path(), set, 0).join("config")
    }

    pub fn file(&self) -> String {
        fs::read_to_string(self.path("web")).unwrap()
    }

    pub fn with_probe(mut self) -> Self {
        let free = std::net::TcpListener::bind((POD_IP, 0)).unwrap();
        self.config.layout.ready_port = Some(free.local_addr().unwrap().port());
        self
    }

    /// Asks as the kubelet does.
    pub async fn is_ready(&self) -> bool {
        let mut stream = TcpStream::connect((POD_IP, self.config.layout.ready_port.unwrap())).await.unwrap();
        stream.write_all(format!("GET {READY_PATH} HTTP/1.1\r\nHost: pod\r\n\r\n").as_bytes()).await.unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await.unwrap();
        assert!(answer.starts_with("HTTP/1.1 200") || answer.starts_with("HTTP/1.1 503"), "{answer}");
        answer.starts_with("HTTP/1.1 200")
    }

    pub async fn wait_ready(&self) {
        let ready = async {
            while !self.is_ready().await {
                tokio::time::sleep(SOON).await;
            }
        };
        tokio::time::timeout(crate::LIMIT, ready).await.expect("the pod stayed drained");
    }
}

pub fn payload(path: &str, content: &str) -> Payload {
    Payload::new(
        vec![content.to_owned().into()],
        vec![View { files: vec![File { path: path.into(), content: 0 }] }],
    )
}

pub fn assignment(number: u32, revision: &str, effect: Option<Effect>) -> Assignment {
    let payload = Some(payload("config", revision));
    Assignment {
        set: "web".into(),
        number,
        revision: revision.into(),
        payload,
        effect,
        ..Assignment::default()
    }
}
