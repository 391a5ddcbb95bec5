//! Signs of a reload that need no help from the application: new workers, and a read of the new files.

use std::fs;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use tokio::time::Instant;

use crate::process::Process;

/// A signalled process, and the children that it had.
pub struct Family {
    pub parent: Process,
    old: Vec<Process>,
    /// A later child, and when it was first seen.
    new: Option<(Process, Instant)>,
}

impl Family {
    pub fn of(parent: Process) -> Self {
        Self { old: Process::children_of(parent.pid), parent, new: None }
    }

    /// Whether a new worker has taken over. Old ones stay for their connections, and a new one may yet fail to
    /// start, so while there are both, the new one has to last for `probation`.
    pub fn is_renewed(&mut self, probation: Duration) -> bool {
        let (old, new): (Vec<_>, Vec<_>) = Process::children_of(self.parent.pid)
            .into_iter()
            .partition(|it| self.old.iter().any(|old| old.is(it)));
        let known = self.new.take().filter(|(child, _)| new.iter().any(|it| it.is(child)));
        self.new = known.or_else(|| Some((new.into_iter().next()?, Instant::now())));
        self.new.as_ref().is_some_and(|(_, since)| old.is_empty() || since.elapsed() >= probation)
    }
}

/// A watch for the first read of any file below some directories.
pub struct Reads {
    watch: OwnedFd,
    seen: bool,
}

impl Reads {
    pub fn watch(directories: impl Iterator<Item = PathBuf>) -> io::Result<Self> {
        let watch = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        for directory in directories {
            add(&watch, &directory)?;
        }
        Ok(Self { watch, seen: false })
    }

    pub fn any(&mut self) -> bool {
        let mut buffer = [MaybeUninit::uninit(); 1024];
        let mut events = inotify::Reader::new(&self.watch, &mut buffer);
        while let Ok(event) = events.next() {
            self.seen |= event.events() == ReadFlags::CLOSE_NOWRITE;
        }
        self.seen
    }
}

fn add(watch: &OwnedFd, directory: &Path) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            add(watch, &entry.path())?;
        }
    }
    Ok(inotify::add_watch(watch, directory, WatchFlags::CLOSE_NOWRITE).map(drop)?)
}
