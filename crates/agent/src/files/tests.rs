use std::fs;
use std::mem::MaybeUninit;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use rustix::fs::inotify::{self, ReadFlags, WatchFlags};
use sluice_proto::layout::Modes;

use super::*;
use crate::testing::{payload, project, shown};

fn names(dir: &Path) -> Vec<String> {
    let entries = fs::read_dir(dir).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn files_are_links_through_data_and_stale_ones_go() {
    let dir = tempfile::tempdir().unwrap();
    project(dir.path(), &[("gone", "1"), ("to-dir", "1"), ("to-file/a", "1")]);
    project(dir.path(), &[("to-dir/a/b", "2"), ("./to-file", "2")]);
    assert_eq!(shown(dir.path()), ["to-dir/a/b=2", "to-file=2"]);
    let hidden = fs::read_link(dir.path().join(DATA)).unwrap();
    assert_eq!(names(dir.path()), [hidden.to_str().unwrap(), DATA, "to-dir", "to-file"]);
    assert_eq!(fs::read_link(dir.path().join("to-dir")).unwrap(), Path::new("..data/to-dir"));
}

#[test]
fn leftovers_of_a_crash_are_cleared_without_following_links() {
    let (dir, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    fs::write(outside.path().join("kept"), "x").unwrap();
    fs::create_dir_all(dir.path().join("..2020_half/written")).unwrap();
    fs::create_dir(dir.path().join("a")).unwrap();
    for link in ["..data_tmp", "b", "stale"] {
        symlink(outside.path(), dir.path().join(link)).unwrap();
    }
    project(dir.path(), &[("a", "1"), ("b/c", "1")]);
    assert_eq!(shown(dir.path()), ["a=1", "b/c=1"]);
    assert_eq!(names(dir.path()).len(), 4);
    assert_eq!(names(outside.path()), ["kept"]);
}

#[test]
fn view_that_cannot_be_written_leaves_the_others_unchanged() {
    let root = tempfile::tempdir().unwrap();
    let (good, bad) = (root.path().join("good"), root.path().join("bad"));
    project(&good, &[("a", "1")]);
    fs::write(&bad, "not a directory").unwrap();
    let tree = || Tree::all(&payload(&[("a", "2")]), &[Modes::default()]).unwrap().remove(0);
    assert!(swap([(good.clone(), tree()), (bad, tree())]).is_err());
    assert_eq!(shown(&good), ["a=1"]);
    assert_eq!(names(&good).len(), 3);
}

#[test]
fn mount_points_and_links_outlast_every_swap() {
    let dir = tempfile::tempdir().unwrap();
    let modes = Modes {
        mount_points: ["conf.d/site".into()].into(),
        links: [("pod/name".into(), "/elsewhere/name".into())].into(),
        ..Modes::default()
    };
    let write = |files: &[(&str, &str)]| {
        let tree = Tree::all(&payload(files), std::slice::from_ref(&modes)).unwrap().remove(0);
        swap([(dir.path().to_owned(), tree)]).unwrap();
    };
    write(&[("a", "1")]);
    fs::write(dir.path().join("conf.d/site/mounted"), "x").unwrap();
    write(&[("a", "2"), ("conf.d", "hidden")]);
    assert_eq!(names(&dir.path().join("conf.d/site")), ["mounted"]);
    assert_eq!(fs::read_link(dir.path().join("pod/name")).unwrap(), Path::new("/elsewhere/name"));
    assert_eq!(fs::read_to_string(dir.path().join("a")).unwrap(), "2");
}

#[test]
fn setgid_of_the_volume_passes_down() {
    let dir = tempfile::tempdir().unwrap();
    fs::set_permissions(dir.path(), fs::Permissions::from_mode(0o2777)).unwrap();
    project(&dir.path().join("0"), &[("a/b", "1")]);
    assert_eq!(fs::metadata(dir.path().join("0/a")).unwrap().permissions().mode() & 0o7777, 0o2755);
}

#[test]
fn unsafe_paths_are_refused_with_the_fault() {
    let (name, path, deep) = ("n".repeat(256), format!("{}/", "n".repeat(200)).repeat(16), "a/".repeat(129));
    let cases: [(&[&str], &str); 12] = [
        (&[""], "is empty"),
        (&["./."], "is empty"),
        (&["/etc/passwd"], "is absolute"),
        (&["a/../../b"], "contains `..`"),
        (&["..data"], "starts with `..`"),
        (&["./..data/x"], "starts with `..`"),
        (&["a\0b"], "contains a NUL"),
        (&[&name], "longer than 255"),
        (&[&path], "longer than 3072"),
        (&[&deep], "more than 128 levels"),
        (&["a/b", "a//b"], "given twice"),
        (&["a", "a.b", "a/b/c"], "both a file and a directory"),
    ];
    for (paths, fault) in cases {
        let files: Vec<_> = paths.iter().map(|path| (*path, "x")).collect();
        let error = Tree::all(&payload(&files), &[Modes::default()]).err().expect(fault).to_string();
        assert!(error.contains(fault), "{error}");
    }
    assert!(Tree::all(&payload(&[("a", "x")]), &[]).is_err());
}

#[test]
fn watcher_sees_the_kubelets_events() {
    let dir = tempfile::tempdir().unwrap();
    project(dir.path(), &[("kept", "1"), ("old", "1")]);
    let watcher = inotify::init(inotify::CreateFlags::NONBLOCK).unwrap();
    let changes = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::MODIFY;
    inotify::add_watch(&watcher, dir.path(), changes).unwrap();
    inotify::add_watch(&watcher, dir.path().join("kept"), WatchFlags::DELETE_SELF).unwrap();
    project(dir.path(), &[("kept", "2"), ("new", "2")]);

    let mut buffer = [MaybeUninit::uninit(); 4096];
    let (mut reader, mut events) = (inotify::Reader::new(&watcher, &mut buffer), Vec::new());
    while let Ok(event) = reader.next() {
        let name = event.file_name().map_or("the watched file", |name| name.to_str().unwrap());
        let name = if name.starts_with("..2") { "..TIME" } else { name };
        events.push((event.events() - ReadFlags::ISDIR, name.to_owned()));
    }
    let expected = [
        (ReadFlags::CREATE, "..TIME"),
        (ReadFlags::CREATE, "..data_tmp"),
        (ReadFlags::MOVED_FROM, "..data_tmp"),
        (ReadFlags::MOVED_TO, "..data"),
        (ReadFlags::CREATE, "new"),
        (ReadFlags::DELETE, "old"),
        (ReadFlags::DELETE_SELF, "the watched file"),
        (ReadFlags::IGNORED, "the watched file"),
        (ReadFlags::DELETE, "..TIME"),
    ];
    assert_eq!(events, expected.map(|(flags, name)| (flags, name.to_owned())));
}

/// Files written one by one would show a reader a newer file and then an older one.
#[test]
fn reader_never_sees_a_mix_of_revisions() {
    let dir = tempfile::tempdir().unwrap();
    let write = |revision: u32| {
        let content = format!("{revision:0>4096}");
        project(dir.path(), &[("a", &content), ("m/n", &content), ("z", &content)]);
    };
    write(0);
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (1..=200).for_each(write);
            done.store(true, Ordering::Relaxed);
        });
        let mut newest = 0;
        for path in ["a", "z", "m/n"].iter().cycle().take_while(|_| !done.load(Ordering::Relaxed)) {
            // As in a ConfigMap volume, a lookup that a whole swap overtakes finds its directory gone.
            let Ok(content) = fs::read_to_string(dir.path().join(path)) else { continue };
            let revision: u32 = content.parse().unwrap();
            assert!(content.len() == 4096 && revision >= newest, "{path} went from {newest} to {revision}");
            newest = revision;
        }
    });
}

