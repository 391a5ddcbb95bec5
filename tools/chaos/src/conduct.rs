//! What Sluice must never write: a user's source or spec (P8), and a Secret's value anywhere but in a Secret (P9).

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use sluice_tests::Program;

use crate::marks;
use crate::promises::{Promise, Violation};

/// How each value of the run's Secrets begins. Six bytes are a whole number of base64's groups.
pub const SECRET: &str = "hushed";

/// The last signature and generation of each object that the run edits, by UID.
#[derive(Default)]
pub struct Signatures(HashMap<String, (String, Option<i64>)>);

impl Signatures {
    /// A source has no generation, so any write to it needs a new signature. A set's needs one for a new spec.
    pub fn judge(&mut self, meta: &ObjectMeta) -> Option<Violation> {
        let (uid, signature) = (meta.uid.clone()?, marks::signature(meta));
        let before = match signature {
            Some(signature) => self.0.insert(uid, (signature.into(), meta.generation)),
            None => self.0.remove(&uid),
        };
        let (signed, generation) = before?;
        let is_edited = meta.generation.is_none() || meta.generation != generation;
        (is_edited && signature.is_none_or(|signature| signature == signed)).then(|| {
            Promise::P8
                .broken(format!("{} was edited, and not by its user", meta.name.as_deref().unwrap_or("?")))
        })
    }
}

fn forms() -> [String; 2] {
    [SECRET.into(), BASE64_STANDARD.encode(SECRET)]
}

/// Of an object as etcd stores it.
pub fn leak(key: &str, value: &[u8]) -> Option<Violation> {
    let text = String::from_utf8_lossy(value);
    (!key.starts_with("/registry/secrets/") && forms().iter().any(|form| text.contains(form)))
        .then(|| Promise::P9.broken(format!("{key} holds the value of a Secret")))
}

/// The applications log nothing, so every line is from one of Sluice's services or agents.
pub fn leaks_in_logs() -> Vec<Violation> {
    let [plain, encoded] = forms();
    let script = r#"grep -rlsF -e "$1" -e "$2" /run/sluice/node*/log/pods"#;
    let files = Program::new("sh").args(&["-c", script, "sh", &plain, &encoded]).output().stdout;
    files.lines().map(|file| Promise::P9.broken(format!("{file} holds the value of a Secret"))).collect()
}

#[cfg(test)]
mod tests {
    use sluice_tests::json;

    use super::*;

    #[test]
    fn edit_with_no_new_signature_breaks_p8() {
        for (case, writes, is_broken) in [
            ("two edits of a source", [(Some("1"), None), (Some("2"), None)], false),
            ("a foreign write to it", [(Some("1"), None), (Some("1"), None)], true),
            ("its signature removed", [(Some("1"), None), (None, None)], true),
            ("a set's status", [(Some("1"), Some(1)), (Some("1"), Some(1))], false),
            ("a set's spec", [(Some("1"), Some(1)), (Some("1"), Some(2))], true),
            ("Sluice's own object", [(None, Some(1)), (None, Some(2))], false),
        ] {
            let mut signatures = Signatures::default();
            let [first, second] = writes.map(|(signature, generation)| {
                let annotations = signature.map(|it| json!({"chaos.sluice.dev/signature": it}));
                let meta = json!({"uid": "u", "generation": generation, "annotations": annotations});
                signatures.judge(&serde_json::from_value(meta).unwrap())
            });
            assert_eq!((first, second.is_some()), (None, is_broken), "{case}");
        }
    }

    #[test]
    fn secret_value_outside_a_secret_breaks_p9() {
        for (resource, value, is_broken) in [
            ("secrets", "\0hushed-1", false),
            ("configmaps", "\0hushed-1", true),
            ("events", "it says aHVzaGVkLTE=", true),
            ("events", "all is well", false),
        ] {
            assert_eq!(
                leak(&format!("/registry/{resource}/shop/web"), value.as_bytes()).is_some(),
                is_broken
            );
        }
    }
}
