//! A private etcd, API server and controller manager with no node, for tests of what is cluster-wide,
//! such as webhook configurations and Helm releases. It borrows the cluster's certificates.

use std::cell::RefCell;
use std::fs;

use kube::Client;
use tempfile::TempDir;

use crate::server::free_port;
use crate::{Daemon, api, cluster_state, until};

thread_local! {
    static ENTERED: RefCell<Option<(String, Client)>> = const { RefCell::new(None) };
}

/// The kubeconfig and the client of this thread's private control plane, if it has one.
pub(crate) fn entered() -> Option<(String, Client)> {
    ENTERED.with_borrow(Clone::clone)
}

/// While it lives, every call of the harness on the thread that started it goes to this control plane,
/// and so do the programs that it runs.
pub struct ControlPlane {
    /// The path of the administrator's kubeconfig.
    pub kubeconfig: String,
    daemons: Vec<Daemon>,
    directory: TempDir,
}

impl ControlPlane {
    #[track_caller]
    pub fn start() -> Self {
        let mut plane = Self::api_server("kube-apiserver");
        let home = plane.directory.path().display().to_string();
        plane.run(&format!(
            "kube-controller-manager --kubeconfig {home}/kubeconfig --leader-elect=false --secure-port 0
                --root-ca-file {home}/pki/ca.crt --service-account-private-key-file {home}/pki/sa.key
                --flex-volume-plugin-dir {home}/flexvolume --kube-api-qps 200 --kube-api-burst 400"
        ));
        plane.wait_for("/api/v1/namespaces/default/serviceaccounts/default");
        plane
    }

    /// Only etcd and this build of the API server.
    #[track_caller]
    pub fn api_server(program: &str) -> Self {
        let directory = TempDir::new_in("/run").unwrap();
        let (home, pki) = (directory.path().display().to_string(), cluster_state().join("pki"));
        let [etcd, peer, port] = [(); 3].map(|()| free_port());
        let kubeconfig = format!("{home}/kubeconfig");
        let shared = fs::read_to_string(cluster_state().join("super-admin.conf")).unwrap();
        fs::write(&kubeconfig, shared.replace(":6443", &format!(":{port}"))).unwrap();
        // The checkout's path may have spaces, which the command lines below cannot.
        std::os::unix::fs::symlink(pki, format!("{home}/pki")).unwrap();
        ENTERED.set(Some((kubeconfig.clone(), api::connect(&kubeconfig))));

        let mut plane = Self { kubeconfig, daemons: Vec::new(), directory };
        plane.run(&format!(
            "etcd --data-dir {home}/etcd --listen-peer-urls http://127.0.0.1:{peer}
                --listen-client-urls http://127.0.0.1:{etcd} --advertise-client-urls http://127.0.0.1:{etcd}"
        ));
        plane.run(&format!(
            "{program} --etcd-servers http://127.0.0.1:{etcd} --secure-port {port}
                --service-cluster-ip-range 10.97.0.0/16 --authorization-mode RBAC --client-ca-file {home}/pki/ca.crt
                --tls-cert-file {home}/pki/apiserver.crt --tls-private-key-file {home}/pki/apiserver.key
                --service-account-key-file {home}/pki/sa.pub --service-account-signing-key-file {home}/pki/sa.key
                --service-account-issuer https://kubernetes.default.svc.cluster.local"
        ));
        plane.wait_for("/readyz");
        plane
    }

    fn run(&mut self, line: &str) {
        let words: Vec<_> = line.split_whitespace().collect();
        self.daemons.push(Daemon::start(words[0], &words[1..]));
    }

    #[track_caller]
    fn wait_for(&mut self, path: &str) {
        until(&format!("the control plane serves {path}"), || {
            for daemon in &mut self.daemons {
                assert!(daemon.exit_code().is_none(), "a component exited:\n{}", daemon.output());
            }
            api::get(path).is_ok()
        });
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        ENTERED.set(None);
    }
}
