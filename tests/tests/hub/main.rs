//! The installed hub, called with real tokens. Most pods here are never scheduled, so that the test is
//! their only agent.

mod bounds;
mod client;
mod release;
mod rights;

use k8s_openapi::api::core::v1::Pod;
use sluice_tests::*;

/// A pod that the set of the same name as `app` has injected, and that never runs.
fn idle_pod(ns: &Namespace, app: &str, name: &str) -> Pod {
    let gated = App::new(app, 1).spec(json!({"schedulingGates": [{"name": "sluice.dev/test"}]}));
    ns.apply(gated.annotation(sluice_api::names::REQUIRE, app).pod(name));
    ns.pod(name)
}

/// A set whose one file holds `content`.
fn set_of<'a>(ns: &'a Namespace, name: &str, content: &str) -> Set<'a> {
    ns.create_set(name, json!({"data": {"config": content}, "updateStrategy": {"maxUnavailable": "100%"}}))
}
