//! etcd, the API server, the controller manager and the scheduler. kubeadm only makes the certificates.

use std::fs;

use anyhow::Result;
use serde_json::json;

use super::init::{Components, run};
use super::{NODE_ADDRESS, State};

pub fn start(components: &mut Components, state: &State) -> Result<()> {
    // On a tmpfs, where syncing costs nothing.
    components.start(
        "etcd --data-dir /run/etcd --listen-client-urls http://127.0.0.1:2379
            --advertise-client-urls http://127.0.0.1:2379",
    )?;
    write_credentials(state)?;
    components.start(&format!(
        "kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address {NODE_ADDRESS}
            --service-cluster-ip-range 10.96.0.0/16 --authorization-mode Node,RBAC --allow-privileged
            --client-ca-file pki/ca.crt --tls-cert-file pki/apiserver.crt --tls-private-key-file pki/apiserver.key
            --service-account-key-file pki/sa.pub --service-account-signing-key-file pki/sa.key
            --service-account-issuer https://kubernetes.default.svc.cluster.local
            --kubelet-client-certificate pki/apiserver-kubelet-client.crt
            --kubelet-client-key pki/apiserver-kubelet-client.key --kubelet-preferred-address-types InternalIP"
    ))?;
    components.await_success("kube-apiserver", "kubectl get --raw /readyz")?;
    components.start(
        "kube-controller-manager --kubeconfig super-admin.conf --leader-elect=false --secure-port 0
            --root-ca-file pki/ca.crt --service-account-private-key-file pki/sa.key
            --flex-volume-plugin-dir /run/flexvolume --kube-api-qps 200 --kube-api-burst 400",
    )?;
    components.start("kube-scheduler --kubeconfig super-admin.conf --leader-elect=false --secure-port 0")
}

fn write_credentials(state: &State) -> Result<()> {
    let init = json!({
        "apiVersion": "kubeadm.k8s.io/v1beta4",
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": NODE_ADDRESS},
        "nodeRegistration": {"name": "node", "criSocket": "unix:///run/containerd/containerd.sock"},
    });
    let cluster = json!({
        "apiVersion": "kubeadm.k8s.io/v1beta4",
        "kind": "ClusterConfiguration",
        "kubernetesVersion": run("kubeadm version --output short")?.trim(),
        "encryptionAlgorithm": "ECDSA-P256",
        "certificatesDir": state.directory().join("pki"),
    });
    fs::write("kubeadm.yaml", format!("---\n{init}\n---\n{cluster}\n"))?;
    run("kubeadm init phase certs all --config kubeadm.yaml")?;
    run("kubeadm init phase kubeconfig super-admin --config kubeadm.yaml --kubeconfig-dir .")?;
    Ok(())
}
