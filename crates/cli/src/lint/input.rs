//! Reading objects from files, directories and standard input, as `kubectl apply -f` does.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use sluice_revision::syntax::{self, Invalid, Manifests};

pub struct Object {
    pub file: String,
    /// Where its document starts.
    pub line: usize,
    pub value: Value,
}

#[derive(Default)]
pub struct Input {
    pub files: usize,
    pub objects: Vec<Object>,
    pub malformed: Vec<Invalid>,
    pub warnings: Vec<Invalid>,
}

impl Input {
    pub fn read(&mut self, path: &Path, recursive: bool) -> Result<()> {
        let before = self.files;
        if path == Path::new("-") {
            let mut content = Vec::new();
            io::Read::read_to_end(&mut io::stdin(), &mut content).context("cannot read standard input")?;
            self.parse("<stdin>", &content);
        } else if path.is_dir() {
            self.directory(path, recursive)?;
            ensure!(
                self.files > before,
                "{} has no .yaml, .yml or .json file; -R also reads the directories in it",
                path.display()
            );
        } else {
            self.file(path)?;
        }
        Ok(())
    }

    fn directory(&mut self, path: &Path, recursive: bool) -> Result<()> {
        let entries = fs::read_dir(path).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let mut entries = entries.with_context(|| format!("cannot read {}", path.display()))?;
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
            let path = entry.path();
            let is_manifest = |end: &str| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(end));
            // A link to a directory is not followed, as it could lead in a circle.
            if recursive && entry.file_type()?.is_dir() {
                self.directory(&path, recursive)?;
            } else if ["yaml", "yml", "json"].into_iter().any(is_manifest) && !path.is_dir() {
                self.file(&path)?;
            }
        }
        Ok(())
    }

    fn file(&mut self, path: &Path) -> Result<()> {
        let content = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        self.parse(&path.display().to_string(), &content);
        Ok(())
    }

    pub fn parse(&mut self, file: &str, content: &[u8]) {
        self.files += 1;
        match syntax::manifests(file, content) {
            Ok(Manifests { documents, warnings }) => {
                documents.into_iter().for_each(|(at, value)| self.add(file, at.line, value));
                self.warnings.extend(warnings);
            }
            Err(invalid) => self.malformed.push(invalid),
        }
    }

    fn add(&mut self, file: &str, line: usize, mut value: Value) {
        let is_list =
            value["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) && value["items"].is_array();
        match if is_list { value["items"].take() } else { value } {
            Value::Array(items) => items.into_iter().for_each(|item| self.add(file, line, item)),
            value => self.objects.push(Object { file: file.into(), line, value }),
        }
    }
}
