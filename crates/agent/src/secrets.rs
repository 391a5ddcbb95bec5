//! Takes the values of Secrets out of a program's words. A program may quote a whole file, a line, a word, or the
//! start of one, so all of those go. What it has encoded or hashed cannot be recognised.

use std::path::Path;

use bytes::Bytes;
use sluice_proto::v1::{Paths, Payload};

const MASK: &str = "***";
/// Shorter pieces of a value are in any text.
const SHORTEST: usize = 4;

/// The content of the files that `secret` lists for each view.
pub fn of<'a>(payload: &'a Payload, secret: &'a [Paths]) -> impl Iterator<Item = Bytes> + 'a {
    // The seed has the paths as the kubelet cleaned them.
    let is_same = |a: &str, b: &str| Path::new("/").join(a) == Path::new("/").join(b);
    let files = payload.views.iter().zip(secret).flat_map(move |(view, secret)| {
        view.files.iter().filter(move |file| secret.paths.iter().any(|path| is_same(path, &file.path)))
    });
    files.filter_map(|file| payload.contents.get(file.content as usize).cloned())
}

pub fn clear(text: &str, values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    if text.is_empty() {
        return String::new();
    }
    let mut hidden = vec![false; text.len()];
    for value in values {
        let value = String::from_utf8_lossy(value.as_ref());
        let tokens = value.split(|c: char| c.is_whitespace() || "\"'`,;".contains(c));
        let words = text
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| word.len() >= SHORTEST && value.contains(word));
        let pieces = value.lines().map(str::trim).chain(tokens).filter(|piece| piece.len() >= SHORTEST);
        for piece in pieces.chain(words).chain([value.trim()]).filter(|piece| !piece.is_empty()) {
            text.match_indices(piece).for_each(|(at, _)| hidden[at..at + piece.len()].fill(true));
        }
    }
    let mut cleared = String::new();
    for (at, character) in text.char_indices() {
        if !hidden[at] {
            cleared.push(character);
        } else if at == 0 || !hidden[at - 1] {
            cleared.push_str(MASK);
        }
    }
    cleared
}

#[cfg(test)]
mod tests {
    use super::clear;

    #[test]
    fn every_way_of_quoting_a_value_is_masked_and_the_rest_stays() {
        let cases = [
            ("hunter2\n", "bad password hunter2 in line 3", "bad password *** in line 3"),
            ("a-b!c-d", "got xa-b!c-dx", "got x***x"),
            ("pw", "user:pw@host", "user:***@host"),
            ("to be or no", "read 'to be or no'", "read '***'"),
            (
                "token: \"s3cr3tvalue\"\n",
                "cannot unmarshal `s3cr3tv...` into a map",
                "cannot unmarshal `***...` into a map",
            ),
            ("url=pg://me:t0psecret@db", "login with t0psecret failed", "login with *** failed"),
            ("pässwört", "„pässwört“ ist falsch", "„***“ ist falsch"),
            ("", "nothing to hide", "nothing to hide"),
        ];
        for (value, said, expected) in cases {
            assert_eq!(clear(said, [value]), expected);
        }
    }
}
