//! What one agent is told about its pod.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use sluice_proto::layout::Layout;

#[derive(Clone, Debug)]
pub struct Config {
    /// The directory below which Sluice's volumes are mounted.
    pub root: PathBuf,
    pub layout: Layout,
    /// Where hooks are tried before loopback.
    pub pod_ip: Option<IpAddr>,
    /// Dialled in place of the layout's hub, whose name the certificate must still have.
    pub hub_address: Option<SocketAddr>,
    pub patience: Patience,
}

impl Config {
    pub fn new(root: impl Into<PathBuf>, layout: Layout, pod_ip: Option<IpAddr>) -> Self {
        Self { root: root.into(), layout, pod_ip, hub_address: None, patience: Patience::default() }
    }
}

/// How long the agent waits for things that no set has a setting for.
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    /// Work that ends within this time is reported only once, at its end.
    pub quiet: Duration,
    /// Between the attempts of a hook that has failed.
    pub retry: Duration,
    /// A process must outlive its signal by this time. Later crashes show in the pod's status.
    pub survival: Duration,
    /// A new worker must last this long while old ones remain. HAProxy tries a port for two seconds.
    pub worker: Duration,
    /// A check is given up if init containers keep its runner from starting for this long.
    pub init: Duration,
    /// A silent hub is pinged after this time, and given up after as long again.
    pub keepalive: Duration,
    /// A drain ends when the hub has been gone this long.
    pub hub: Duration,
    /// A drain counts from now if the readiness probe has not come for this long.
    pub probe: Duration,
    /// A request for a restart is withdrawn if the leader has not taken it up by then.
    pub request: Duration,
    /// The pod then serves this long before it drains again.
    pub rest: Duration,
    /// A container can have read its files this long before the start that its status shows.
    pub start: Duration,
    /// A container from before the swap is left to the kubelet this long, before the agent asks again.
    pub replacement: Duration,
}

impl Default for Patience {
    fn default() -> Self {
        let seconds = Duration::from_secs;
        Self {
            quiet: seconds(1),
            retry: seconds(1),
            survival: Duration::from_millis(300),
            worker: seconds(3),
            init: seconds(15),
            keepalive: seconds(15),
            hub: seconds(15),
            probe: seconds(5),
            request: seconds(180),
            rest: seconds(60),
            start: Duration::from_millis(500),
            replacement: seconds(60),
        }
    }
}