type Revisions = Vec<Vec<(String, String)>>;

fn revisions() -> impl Strategy<Value = Revisions> {
    let hostile = ["", ".", "..", "..data", "..data_tmp", "...", "\0", "\n", "outside", "a\\..", " "];
    let name = prop_oneof![
        24 => "[a-d]",
        3 => prop::sample::select(hostile.to_vec()).prop_map(String::from),
        2 => ".{1,6}",
        1 => "x{254,256}",
    ];
    let path = prop::collection::vec(name, 1..4).prop_map(|names| names.join("/"));
    prop::collection::vec(prop::collection::vec((path, "[a-z]{0,8}"), 0..5), 1..6)
}

/// After each revision the view holds exactly the last valid one, and nothing beside the view has changed.
fn check(revisions: Revisions) -> Result<(), TestCaseError> {
    let root = tempfile::tempdir().unwrap();
    let view = root.path().join("a/b/c/view");
    project(&view, &[]);
    let mut expected = Vec::new();
    for files in revisions {
        if let Ok(trees) = Tree::all(&payload(&files), &[Modes::default()]) {
            swap(std::iter::once(view.clone()).zip(trees)).unwrap();
            let tidy = |path| Path::new(".").join(path).iter().skip(1).collect::<std::path::PathBuf>();
            expected =
                files.iter().map(|(path, content)| format!("{}={content}", tidy(path).display())).collect();
            expected.sort();
        }
        prop_assert_eq!(&shown(&view), &expected);
        prop_assert_eq!(names(&view).iter().filter(|name| name.starts_with("..")).count(), 2);
        for above in view.ancestors().skip(1).take(4) {
            prop_assert_eq!(names(above).len(), 1);
        }
    }
    Ok(())
}

fn search(seed: u64) {
    let config =
        Config { cases: 200, rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() };
    if let Err(error) = TestRunner::new(config).run(&revisions(), check) {
        panic!("seed {seed}: {error}");
    }
}

#[test]
fn any_revisions_leave_exactly_the_last_valid_one() {
    search(1);
}

#[test]
#[ignore = "fuzzes for SLUICE_FUZZ_SECONDS, by default 60"]
fn fuzz_file_writer() {
    let seconds = std::env::var("SLUICE_FUZZ_SECONDS").map_or(60, |text| text.parse().unwrap());
    let (start, mut rounds) = (Instant::now(), 0);
    while start.elapsed() < Duration::from_secs(seconds) {
        search(fastrand::u64(..));
        rounds += 1;
    }
    println!("{} sequences of revisions", rounds * 200);
}
