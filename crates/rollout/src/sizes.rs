//! `maxSizeChangePercent`: a file that has grown or shrunk a great deal is more often a generator's fault than meant.

use sluice_api::revision::{File, Stored};
use sluice_api::words;

use crate::Input;

/// Why `new` waits for `promote`, going by the files of `good` that are `among` those to check. A file that is gone has
/// shrunk to nothing, and a new one has nothing to be compared with.
pub(crate) fn excess(
    input: &Input,
    good: &Stored,
    new: &Stored,
    among: impl Fn(&File) -> bool,
) -> Option<String> {
    let rules = || input.set.spec.validation.iter().filter(|rule| rule.max_size_change_percent.is_some());
    rules().next()?;
    good.manifest.files.iter().filter(|file| among(file)).find_map(|old| {
        let limit_of = |file: &str| {
            rules().filter(|it| it.file == file).filter_map(|it| it.max_size_change_percent).min()
        };
        let limit = limit_of(&old.path).or_else(|| limit_of(""))?;
        let alike = new.manifest.files.iter().filter(|file| file.path == old.path);
        let before = input.contents.file(good.id, old)?.len();
        let now = match alike.max_by_key(|file| file.source == old.source) {
            Some(file) => input.contents.file(new.id, file)?.len(),
            None => 0,
        };
        (now.abs_diff(before) as u64 * 100 > before as u64 * u64::from(limit)).then(|| {
            let change = if now > before { "grown" } else { "shrunk" };
            // The length of a password is a clue to it.
            let sizes =
                if old.is_secret() { String::new() } else { format!(", from {before} to {now} bytes") };
            format!(
                "{:?} of {} has {change} by more than {limit}% against revision {}{sizes}",
                words::excerpt(&old.path, 253),
                old.origin(),
                good.id
            )
        })
    })
}
