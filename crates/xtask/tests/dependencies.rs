//! Crates are cut by what they may depend on. These are the rules of docs/architecture.md, checked on
//! each crate's whole tree as it is built alone.

use std::collections::BTreeSet;
use std::process::Command;

fn tree(package: &str) -> BTreeSet<String> {
    let output = Command::new(env!("CARGO"))
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args(["tree", "--locked", "--edges=normal", "--prefix=none", "--package", package])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let listing = String::from_utf8(output.stdout).unwrap();
    listing.lines().skip(1).filter_map(|line| line.split(' ').next()).map(str::to_owned).collect()
}

#[test]
fn no_crate_depends_on_what_it_must_not() {
    // A name stands for every crate that begins with it.
    let rules: &[(&str, &[&str])] = &[
        ("sluice-api", &["sluice-", "kube-client", "tokio"]),
        ("sluice-adoption", &["sluice-rollout", "sluice-revision", "kube-client", "tokio"]),
        ("sluice-api-gen", &["sluice-tests", "kube-client", "tokio"]),
        ("sluice-revision", &["sluice-rollout", "kube-client", "kube-runtime", "hyper", "tonic", "tokio"]),
        ("sluice-rollout", &["sluice-revision", "kube-client", "kube-runtime", "hyper", "tonic", "tokio"]),
        ("sluice-index", &["sluice-hub", "sluice-proto"]),
        ("sluice-proto", &["kube", "k8s-openapi"]),
        ("sluice-runtime", &["sluice-"]),
        ("sluice-webhook", &["sluice-reconciler", "sluice-hub"]),
        ("sluice-syncer", &["sluice-reconciler", "sluice-hub"]),
        ("sluice-agent", &["kube", "k8s-openapi", "sluice-api", "sluice-runtime"]),
        ("xtask", &["sluice-", "kube", "k8s-openapi", "tokio"]),
    ];
    for (package, forbidden) in rules {
        let mut found = tree(package);
        found.retain(|name| forbidden.iter().any(|prefix| name.starts_with(prefix)));
        assert!(found.is_empty(), "{package} depends on {found:?}");
    }
}

#[test]
fn tree_includes_indirect_dependencies() {
    assert!(tree("sluice-reconciler").contains("kube-client"));
}
