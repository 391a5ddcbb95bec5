//! Each node has a bridge for its pods, whose address is also the node's. The first node shares the control
//! plane's network namespace, and routes between the others, which each have one link to it.

use std::fs::{self, File};

use anyhow::Result;

use super::NODE_ADDRESS;
use super::init::run;
use super::node::Node;

/// The networks of all nodes' pods together.
pub const POD_NETWORK: &str = "10.88.0.0/13";
/// The first node's network namespace, for the others to link to.
const FIRST_NAMESPACE: &str = "/run/sluice/net";

impl Node {
    pub fn address(self) -> String {
        format!("10.{}.0.1", 87 + self.0)
    }

    pub fn pod_network(self) -> String {
        format!("10.{}.0.0/16", 87 + self.0)
    }
}

pub fn connect_first() -> Result<()> {
    add_bridge(Node::FIRST)?;
    run("ip route add default dev pods")?;
    File::create(FIRST_NAMESPACE)?;
    run(&format!("mount --bind /proc/1/ns/net {FIRST_NAMESPACE}")).map(drop)
}

/// Must come while the first node's `/run` is still in sight.
pub fn connect_worker(node: Node) -> Result<()> {
    let (address, pods) = (node.address(), node.pod_network());
    let on_first = |arguments: String| run(&format!("nsenter --net={FIRST_NAMESPACE} ip {arguments}"));
    add_bridge(node)?;
    // The kernel takes its time over the link of the node's previous life.
    let _ = on_first(format!("link delete {node}"));
    run(&format!("ip link add uplink up type veth peer name {node} netns {FIRST_NAMESPACE}"))?;
    on_first(format!("link set {node} up"))?;
    on_first(format!("route add {pods} via {address} dev {node} onlink src {NODE_ADDRESS}"))?;
    run(&format!("ip route add default via {NODE_ADDRESS} dev uplink onlink src {address}")).map(drop)
}

fn add_bridge(node: Node) -> Result<()> {
    run("ip link set lo up")?;
    run("ip link add pods type bridge")?;
    // A bridge without an address of its own takes a port's, and changes it as pods come and go.
    run("ip link set pods address 02:00:00:00:00:01 up")?;
    run(&format!("ip address add {}/16 dev pods", node.address()))?;
    Ok(fs::write("/proc/sys/net/ipv4/ip_forward", "1")?)
}
