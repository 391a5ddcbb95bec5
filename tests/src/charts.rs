//! The Helm commands of docs/install.md, with each chart as a release of its own.

use crate::{Program, SYSTEM, Service, cluster_state};

const CRDS: &str = "sluice-crds";

/// To the checkout's charts, with the values that xtask has left in the cluster's state directory.
pub fn upgrade(flags: &[&str]) {
    helm(&["upgrade", CRDS, &format!("charts/{CRDS}")]);
    for service in Service::ALL {
        let name = service.name();
        let values = cluster_state().join(format!("{name}.values.json"));
        let chart = format!("charts/{name}");
        replace(service, &[&["upgrade", name, &chart, "--values", values.to_str().unwrap()], flags].concat());
    }
}

pub fn roll_back() {
    for service in Service::ALL.into_iter().rev() {
        replace(service, &["rollback", service.name()]);
    }
    helm(&["rollback", CRDS]);
}

/// Runs Helm, which must leave the service running another image.
fn replace(service: Service, arguments: &[&str]) {
    let image = || service.pods().remove(0).spec.unwrap().containers.remove(0).image;
    let before = image();
    helm(arguments);
    service.wait_settled();
    assert_ne!(image(), before);
}

fn helm(arguments: &[&str]) {
    Program::new("helm").args(&["--namespace", SYSTEM]).args(arguments).succeeds();
}
