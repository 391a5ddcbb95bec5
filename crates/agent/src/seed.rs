//! Copies the starting revision from the kubelet's volumes. A set's record is written last, so a run that
//! was cut short is done again, and a pod whose containers start anew keeps the files that it has.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use bytes::Bytes;
use sluice_proto::layout::{self, Layout};
use sluice_proto::v1::{Assignment, File, Payload, Phase, Report, View};

use crate::files::{self, DATA, Tree};
use crate::store::{Record, Store};
use crate::{Error, log};

/// Gives every set of the pod its starting revision, unless it has files already.
pub fn seed(root: &Path, layout: &Layout) -> Result<(), Error> {
    let has_runners = !layout.runners.is_empty();
    if has_runners {
        hand_over(&root.join(layout::BIN_DIR)).map_err(Error::HandOver)?;
    }
    layout.sets.iter().try_for_each(|set| {
        seed_set(root, set, has_runners).map_err(|cause| Error::Seed { set: set.name.clone(), cause })
    })
}

/// Leaves a copy of this program, which is static, for the runners. One of them may be running an earlier copy.
fn hand_over(dir: &Path) -> io::Result<()> {
    let next = dir.join("next");
    fs::copy(std::env::current_exe()?, &next)?;
    fs::set_permissions(&next, fs::Permissions::from_mode(0o755))?;
    fs::rename(next, dir.join(layout::BINARY))
}

fn seed_set(root: &Path, set: &layout::Set, has_runners: bool) -> io::Result<()> {
    let store = Store::new(root, &set.name);
    let dirs = (0..set.views.len()).map(|view| layout::view_dir(root, &set.name, view));
    if store.record().is_ok() && dirs.clone().all(|dir| dir.join(DATA).is_dir()) {
        log::info("the files are there already", &[("set", &set.name)]);
        return Ok(());
    }

    let (mut contents, mut views) = (Vec::new(), vec![View::default(); set.views.len()]);
    for (index, view) in views.iter_mut().enumerate() {
        let dir = layout::seed_dir(root, &set.name, index);
        read(&dir, "", view, &mut contents)?;
    }
    let payload = Payload::new(contents, views);
    let trees = Tree::all(&payload, &set.views).map_err(io::Error::other)?;
    for (view, tree) in trees.iter().enumerate().filter(|_| has_runners) {
        files::stage(&layout::stage_dir(root, &set.name, view), tree)?;
    }
    files::swap(dirs.zip(trees))?;

    let stored = store.keep(&payload)?;
    let mut report = Report {
        set: set.name.clone(),
        assigned_revision: set.revision.clone(),
        delivered_revision: set.revision.clone(),
        accepted_revision: set.revision.clone(),
        ..Report::default()
    };
    report.set_phase(Phase::Accepted);
    store.save(&Record {
        report,
        assignment: Assignment {
            set: set.name.clone(),
            revision: set.revision.clone(),
            ..Assignment::default()
        },
        accepted_files: stored.clone(),
        assigned_files: stored,
        ..Record::default()
    })?;
    log::info("copied the starting revision", &[("set", &set.name), ("revision", &set.revision)]);
    Ok(())
}

/// Adds the files below `dir` as the application would see them: through the links, without the kubelet's
/// hidden entries.
fn read(dir: &Path, prefix: &str, view: &mut View, contents: &mut Vec<Bytes>) -> io::Result<()> {
    let at =
        |path: &Path, error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", path.display()));
    for entry in fs::read_dir(dir).map_err(|error| at(dir, error))? {
        let entry = entry?;
        let source = entry.path();
        let name =
            entry.file_name().into_string().map_err(|_| at(&source, ErrorKind::InvalidFilename.into()))?;
        let path = format!("{prefix}{name}");
        if path.starts_with("..") {
            continue;
        }
        if source.is_dir() {
            read(&source, &format!("{path}/"), view, contents)?;
            continue;
        }
        let content = Bytes::from(fs::read(&source).map_err(|error| at(&source, error))?);
        let index = contents.iter().position(|known| *known == content).unwrap_or_else(|| {
            contents.push(content);
            contents.len() - 1
        });
        view.files.push(File { path, content: index as u32 });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use sluice_proto::layout::Modes;

    use super::*;
    use crate::testing::{project, shown};

    fn pod(root: &Path) -> Layout {
        project(&layout::seed_dir(root, "web", 0), &[("a", "1"), ("dir/..b", "2"), ("key", "1")]);
        project(&layout::seed_dir(root, "web", 1), &[]);
        let modes = Modes { mode: 0o644, files: [("key".into(), 0o400)].into(), ..Modes::default() };
        let set =
            layout::Set { name: "web".into(), revision: "A".into(), views: vec![modes, Modes::default()] };
        Layout { hub: "hub:1".into(), ready_port: None, sets: vec![set], runners: Vec::new() }
    }

    #[test]
    fn projected_volume_is_copied_with_the_layouts_modes() {
        let root = tempfile::tempdir().unwrap();
        seed(root.path(), &pod(root.path())).unwrap();
        let view = layout::view_dir(root.path(), "web", 0);
        assert_eq!(shown(&view), ["a=1", "dir/..b=2", "key=1"]);
        let mode = |path: &str| fs::metadata(view.join(path)).unwrap().permissions().mode() & 0o777;
        assert_eq!([".", "dir", "a", "key"].map(mode), [0o755, 0o755, 0o644, 0o400]);
        assert!(shown(&layout::view_dir(root.path(), "web", 1)).is_empty());
    }

    #[test]
    fn second_run_keeps_newer_files() {
        let root = tempfile::tempdir().unwrap();
        let (layout, view) = (pod(root.path()), layout::view_dir(root.path(), "web", 0));
        seed(root.path(), &layout).unwrap();
        project(&view, &[("a", "newer")]);
        seed(root.path(), &layout).unwrap();
        assert_eq!(shown(&view), ["a=newer"]);
    }

    #[test]
    fn run_that_was_cut_short_is_done_again() {
        let root = tempfile::tempdir().unwrap();
        let (layout, view) = (pod(root.path()), layout::view_dir(root.path(), "web", 0));
        seed(root.path(), &layout).unwrap();
        fs::remove_dir_all(root.path().join(layout::STATE_DIR)).unwrap();
        fs::remove_file(view.join("a")).unwrap();
        fs::set_permissions(&view, fs::Permissions::from_mode(0o700)).unwrap();
        seed(root.path(), &layout).unwrap();
        assert_eq!(shown(&view), ["a=1", "dir/..b=2", "key=1"]);
        assert_eq!(fs::metadata(&view).unwrap().permissions().mode() & 0o777, 0o755);
    }

    #[test]
    fn missing_volume_fails_and_is_named() {
        let root = tempfile::tempdir().unwrap();
        let layout = pod(root.path());
        fs::remove_dir_all(layout::seed_dir(root.path(), "web", 1)).unwrap();
        let error = seed(root.path(), &layout).unwrap_err().to_string();
        assert!(error.contains("seed/web/1"), "{error}");
    }
}
