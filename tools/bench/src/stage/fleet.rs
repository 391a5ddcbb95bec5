//! Pods without a kubelet. Each is an object that the webhook has injected, and the real agent as a task,
//! with its own token, files and TLS stream. This module plays the kubelet: it writes the status, and
//! projects the token and the starting revision.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::core::v1::Pod;
use kube::Client;
use serde_json::{Value, json};
use sluice_agent::Config;
use sluice_api::condition::Kind;
use sluice_api::{ConfigMapSet, ConfigMapSetStatus, names};
use sluice_proto::layout::{self, Layout};
use sluice_tests::{App, PodExt, Set, api, block_on, client, wait};
use tempfile::TempDir;
use tokio::task::JoinSet;

use super::bulk;
use super::edit::{Edit, Rollout, SetName};
use super::process::Process;

pub const PATIENCE: Duration = Duration::from_secs(600);

pub struct Fleet {
    pub sets: Vec<SetName>,
    pub members: Vec<Member>,
    /// What every set holds.
    edit: Edit,
    ca: String,
    agents: JoinSet<()>,
    /// On a tmpfs, like the volumes of a real agent.
    files: TempDir,
}

pub struct Member {
    pub set: SetName,
    pub pod: String,
    pub uid: String,
    config: Config,
}

impl Fleet {
    pub fn new(ca: &str) -> Self {
        sluice_agent::log::silence();
        let (files, agents) = (TempDir::new_in("/run").unwrap(), JoinSet::new());
        Self { sets: Vec::new(), members: Vec::new(), edit: Edit::new(), ca: ca.into(), agents, files }
    }

    /// Creates `HotUpdate` sets that move a tenth of their pods at a time.
    pub fn add_sets(&mut self, sets: &[SetName]) {
        let (client, mut spec) = (client(), self.edit.spec());
        spec["updateStrategy"] = json!({"maxUnavailable": "10%"});
        bulk::each(sets, async |set| {
            bulk::create(&client, &set.collection(), &Set::manifest(&set.name, spec.clone())).await;
        });
        self.sets.extend_from_slice(sets);
        wait_all("every set has a revision", |status| status.current_revision.is_some());
    }

    /// Creates a pod for each item. Their agents are not started.
    pub fn add_pods<'a>(&mut self, sets: impl IntoIterator<Item = &'a SetName>) {
        let client = client();
        let added = bulk::each(sets.into_iter().zip(self.members.len()..), async |(set, number)| {
            self.add_pod(&client, set, number).await
        });
        self.members.extend(added);
    }

    async fn add_pod(&self, client: &Client, set: &SetName, number: usize) -> Member {
        let (core, name) =
            (format!("/api/v1/namespaces/{}", set.namespace), format!("{}-{number}", set.name));
        let created = bulk::create(client, &format!("{core}/pods"), &application(&set.name).pod(&name)).await;
        let pod: Pod = serde_json::from_slice(&created).unwrap();
        bulk::merge(client, &format!("{core}/pods/{name}/status"), &running(number)).await;
        let request = json!({"spec": {
            "audiences": [names::HUB_AUDIENCE],
            "expirationSeconds": 86_400,
            "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": pod.uid()},
        }});
        let token = bulk::create(client, &format!("{core}/serviceaccounts/default/token"), &request).await;
        let token = serde_json::from_slice::<TokenRequest>(&token).unwrap().status.unwrap().token;

        let config = Config::new(self.files.path().join(pod.uid()), injected_layout(&pod), None);
        let hub = config.root.join(layout::HUB_DIR);
        project(&hub, layout::TOKEN_FILE, &token);
        project(&hub, layout::CA_FILE, &self.ca);
        project(&layout::seed_dir(&config.root, &set.name, 0), "config", &self.edit.content);
        sluice_agent::seed(&config.root, &config.layout).unwrap();
        Member { set: set.clone(), pod: name, uid: pod.uid().into(), config }
    }

    /// Starts the agents that are not running, and waits until every set counts its pods as updated.
    pub fn connect(&mut self, hub: &Process) {
        for member in &self.members[self.agents.len()..] {
            let agent = sluice_agent::run(member.config.clone());
            let task = async { panic!("an agent has ended: {:?}", agent.await) };
            self.agents.spawn_on(task, api::RUNTIME.handle());
        }
        self.wait_streams(hub);
        self.wait_settled();
    }

    pub fn wait_streams(&self, hub: &Process) {
        let all = || hub.metric("sluice_hub_streams") == self.members.len() as f64;
        wait::within(PATIENCE, "every agent has a stream", || all().then_some(()));
    }

    pub fn wait_settled(&self) {
        let each = self.pods_per_set();
        wait_all("every agent is connected", |status| {
            status.is(Kind::Ready)
                && status.is(Kind::AgentsConnected)
                && status.updated_replicas as usize == each
        });
    }

    /// Ends the agents. Their files stay.
    pub fn disconnect(&mut self) {
        block_on(self.agents.shutdown());
    }

    /// Edits every set, and waits until all are Ready.
    pub fn roll_out(&mut self) -> Rollout {
        self.edit = Edit::new();
        let rollout = self.edit.roll_out(&self.sets, self.pods_per_set());
        for member in &self.members {
            let file = fs::read_to_string(member.file()).unwrap();
            assert!(file == self.edit.content, "the set is Ready, but {} has an old file", member.pod);
        }
        rollout
    }

    fn pods_per_set(&self) -> usize {
        self.members.len() / self.sets.len()
    }
}

