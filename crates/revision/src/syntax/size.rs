//! How much of a JSON or YAML file is held in memory. A few bytes of text can make a map that takes most of
//! a kilobyte, so it is the parts that are counted, before they are built.

use super::VALUES;

/// What each part counts for, in proportion to its memory.
pub const SCALAR: usize = 1;
pub const LIST: usize = 2;
pub const MAP: usize = 4;

#[derive(Debug, thiserror::Error)]
#[error(
    "the file has more than {VALUES} keys and values, with a list counted as {LIST} and a map as {MAP}: split it, or remove its validation"
)]
pub struct TooMany;

/// The parts so far.
#[derive(Default)]
pub struct Size(usize);

impl Size {
    pub fn add(&mut self, count: usize) -> Result<(), TooMany> {
        self.0 += count;
        if self.0 > VALUES { Err(TooMany) } else { Ok(()) }
    }
}
