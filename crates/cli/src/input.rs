//! Reading objects from files, directories and standard input, as `kubectl apply -f` does.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use sluice_revision::syntax::{self, Invalid, Manifests};

pub struct Object {
    pub file: String,
    /// Where its document starts.
    pub line: usize,
    pub value: Value,
    /// Helm has rendered it.
    pub is_from_helm: bool,
}

#[derive(Default)]
pub struct Input {
    pub files: usize,
    pub objects: Vec<Object>,
    pub malformed: Vec<Invalid>,
    pub warnings: Vec<Invalid>,
}

impl Input {
    pub fn of(paths: &[PathBuf], recursive: bool) -> Result<Self> {
        let mut input = Self::default();
        paths.iter().try_for_each(|path| input.read(path, recursive))?;
        ensure!(
            !input.objects.is_empty() || !input.malformed.is_empty(),
            "the input is empty, so nothing was checked"
        );
        Ok(input)
    }

    fn read(&mut self, path: &Path, recursive: bool) -> Result<()> {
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
                let is_from_helm =
                    content.split(|byte| *byte == b'\n').any(|line| line.starts_with(b"# Source: "));
                documents.into_iter().for_each(|(at, value)| self.add(file, at.line, value, is_from_helm));
                self.warnings.extend(warnings);
            }
            Err(invalid) => self.malformed.push(invalid),
        }
    }

    fn add(&mut self, file: &str, line: usize, mut value: Value, is_from_helm: bool) {
        let is_list =
            value["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) && value["items"].is_array();
        match if is_list { value["items"].take() } else { value } {
            Value::Array(items) => {
                items.into_iter().for_each(|item| self.add(file, line, item, is_from_helm))
            }
            value => self.objects.push(Object { file: file.into(), line, value, is_from_helm }),
        }
    }
}