impl Member {
    /// The file that the application would read.
    pub fn file(&self) -> PathBuf {
        layout::view_dir(&self.config.root, &self.set.name, 0).join("config")
    }
}

/// An application with the labels and resources that a chart usually gives it.
pub fn application(name: &str) -> App {
    App::new(name, 1)
        .label("app.kubernetes.io/name", name)
        .label("app.kubernetes.io/instance", "production")
        .label("pod-template-hash", "7d9c6b5f48")
        .container(json!({"resources": {"requests": {"cpu": "100m", "memory": "128Mi"}}}))
}

fn wait_all(what: &str, condition: impl Fn(&ConfigMapSetStatus) -> bool) {
    let sets = kube::Api::<ConfigMapSet>::all(client());
    wait::within(PATIENCE, what, || {
        let sets = block_on(sets.list(&Default::default())).unwrap();
        sets.iter().all(|set| set.status.as_ref().is_some_and(&condition)).then_some(())
    });
}

fn injected_layout(pod: &Pod) -> Layout {
    let containers = pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten());
    let mut variables = containers.flat_map(|container| container.env.iter().flatten());
    let variable = variables.find(|variable| variable.name == layout::ENV).expect("the pod is injected");
    serde_json::from_str(variable.value.as_deref().unwrap_or_default()).unwrap()
}

fn project(directory: &Path, name: &str, content: &str) {
    fs::create_dir_all(directory).and_then(|()| fs::write(directory.join(name), content)).unwrap();
}

/// The status that a kubelet gives an injected pod once it is Ready.
pub fn running(number: usize) -> Value {
    let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
    let container = |name: &str, state: Value| {
        json!({
            "name": name,
            "image": "localhost/busybox:1",
            "imageID": format!("localhost/busybox@sha256:{}", names::short_hash(name, 64)),
            "containerID": format!("containerd://{}", names::short_hash(&format!("{name}{number}"), 64)),
            "ready": true,
            "started": state["running"].is_object(),
            "restartCount": 0,
            "state": state,
        })
    };
    let started = |name| container(name, json!({"running": {"startedAt": now}}));
    let done =
        json!({"terminated": {"exitCode": 0, "reason": "Completed", "startedAt": now, "finishedAt": now}});
    let conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"]
        .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": now}));
    json!({"status": {
        "phase": "Running",
        "podIP": std::net::Ipv4Addr::from_bits((10 << 24) + 1 + number as u32),
        "startTime": now,
        "conditions": conditions,
        "initContainerStatuses": [container(names::SEED_CONTAINER, done), started(names::AGENT_CONTAINER)],
        "containerStatuses": [started("main")],
    }})
}
