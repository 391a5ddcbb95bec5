//! The pod's processes, as `/proc` shows them in its shared PID namespace.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process};
use sluice_proto::layout::RUNNER_DIR;

/// The kernel cuts a process's name to this many bytes.
const COMM_BYTES: usize = 15;

#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    pub pid: i32,
    parent: i32,
    /// In ticks since boot. It tells a process from a later one with the same id.
    started: u64,
    comm: String,
}

/// What a process would do with a signal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disposition {
    Handled,
    /// As for `signalfd`, but also for a moment around each fork.
    Blocked,
    /// It would be ignored, or be fatal.
    Unhandled,
}

impl Process {
    /// `None` if it has exited, even if nobody has reaped it.
    fn read(pid: i32) -> Option<Self> {
        Self::parse(pid, &read(pid, "stat"))
    }

    fn parse(pid: i32, stat: &str) -> Option<Self> {
        // The name may itself have spaces and parentheses.
        let (comm, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        let fields: Vec<_> = rest.split_whitespace().collect();
        if matches!(*fields.first()?, "Z" | "X") {
            return None;
        }
        Some(Self {
            pid,
            parent: fields.get(1)?.parse().ok()?,
            started: fields.get(19)?.parse().ok()?,
            comm: comm.into(),
        })
    }

    fn all() -> impl Iterator<Item = Self> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter_map(Self::read)
    }

    pub fn children_of(pid: i32) -> Vec<Self> {
        Self::all().filter(|process| process.parent == pid).collect()
    }

    /// The topmost process of that name in each container that mounts one of the `volumes`.
    pub fn find(name: &str, volumes: &[impl AsRef<Path>]) -> Vec<Self> {
        let own = std::process::id().cast_signed();
        let mounts = read(own, "mountinfo");
        let ours =
            Mount::all(&mounts).filter(|mount| volumes.iter().any(|it| it.as_ref() == Path::new(mount.path)));
        let devices: Vec<_> = ours.map(|mount| mount.device).collect();
        let others = Self::all().filter(|process| process.pid != own).collect();
        topmost(others, |process| {
            let is_named = process.is_named(name, &read(process.pid, "cmdline"));
            is_named.then(|| container(&read(process.pid, "mountinfo"), &devices))?
        })
    }

    fn is_named(&self, name: &str, command_line: &str) -> bool {
        let program = command_line.split('\0').next().and_then(|first| first.rsplit('/').next());
        self.comm.as_bytes() == &name.as_bytes()[..name.len().min(COMM_BYTES)] || program == Some(name)
    }

    /// Its name and its parent may have changed.
    pub fn is(&self, other: &Self) -> bool {
        (self.pid, self.started) == (other.pid, other.started)
    }

    pub fn is_alive(&self) -> bool {
        Self::read(self.pid).is_some_and(|now| now.is(self))
    }

    pub fn disposition(&self, signal: i32) -> Disposition {
        let status = read(self.pid, "status");
        let has = |field| {
            let mask = status.lines().find_map(|line| line.strip_prefix(field));
            mask.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok())
                .is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
        };
        // A thread in `sigwait` shows the signals that it waits for as neither caught nor blocked.
        if has("SigCgt:") || read(self.pid, "wchan").contains("sigtimedwait") {
            Disposition::Handled
        } else if has("SigBlk:") {
            Disposition::Blocked
        } else {
            Disposition::Unhandled
        }
    }
}

/// Empty if the process is gone.
fn read(pid: i32, file: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default()).into_owned()
}

pub fn signal(name: &str) -> Option<Signal> {
    match name {
        "SIGHUP" => Some(Signal::HUP),
        "SIGUSR1" => Some(Signal::USR1),
        "SIGUSR2" => Some(Signal::USR2),
        "SIGWINCH" => Some(Signal::WINCH),
        _ => None,
    }
}

pub fn send(pid: i32, name: &str) -> Result<(), Errno> {
    kill_process(Pid::from_raw(pid.max(0)).ok_or(Errno::SRCH)?, signal(name).ok_or(Errno::INVAL)?)
}

/// A line of `mountinfo`, which any user may read of any process.
struct Mount<'a> {
    id: &'a str,
    device: &'a str,
    path: &'a str,
}

impl<'a> Mount<'a> {
    fn all(table: &'a str) -> impl Iterator<Item = Self> {
        table.lines().filter_map(|line| {
            let mut fields = line.split(' ');
            Some(Self { id: fields.next()?, device: fields.nth(1)?, path: fields.nth(1)? })
        })
    }
}

