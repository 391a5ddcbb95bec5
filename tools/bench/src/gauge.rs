//! Readings from outside the thing measured: the kernel's account of a process, and the API server's own
//! count of writes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{fs, thread};

use sluice_tests::{api, wait};

pub fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// Comes before a timed step, so that it finds the cluster idle. The kubelet goes on with a pod for a while after a
/// change, and its loops have periods of up to a second, with which the steps must not fall in line.
pub fn pause() {
    thread::sleep(Duration::from_secs(1).mul_f64(1.0 + fastrand::f64()));
}

/// Waits until nothing has been written for so long. Controllers go on with statuses and Events after their work shows.
pub fn wait_quiet(period: Duration) {
    wait::within(Duration::from_secs(600), "the control plane is quiet", || {
        let writes = Writes::so_far();
        thread::sleep(period);
        (writes.until_now().total() == 0.0).then_some(())
    });
}

/// At a fixed interval: the harness's waits slow down, which would blur a time.
pub fn poll<T>(interval: Duration, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(start.elapsed() < wait::LIMIT, "waited {:?} in vain", wait::LIMIT);
        thread::sleep(interval);
    }
}

/// A process's resident bytes, the pages of its binary included.
pub fn resident(pid: u32) -> f64 {
    let rollup = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).expect("the process is running");
    let kibibytes = rollup.lines().find_map(|line| line.strip_prefix("Rss:")?.strip_suffix("kB"));
    kibibytes.expect("the kernel reports Rss").trim().parse::<f64>().unwrap() * 1024.0
}

/// The processor time that a process has used, in seconds.
pub fn processor(pid: u32) -> f64 {
    /// Linux reports times in hundredths of a second, whatever its own tick.
    const TICKS: f64 = 100.0;
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).expect("the process is running");
    let after_name = stat.rsplit_once(')').unwrap().1.split_whitespace();
    after_name.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS
}

/// Write requests by resource, failed ones included.
#[derive(Debug, Default, PartialEq)]
pub struct Writes(BTreeMap<String, f64>);

impl Writes {
    /// All that the API server has answered since it started.
    pub fn so_far() -> Self {
        Self::parse(api::get("/metrics").unwrap().body.as_str().expect("metrics are text"))
    }

    fn parse(page: &str) -> Self {
        let mut writes = Self::default();
        for line in page.lines().filter_map(|line| line.strip_prefix("apiserver_request_total{")) {
            let (labels, count) = line.rsplit_once("} ").unwrap();
            let label = |name: &str| {
                let value = labels.split(',').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
                value.unwrap_or_default().trim_matches('"')
            };
            // Reviews and tokens store nothing, and leases are renewed whatever happens.
            let resource = label("resource");
            let stores =
                !resource.ends_with("reviews") && label("subresource") != "token" && resource != "leases";
            if stores && matches!(label("verb"), "POST" | "PUT" | "PATCH" | "APPLY" | "DELETE") {
                *writes.0.entry(resource.into()).or_default() += count.parse::<f64>().unwrap();
            }
        }
        writes
    }

    /// Those that have been made since this reading.
    pub fn until_now(&self) -> Self {
        let mut now = Self::so_far();
        now.0.retain(|resource, count| {
            *count -= self.to(resource);
            *count > 0.0
        });
        now
    }

    pub fn to(&self, resource: &str) -> f64 {
        self.0.get(resource).copied().unwrap_or(0.0)
    }

    pub fn total(&self) -> f64 {
        self.0.values().fold(0.0, |sum, count| sum + count)
    }
}

impl std::fmt::Display for Writes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let parts: Vec<_> = self.0.iter().map(|(resource, count)| format!("{resource} {count}")).collect();
        f.write_str(&if parts.is_empty() { "none".into() } else { parts.join(", ") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_requests_that_store_are_counted() {
        let page = r#"
apiserver_request_total{code="200",resource="pods",subresource="",verb="PATCH"} 7
apiserver_request_total{code="409",resource="pods",subresource="status",verb="PUT"} 2
apiserver_request_total{code="200",resource="pods",subresource="",verb="LIST"} 50
apiserver_request_total{code="200",resource="leases",subresource="",verb="PUT"} 11
apiserver_request_total{code="201",resource="tokenreviews",subresource="",verb="POST"} 5
"#;
        assert_eq!(Writes::parse(page).to_string(), "pods 9");
    }
}
