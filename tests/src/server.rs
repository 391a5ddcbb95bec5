//! Servers that a test starts beside the cluster's components, and that stop when they are dropped.

use std::fs::{self, File};
use std::ops::Range;
use std::process::Child;
use std::sync::Arc;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use crate::lock::{self, Hold};
use crate::{NODE_ADDRESS, Program, api, http, until};

/// A port that no other test of this cluster is given. It is above those of the cluster's components, and
/// below the ephemeral range, so that no connection takes it meanwhile.
pub fn free_port() -> u16 {
    const PORTS: Range<u16> = 20000..30000;
    let (_turn, counter) = (lock::named("ports"), crate::cluster_state().join("last-port"));
    let last = fs::read_to_string(&counter).ok().and_then(|last| last.parse::<u16>().ok());
    let port = last.map(|last| last + 1).filter(|next| PORTS.contains(next)).unwrap_or(PORTS.start);
    fs::write(counter, port.to_string()).unwrap();
    port
}

/// A program in the background. It dies with the thread that started it, even if the test is killed.
pub struct Daemon {
    child: Child,
    log: NamedTempFile,
}

impl Daemon {
    pub fn start(program: &str, arguments: &[&str]) -> Self {
        let log = NamedTempFile::new().unwrap();
        let output = || log.as_file().try_clone().unwrap();
        let Program(mut command) = Program::new("setpriv");
        command.args(["--pdeathsig=KILL", program]).args(arguments);
        let child = command.stdout(output()).stderr(output()).spawn().unwrap();
        Self { child, log }
    }

    /// Both output streams so far.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Its exit code once it has ended, or -1 if a signal ended it.
    pub fn exit_code(&mut self) -> Option<i32> {
        self.child.try_wait().unwrap().map(|status| status.code().unwrap_or(-1))
    }

    #[track_caller]
    fn serving(mut self, address: &str, path: &str) -> Self {
        until(&format!("{address} answers"), || {
            assert!(self.exit_code().is_none(), "the server exited:\n{}", self.output());
            http::get(address, path).is_ok_and(|response| response.status == 200)
        });
        self
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The Prometheus that the reconciler asks. There is one address for it, so tests take turns.
pub struct Prometheus {
    daemon: Option<Daemon>,
    directory: TempDir,
    _turn: File,
    _hold: Arc<Hold>,
}

impl Prometheus {
    /// Takes the turn without starting the server, for a test that needs it to be unreachable.
    pub fn reserve() -> Self {
        let hold = lock::shared();
        Self {
            daemon: None,
            directory: TempDir::new().unwrap(),
            _turn: lock::named("prometheus"),
            _hold: hold,
        }
    }

    #[track_caller]
    pub fn start(config: impl ToString) -> Self {
        let mut prometheus = Self::reserve();
        prometheus.run(config);
        prometheus
    }

    /// Starts the server, or restarts it with another configuration. Its data stays.
    #[track_caller]
    pub fn run(&mut self, config: impl ToString) {
        self.stop();
        let directory = self.directory.path().display();
        fs::write(format!("{directory}/config.yaml"), config.to_string()).unwrap();
        let arguments = [
            &format!("--config.file={directory}/config.yaml"),
            &format!("--storage.tsdb.path={directory}/data"),
            &format!("--web.listen-address={}", Self::address()),
            "--web.enable-lifecycle",
        ];
        self.daemon = Some(Daemon::start("prometheus", &arguments).serving(&Self::address(), "/-/ready"));
    }

    pub fn stop(&mut self) {
        self.daemon = None;
    }

    pub fn address() -> String {
        format!("{NODE_ADDRESS}:9090")
    }

    /// The `result` of an instant query, which must be valid.
    #[track_caller]
    pub fn query(&self, query: &str) -> Vec<Value> {
        let response =
            http::get(&Self::address(), &format!("/api/v1/query?query={}", api::escape(query))).unwrap();
        assert_eq!(response.status, 200, "{query}: {}", response.body);
        api::decode(serde_json::from_str::<Value>(&response.body).unwrap()["data"]["result"].take())
    }
}

/// An image registry on a port of its own. containerd speaks plain HTTP to `localhost`.
pub struct Registry {
    /// `localhost:<port>`.
    pub address: String,
    daemon: Option<Daemon>,
    directory: TempDir,
}

impl Registry {
    #[track_caller]
    pub fn start() -> Self {
        let port = free_port();
        let directory = TempDir::new().unwrap();
        let config = json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": directory.path().join("data")}},
            "http": {"addr": format!("127.0.0.1:{port}")},
        });
        fs::write(directory.path().join("config.yaml"), config.to_string()).unwrap();
        let mut registry = Self { address: format!("localhost:{port}"), daemon: None, directory };
        registry.resume();
        registry
    }

    pub fn stop(&mut self) {
        self.daemon = None;
    }

    /// Starts it again, with the images that it had.
    #[track_caller]
    pub fn resume(&mut self) {
        self.stop();
        let config = self.directory.path().join("config.yaml").display().to_string();
        self.daemon =
            Some(Daemon::start("docker-registry", &["serve", &config]).serving(&self.address, "/v2/"));
    }

    /// Pushes an image that the node has as `name:tag`, and returns the reference to pull it by.
    #[track_caller]
    pub fn push(&self, local: &str, name_and_tag: &str) -> String {
        let remote = format!("{}/{name_and_tag}", self.address);
        Program::new("ctr").args(&["images", "push", "--plain-http", &remote, local]).succeeds();
        remote
    }

    /// The digest that `name:tag` stands for now.
    #[track_caller]
    pub fn digest(&self, name_and_tag: &str) -> String {
        let image = format!("docker://{}/{name_and_tag}", self.address);
        let inspect = ["--insecure-policy", "inspect", "--tls-verify=false", "--format={{.Digest}}", &image];
        Program::new("skopeo").args(&inspect).succeeds().trim().to_owned()
    }
}