/// What tells the container of a process with these mounts from others, unless it is a runner or has none of the
/// `devices`. A process that has changed its root shows no mount there, and may be in any.
fn container(mounts: &str, devices: &[&str]) -> Option<String> {
    let Some(root) = Mount::all(mounts).find(|mount| mount.path == "/") else { return Some(String::new()) };
    let is_listed = devices.is_empty() || Mount::all(mounts).any(|mount| devices.contains(&mount.device));
    (is_listed && Mount::all(mounts).all(|mount| mount.path != RUNNER_DIR)).then(|| root.id.into())
}

/// In each container, the match with no match above it. Of several the oldest wins, over a probe or `kubectl exec`
/// that runs the same program. `container` gives that of a match.
fn topmost(processes: Vec<Process>, container: impl Fn(&Process) -> Option<String>) -> Vec<Process> {
    let parents: BTreeMap<_, _> = processes.iter().map(|process| (process.pid, process.parent)).collect();
    let mut named: Vec<_> = processes.into_iter().filter_map(|it| Some((container(&it)?, it))).collect();
    named.sort_by_key(|(_, process)| (process.started, process.pid));
    let is_top = |process: &Process| {
        // The listing is not one moment's, so the chain could be a loop.
        let above = std::iter::successors(Some(process.parent), |pid| parents.get(pid).copied());
        !above.take(parents.len()).any(|pid| named.iter().any(|(_, other)| other.pid == pid))
    };
    let mut oldest = BTreeMap::new();
    for (container, process) in named.iter().filter(|(_, process)| is_top(process)) {
        oldest.entry(container).or_insert(process);
    }
    oldest.into_values().cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn process(pid: i32, parent: i32, started: u64, comm: &str) -> Process {
        Process { pid, parent, started, comm: comm.into() }
    }

    #[test]
    fn master_wins_over_its_workers_and_over_a_later_exec() {
        let processes = vec![
            process(1, 0, 1, "pause"),
            process(3, 8, 5, "nginx"),
            process(4, 0, 9, "nginx"),
            process(7, 0, 4, "sh"),
            process(8, 7, 5, "nginx"),
        ];
        let found = |container: fn(&Process) -> &str| {
            let named = |process: &Process| (process.comm == "nginx").then(|| container(process).into());
            topmost(processes.clone(), named).iter().map(|found| found.pid).collect::<Vec<_>>()
        };
        assert_eq!(found(|_| "one"), [8]);
        assert_eq!(found(|process| if process.pid == 4 { "second" } else { "first" }), [8, 4]);
    }

    #[test]
    fn container_counts_if_it_mounts_the_files_and_is_no_runner() {
        let (root, files) =
            ("7 1 0:50 / / rw - overlay overlay rw\n", "8 7 0:61 /files /conf ro - tmpfs tmpfs rw\n");
        let socket = "9 7 0:62 / /.sluice/run rw - tmpfs tmpfs rw\n";
        let cases = [
            (vec![root, files], Some("7")),
            (vec![root], None),
            (vec![root, files, socket], None),
            (vec![], Some("")),
        ];
        for (lines, expected) in cases {
            assert_eq!(container(&lines.concat(), &["0:61"]).as_deref(), expected, "{lines:?}");
        }
    }

    #[test]
    fn process_is_known_by_its_name_or_its_first_argument() {
        let cases = [
            ("nginx", "nginx: master process /usr/sbin/nginx\0", "nginx", true),
            ("MainThread", "/usr/bin/node\0app.js\0", "node", true),
            ("prometheus-node", "", "prometheus-node-exporter", true),
            ("sh", "sh\0-c\0/usr/sbin/nginx\0", "nginx", false),
            ("nginx-exporter", "nginx-exporter\0", "nginx", false),
        ];
        for (comm, command_line, name, expected) in cases {
            assert_eq!(process(2, 1, 0, comm).is_named(name, command_line), expected, "{comm}");
        }
    }

    #[test]
    fn odd_names_parse_and_zombies_do_not() {
        let stat = |state| format!("9 (a) b) {state} 7 9 9 0 -1 4 0 0 0 0 0 0 0 0 20 0 1 0 1234 5 6");
        assert_eq!(Process::parse(9, &stat("S")), Some(process(9, 7, 1234, "a) b")));
        assert_eq!(Process::parse(9, &stat("Z")), None);
    }
}
