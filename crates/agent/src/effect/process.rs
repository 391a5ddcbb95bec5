//! The pod's processes, as `/proc` shows them in its shared PID namespace.

use std::collections::BTreeMap;
use std::fs;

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

    /// The topmost process of that name.
    pub fn find(name: &str) -> Option<Self> {
        let entries = fs::read_dir("/proc").ok()?.flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let others = pids.filter(|pid| *pid != std::process::id() as i32).filter_map(Self::read);
        topmost(others.collect(), |process| process.is_named(name, &read(process.pid, "cmdline")))
    }

    fn is_named(&self, name: &str, command_line: &str) -> bool {
        let program = command_line.split('\0').next().and_then(|first| first.rsplit('/').next());
        self.comm.as_bytes() == &name.as_bytes()[..name.len().min(COMM_BYTES)] || program == Some(name)
    }

    pub fn is_alive(&self) -> bool {
        Self::read(self.pid).is_some_and(|now| now.started == self.started)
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

/// The match with no match above it. Of several the oldest wins, over a probe or `kubectl exec` that runs the
/// same program.
fn topmost(processes: Vec<Process>, matches: impl Fn(&Process) -> bool) -> Option<Process> {
    let parents: BTreeMap<_, _> = processes.iter().map(|process| (process.pid, process.parent)).collect();
    let named: Vec<_> = processes.into_iter().filter(matches).collect();
    let is_top = |process: &&Process| {
        // The listing is not one moment's, so the chain could be a loop.
        let above = std::iter::successors(Some(process.parent), |pid| parents.get(pid).copied());
        !above.take(parents.len()).any(|pid| named.iter().any(|other| other.pid == pid))
    };
    named.iter().filter(is_top).min_by_key(|process| (process.started, process.pid)).cloned()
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
        assert_eq!(topmost(processes, |process| process.comm == "nginx").map(|found| found.pid), Some(8));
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
