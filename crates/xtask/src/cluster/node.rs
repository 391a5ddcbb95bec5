//! containerd, the kubelet, kube-proxy and CoreDNS. They write to fixed paths and kernel settings, which
//! are covered by mounts first so that nothing reaches the host.

use std::path::Path;
use std::{fmt, fs};

use anyhow::Result;
use serde_json::json;

use super::init::{Components, run};
use super::network::POD_NETWORK;
use super::{NODE_ADDRESS, State};

/// A node, counted from 1. It displays as its name.
#[derive(Clone, Copy, PartialEq)]
pub struct Node(pub u8);

impl Node {
    /// The one that also runs the control plane.
    pub const FIRST: Self = Self(1);

    pub fn all(count: u8) -> impl Iterator<Item = Self> {
        (1..=count).map(Self)
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::FIRST { f.write_str("node") } else { write!(f, "node{}", self.0) }
    }
}

/// Settings of the whole machine that the kubelet rewrites unless they have these values.
const KERNEL_SETTINGS: [(&str, u32); 6] = [
    ("vm/overcommit_memory", 1),
    ("vm/panic_on_oom", 0),
    ("kernel/panic", 10),
    ("kernel/panic_on_oops", 1),
    ("kernel/keys/root_maxkeys", 1_000_000),
    ("kernel/keys/root_maxbytes", 25_000_000),
];

pub fn start(components: &mut Components, state: &State, node: Node) -> Result<()> {
    shield_host()?;
    configure_containerd(state, node)?;
    components.start("containerd --config containerd.toml")?;
    components.await_success("containerd", "ctr version")?;
    configure_kubelet()?;
    components.start(&format!(
        "kubelet --config kubelet.json --kubeconfig super-admin.conf --hostname-override {node}
            --node-ip {} --housekeeping-interval 60s",
        node.address()
    ))?;
    components.start(&format!(
        "kube-proxy --kubeconfig super-admin.conf --hostname-override {node} --oom-score-adj 0
            --cluster-cidr {POD_NETWORK} --conntrack-max-per-core 0"
    ))
}

pub fn start_dns(components: &mut Components) -> Result<()> {
    fs::write("Corefile", ".:53 {\n  kubernetes cluster.local {\n    kubeconfig super-admin.conf\n  }\n}\n")?;
    components.start("coredns -conf Corefile")
}

fn shield_host() -> Result<()> {
    for (index, (setting, value)) in KERNEL_SETTINGS.iter().enumerate() {
        if Path::new("/proc/sys").join(setting).exists() {
            fs::write(format!("/run/sluice/setting{index}"), format!("{value}\n"))?;
            run(&format!("mount --bind /run/sluice/setting{index} /proc/sys/{setting}"))?;
        }
    }
    for name in ["lib", "log"] {
        let (upper, work) = (format!("/run/overlay/{name}"), format!("/run/overlay/{name}-work"));
        fs::create_dir_all(&upper)?;
        fs::create_dir_all(&work)?;
        run(&format!(
            "mount -t overlay -o lowerdir=/var/{name},upperdir={upper},workdir={work} overlay /var/{name}"
        ))?;
    }
    for (source, target) in [
        ("kubelet", "/var/lib/kubelet"),
        ("images", "/var/lib/containerd"),
        ("containerd", "/run/containerd"),
        ("cni", "/var/lib/cni"),
        ("log/pods", "/var/log/pods"),
        ("log/containers", "/var/log/containers"),
    ] {
        fs::create_dir_all(source)?;
        fs::create_dir_all(target)?;
        run(&format!("mount --bind {source} {target}"))?;
    }
    Ok(())
}

fn configure_containerd(state: &State, node: Node) -> Result<()> {
    let network = json!({
        "cniVersion": "0.4.0",
        "name": "pods",
        "plugins": [{
            "type": "bridge",
            "bridge": "pods",
            "hairpinMode": true,
            "ipam": {
                "type": "host-local",
                "ranges": [[{"subnet": node.pod_network(), "gateway": node.address()}]],
                "routes": [{"dst": "0.0.0.0/0", "gw": node.address()}],
            },
        }],
    });
    fs::create_dir("/run/sluice/cni")?;
    fs::write("/run/sluice/cni/pods.conflist", network.to_string())?;
    // Without CAP_SYS_RESOURCE no process may lower its OOM score, hence `restrict_oom_score_adj`.
    let config = format!(
        r#"version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "/run/sluice/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {{ bin_dir = {}, conf_dir = "/run/sluice/cni" }}
"#,
        json!(state.tools())
    );
    Ok(fs::write("containerd.toml", config)?)
}

fn configure_kubelet() -> Result<()> {
    let config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "authentication": {"x509": {"clientCAFile": "pki/ca.crt"}},
        "authorization": {"mode": "AlwaysAllow"},
        "clusterDNS": [NODE_ADDRESS],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "volumePluginDir": "/run/flexvolume",
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "failSwapOn": false,
        "oomScoreAdj": 0,
        "maxPods": 250,
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "100Mi"},
    });
    Ok(fs::write("kubelet.json", config.to_string())?)
}
