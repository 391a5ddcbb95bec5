//! The copy of a view that runners mount. Nothing reads it while it changes, so it needs no swap. Its files and
//! directories are rewritten in place instead, which is the only change that a mount by `subPath` shows.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use super::swap::{create_dir, remove};
use super::tree::{Tree, parents};

pub fn stage(dir: &Path, tree: &Tree) -> io::Result<()> {
    let mounted = || tree.mount_points().iter().map(String::as_str);
    let directories: BTreeSet<_> = tree.paths().chain(mounted()).flat_map(parents).chain(mounted()).collect();
    let files: BTreeSet<_> =
        tree.files().map(|(path, _)| path).filter(|it| !directories.contains(it)).collect();
    create_dir(dir)?;
    prune(dir, "", &directories, &files)?;
    directories.iter().try_for_each(|path| create_dir(&dir.join(path)))?;
    for (path, entry) in tree.files().filter(|(path, _)| files.contains(path)) {
        let path = dir.join(path);
        // It may be missing, or one that not even its owner can write.
        let _ = fs::set_permissions(&path, Permissions::from_mode(0o600));
        fs::write(&path, &entry.content)?;
        fs::set_permissions(&path, Permissions::from_mode(entry.mode))?;
    }
    let mut links = tree.links().iter().filter(|(path, _)| !directories.contains(path.as_str()));
    links.try_for_each(|(path, target)| symlink(target, dir.join(path)))
}

/// Removes all that is not one of these, links included.
fn prune(dir: &Path, prefix: &str, directories: &BTreeSet<&str>, files: &BTreeSet<&str>) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let (path, kind) = (format!("{prefix}{}", entry.file_name().to_string_lossy()), entry.file_type()?);
        if kind.is_dir() && directories.contains(path.as_str()) {
            prune(&entry.path(), &format!("{path}/"), directories, files)?;
        } else if !(kind.is_file() && files.contains(path.as_str())) {
            remove(&entry.path())?;
        }
    }
    Ok(())
}
