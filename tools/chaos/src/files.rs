//! What a running container really has, read through `/proc`, and the promises that it can break.

use std::fs;
use std::path::Path;

use crate::promises::{Promise, Violation};
use crate::stage::{FILES, LOADED, MISSING};

/// One set's files in one container, between two swaps.
#[derive(Debug, Default)]
pub struct Sight {
    pub files: [Option<String>; FILES.len()],
    /// The files that the container lacked as it started.
    pub missing_at_start: String,
    /// What the application runs on, if it keeps that and has started.
    pub loaded: Option<String>,
}

impl Sight {
    /// `None` if the container is not running, or a swap came in between.
    pub fn take(pid: u32, directory: &str, loads: bool) -> Option<Self> {
        let inside = |path: &str| format!("/proc/{pid}/root{path}");
        let directory = inside(directory);
        let link = || fs::read_link(Path::new(&directory).join("..data")).ok();
        let before = link();
        let sight = Self {
            files: FILES.map(|file| fs::read_to_string(Path::new(&directory).join(file)).ok()),
            missing_at_start: fs::read_to_string(inside(MISSING)).unwrap_or_default(),
            loaded: fs::read_to_string(inside(LOADED)).ok().filter(|stamp| loads && !stamp.is_empty()),
        };
        (link() == before && Path::new(&inside("/tmp")).exists()).then_some(sight)
    }

    /// `confirmed` is the stamp of the revision that the pod has said it runs.
    pub fn judge(&self, pod: &str, confirmed: Option<&str>) -> Option<Violation> {
        let Self { files, missing_at_start, loaded } = self;
        if !missing_at_start.is_empty() {
            return Some(Promise::P1.broken(format!("{pod} started without {missing_at_start:?}")));
        }
        if files.iter().any(|file| file.is_none() || *file != files[0]) {
            return Some(Promise::P1.broken(format!("{pod} has the files {files:?}")));
        }
        let confirmed = confirmed?;
        let other = [&files[0], loaded].into_iter().flatten().find(|stamp| *stamp != confirmed)?;
        Some(Promise::P3.broken(format!("{pod} has confirmed {confirmed}, but has {other}")))
    }
}

#[cfg(test)]
mod tests {
    use super::Promise::{P1, P3};
    use super::*;

    #[test]
    fn files_and_confirmation_decide_the_verdict() {
        for (files, missing, loaded, confirmed, verdict) in [
            (["1", "1", "1"], "", "1", "1", None),
            (["2", "2", "2"], "", "1", "", None),
            (["1", "2", "1"], "", "", "", Some(P1)),
            (["1", "1", ""], "", "", "1", Some(P1)),
            (["", "", ""], "", "", "", Some(P1)),
            (["1", "1", "1"], "/etc/hot/a", "", "1", Some(P1)),
            (["1", "1", "1"], "", "", "2", Some(P3)),
            (["2", "2", "2"], "", "1", "2", Some(P3)),
        ] {
            let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
            let sight =
                Sight { files: files.map(given), missing_at_start: missing.into(), loaded: given(loaded) };
            let found = sight.judge("pod", given(confirmed).as_deref());
            assert_eq!(found.map(|violation| violation.promise), verdict, "{sight:?}, {confirmed:?}");
        }
    }
}
