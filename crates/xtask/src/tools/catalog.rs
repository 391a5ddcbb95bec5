//! The outside programs that the tasks need, and where each can be had.

/// Programs that come from one place together, so that their versions match.
pub struct Tool {
    pub programs: &'static [&'static str],
    /// Added to the programs' names, so that a second version can stand beside the first.
    pub suffix: &'static str,
    pub installed: Installed,
    pub source: Source,
}

/// Where a copy that the host already has is accepted from.
pub enum Installed {
    OnPath,
    In(&'static [&'static str]),
    /// The tests rely on the very build that the source has.
    Never,
}

pub enum Source {
    /// conda-forge's packages, or else the project's own release.
    Upstream {
        conda: &'static [&'static str],
        release: Release,
    },
    Debian(&'static [&'static str]),
}

/// A pinned download and the checksum file published with it. `{arch}` is Go's name for the
/// architecture and `{machine}` is Rust's; with `{program}` there is one download for each program.
pub struct Release {
    pub url: &'static str,
    pub checksums: &'static str,
}

impl Tool {
    /// What the programs are called in the `bin` directory.
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.programs.iter().map(|program| format!("{program}{}", self.suffix))
    }
}

const fn debian(programs: &'static [&'static str], packages: &'static [&'static str]) -> Tool {
    Tool { programs, suffix: "", installed: Installed::OnPath, source: Source::Debian(packages) }
}

const fn upstream(
    programs: &'static [&'static str],
    conda: &'static [&'static str],
    url: &'static str,
    checksums: &'static str,
) -> Tool {
    let source = Source::Upstream { conda, release: Release { url, checksums } };
    Tool { programs, suffix: "", installed: Installed::OnPath, source }
}

pub const KUBERNETES: Tool = upstream(
    &[
        "kube-apiserver",
        "kube-controller-manager",
        "kube-scheduler",
        "kubelet",
        "kube-proxy",
        "kubeadm",
        "kubectl",
    ],
    &["kubernetes-server=1.34.3", "kubernetes-client=1.34.3"],
    "https://dl.k8s.io/release/v1.34.3/bin/linux/{arch}/{program}",
    "https://dl.k8s.io/release/v1.34.3/bin/linux/{arch}/{program}.sha256",
);

/// A version's number, and its programs. kubeadm only makes certificates, so any will do.
macro_rules! kubernetes {
    ($minor:literal, $patch:literal) => {{
        let tool = upstream(
            &[
                "kube-apiserver",
                "kube-controller-manager",
                "kube-scheduler",
                "kubelet",
                "kube-proxy",
                "kubectl",
            ],
            &[
                concat!("kubernetes-server=", $minor, ".", $patch),
                concat!("kubernetes-client=", $minor, ".", $patch),
            ],
            concat!("https://dl.k8s.io/release/v", $minor, ".", $patch, "/bin/linux/{arch}/{program}"),
            concat!("https://dl.k8s.io/release/v", $minor, ".", $patch, "/bin/linux/{arch}/{program}.sha256"),
        );
        (
            concat!($minor, ".", $patch),
            Tool { suffix: concat!("-", $minor), installed: Installed::Never, ..tool },
        )
    }};
}

/// Every Kubernetes that Sluice supports, oldest first.
pub const KUBERNETES_VERSIONS: &[(&str, Tool)] = &[
    kubernetes!("1.30", 3),
    kubernetes!("1.31", 4),
    kubernetes!("1.32", 3),
    kubernetes!("1.33", 4),
    kubernetes!("1.34", 3),
];

pub const OLDEST_API_SERVER: Tool = Tool { programs: &["kube-apiserver"], ..kubernetes!("1.30", 3).1 };

pub const HELM: Tool = upstream(
    &["helm"],
    &["kubernetes-helm=4"],
    "https://get.helm.sh/helm-v4.2.0-linux-{arch}.tar.gz",
    "https://get.helm.sh/helm-v4.2.0-linux-{arch}.tar.gz.sha256sum",
);

const ETCD: Tool = upstream(
    &["etcd"],
    &["etcd"],
    "https://github.com/etcd-io/etcd/releases/download/v3.5.21/etcd-v3.5.21-linux-{arch}.tar.gz",
    "https://github.com/etcd-io/etcd/releases/download/v3.5.21/SHA256SUMS",
);

const RUNC: Tool = upstream(
    &["runc"],
    &["runc"],
    "https://github.com/opencontainers/runc/releases/download/v1.4.1/runc.{arch}",
    "https://github.com/opencontainers/runc/releases/download/v1.4.1/runc.sha256sum",
);

const COREDNS: Tool = upstream(
    &["coredns"],
    &["coredns"],
    "https://github.com/coredns/coredns/releases/download/v1.11.3/coredns_1.11.3_linux_{arch}.tgz",
    "https://github.com/coredns/coredns/releases/download/v1.11.3/coredns_1.11.3_linux_{arch}.tgz.sha256",
);

/// Not taken from PATH, where `bridge` is iproute2's.
const CNI: Tool = Tool {
    installed: Installed::In(&["/opt/cni/bin", "/usr/lib/cni"]),
    ..upstream(
        &["bridge", "host-local", "loopback"],
        &["cni-plugins"],
        "https://github.com/containernetworking/plugins/releases/download/v1.3.0/cni-plugins-linux-{arch}-v1.3.0.tgz",
        "https://github.com/containernetworking/plugins/releases/download/v1.3.0/cni-plugins-linux-{arch}-v1.3.0.tgz.sha256",
    )
};

pub const CARGO_DENY: Tool = upstream(
    &["cargo-deny"],
    &["cargo-deny=0.19"],
    "https://github.com/EmbarkStudios/cargo-deny/releases/download/0.19.0/cargo-deny-0.19.0-{machine}-unknown-linux-musl.tar.gz",
    "https://github.com/EmbarkStudios/cargo-deny/releases/download/0.19.0/cargo-deny-0.19.0-{machine}-unknown-linux-musl.tar.gz.sha256",
);

pub const SKOPEO: Tool = debian(&["skopeo"], &["skopeo"]);

/// What goes into the busybox and nginx images.
pub const IMAGE_CONTENTS: Tool = Tool {
    installed: Installed::Never,
    ..debian(&["busybox", "nginx"], &["busybox-static", "nginx", "nginx-common"])
};

/// Everything that the embedded cluster and the tests in it run.
pub const CLUSTER: &[Tool] = &[
    KUBERNETES,
    HELM,
    ETCD,
    RUNC,
    COREDNS,
    CNI,
    debian(&["containerd", "containerd-shim-runc-v2", "ctr"], &["containerd"]),
    debian(&["ip"], &["iproute2"]),
    debian(&["iptables", "iptables-save", "iptables-restore"], &["iptables"]),
    debian(&["prometheus", "promtool"], &["prometheus"]),
    debian(&["docker-registry"], &["docker-registry"]),
    debian(&["lua5.1"], &["lua5.1"]),
    SKOPEO,
    IMAGE_CONTENTS,
];
