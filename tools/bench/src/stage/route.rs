//! What a Service is to its clients: an address whose new connections the kernel sends to a replica. The
//! rule is in the cluster's own network namespace, and concerns one loopback port.

use sluice_tests::{Program, free_port};

pub struct Route {
    port: u16,
    target: Option<u16>,
}

impl Route {
    pub fn new() -> Self {
        Self { port: free_port(), target: None }
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// Open connections stay where they are.
    pub fn lead_to(&mut self, port: u16) {
        self.rule("--insert", port).succeeds();
        if let Some(old) = self.target.replace(port) {
            self.rule("--delete", old).succeeds();
        }
    }

    fn rule(&self, verb: &str, target: u16) -> Program {
        let line = format!(
            "--wait --table nat {verb} OUTPUT --protocol tcp --destination 127.0.0.1 --dport {}
                --jump DNAT --to-destination 127.0.0.1:{target}",
            self.port
        );
        Program::new("iptables").args(&line.split_whitespace().collect::<Vec<_>>())
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        if let Some(target) = self.target {
            self.rule("--delete", target).output();
        }
    }
}
