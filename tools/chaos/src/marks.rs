//! The annotations with which the run owns up to what it does. The observer learns of faults only from these,
//! in their place among all other writes.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use sluice_tests::{Node, PodExt, Value, json};

/// On a revision or a pod that the run is about to delete.
const DOOMED: &str = "chaos.sluice.dev/doomed";
/// On a source or a written set. It is new with each of the run's edits.
const SIGNATURE: &str = "chaos.sluice.dev/signature";
/// On a node, for as long as a fault has it.
const UPSET: &str = "chaos.sluice.dev/upset";

/// What a fault does to the pods of a node.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Upset {
    /// They are reported as unready, as by a kubelet that has just started.
    Unready,
    Drained,
    /// Their containers die, and start again if the node comes back in time.
    Off,
}

impl Upset {
    /// A new kubelet replaces a container that the old one had created and not yet started, and counts that as a restart.
    pub fn may_restart(self, pod: &Pod) -> bool {
        self == Self::Off || (self == Self::Unready && !pod.is_ready())
    }
}

/// The nodes that faults have at present.
#[derive(Clone, Default)]
pub struct Upsets(BTreeMap<String, Upset>);

impl Upsets {
    pub fn set(&mut self, node: &str, upset: Option<Upset>) {
        match upset {
            Some(upset) => self.0.insert(node.into(), upset),
            None => self.0.remove(node),
        };
    }

    pub fn of(&self, pod: &Pod) -> Option<Upset> {
        self.0.get(&Node::of(pod)?.0).copied()
    }
}

fn patch(key: &str, value: impl Serialize) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

fn read<'a>(meta: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    meta.annotations.as_ref()?.get(key).map(String::as_str)
}

pub fn doom() -> Value {
    patch(DOOMED, "true")
}

pub fn is_doomed(meta: &ObjectMeta) -> bool {
    read(meta, DOOMED).is_some()
}

pub fn signed(mut object: Value) -> Value {
    sluice_tests::api::merge(&mut object, patch(SIGNATURE, fastrand::u64(..).to_string()));
    object
}

pub fn signature(meta: &ObjectMeta) -> Option<&str> {
    read(meta, SIGNATURE)
}

pub fn upset(meta: &ObjectMeta) -> Option<Upset> {
    serde_json::from_value(read(meta, UPSET)?.into()).ok()
}

pub fn upsetting(node: &Node, upset: Upset, fault: impl FnOnce()) {
    node.patch(&patch(UPSET, upset));
    fault();
    node.patch(&patch(UPSET, Value::Null));
}
