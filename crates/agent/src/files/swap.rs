//! The kubelet's atomic writer. Files live in a hidden, timestamped directory; `..data` links to it; each
//! top-level name links through `..data`. One rename of that link changes every file at once, and is the
//! event that applications watch for. A swap also clears away whatever an interrupted one left behind.

use std::collections::BTreeSet;
use std::fs::{self, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::tree::{Tree, parents};

pub const DATA: &str = "..data";
const NEXT_DATA: &str = "..data_tmp";

/// Replaces the files of each directory. All are written before any is shown, so a full volume changes nothing.
pub fn swap(views: impl IntoIterator<Item = (PathBuf, Tree)>) -> io::Result<()> {
    let staged: Vec<_> =
        views.into_iter().map(|(dir, tree)| Staged::write(dir, tree)).collect::<Result<_, _>>()?;
    staged.into_iter().try_for_each(Staged::show)
}

/// Creates a directory and its parents so that every user can read them, whatever the umask.
pub fn create_dir(dir: &Path) -> io::Result<()> {
    match fs::create_dir(dir) {
        Ok(()) => open_up(dir),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            // A crash may have come between the two steps. A volume's root is not ours to change.
            if fs::metadata(dir)?.permissions().mode() & 0o055 != 0o055 {
                let _ = open_up(dir);
            }
            Ok(())
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {
            create_dir(dir.parent().ok_or(error)?)?;
            fs::create_dir(dir).and_then(|()| open_up(dir))
        }
        Err(error) => Err(error),
    }
}

fn open_up(dir: &Path) -> io::Result<()> {
    // The setgid bit is how the pod's fsGroup passes down to the files.
    let setgid = fs::metadata(dir)?.permissions().mode() & 0o2000;
    fs::set_permissions(dir, Permissions::from_mode(0o755 | setgid))
}

/// Files that are written but hidden. They are removed unless they get shown.
struct Staged {
    dir: PathBuf,
    name: String,
    tree: Tree,
    shown: bool,
}

impl Staged {
    fn write(dir: PathBuf, tree: Tree) -> io::Result<Self> {
        create_dir(&dir)?;
        let name =
            format!("..{}.{}", jiff::Timestamp::now().strftime("%Y_%m_%d_%H_%M_%S"), fastrand::u64(..));
        let base = dir.join(&name);
        let staged = Self { dir, name, tree, shown: false };
        create_dir(&base)?;
        let directories: BTreeSet<_> = staged.tree.paths().flat_map(parents).collect();
        directories.into_iter().try_for_each(|path| create_dir(&base.join(path)))?;
        for (path, entry) in staged.tree.files() {
            let mut file =
                OpenOptions::new().write(true).create_new(true).mode(0o600).open(base.join(path))?;
            file.write_all(&entry.content)?;
            file.set_permissions(Permissions::from_mode(entry.mode))?;
        }
        staged.tree.links().iter().try_for_each(|(path, target)| symlink(target, base.join(path)))?;
        // The application's mount of the view is read-only, so its runtime cannot make these.
        staged.tree.mount_points().iter().try_for_each(|path| create_dir(&staged.dir.join(path)))?;
        Ok(staged)
    }

    fn show(mut self) -> io::Result<()> {
        let next = self.dir.join(NEXT_DATA);
        remove(&next)?;
        symlink(&self.name, &next)?;
        fs::rename(&next, self.dir.join(DATA))?;
        self.shown = true;

        let mut names: BTreeSet<_> = self.tree.paths().filter_map(|path| path.split('/').next()).collect();
        // Removing one of these would detach what is mounted there.
        let mounted: BTreeSet<_> =
            self.tree.mount_points().iter().filter_map(|path| path.split('/').next()).collect();
        for name in names.difference(&mounted) {
            let (link, target) = (self.dir.join(name), Path::new(DATA).join(name));
            if !fs::read_link(&link).is_ok_and(|present| present == target) {
                remove(&link)?;
                symlink(target, link)?;
            }
        }

        names.extend(mounted.into_iter().chain([DATA, &self.name]));
        let mut stale = fs::read_dir(&self.dir)?.collect::<io::Result<Vec<_>>>()?;
        stale.retain(|entry| !entry.file_name().to_str().is_some_and(|name| names.contains(name)));
        // Like the kubelet, remove the old links before the old directory.
        stale.sort_by_key(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        stale.iter().try_for_each(|entry| remove(&entry.path()))
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if !self.shown {
            // If this fails too, the next swap removes it.
            let _ = remove(&self.dir.join(&self.name));
        }
    }
}

/// Removes whatever is at `path`, following no link.
pub(super) fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}
