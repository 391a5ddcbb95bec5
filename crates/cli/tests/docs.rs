//! Holds the manual and the examples against the code.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;
use sluice_api::condition::Reason;
use sluice_revision::{check, syntax};

fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn files(directory: &str) -> Vec<PathBuf> {
    fs::read_dir(checkout(directory)).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// Every YAML block of the manual, with its page.
fn blocks() -> Vec<(PathBuf, String)> {
    let pages = files("docs").into_iter().chain([checkout("README.md")]);
    let blocks = pages.filter(|page| page.extension().is_some_and(|end| end == "md")).flat_map(|page| {
        let text = fs::read_to_string(&page).unwrap();
        let blocks = text.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
        blocks.map(|block| (page.clone(), block.to_owned())).collect::<Vec<_>>()
    });
    blocks.collect()
}

/// Returns whether there was a set or a policy to check.
fn lint(path: &Path, origin: &Path) -> bool {
    let output = Command::new(env!("CARGO_BIN_EXE_kubectl-sluice"))
        .args(["lint", "-R", "-f"])
        .arg(path)
        .output()
        .unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(text.ends_with(": 0 errors, 0 warnings\n"), "{}:\n{text}", origin.display());
    !text.starts_with("0 sets checked")
}

#[test]
fn every_example_passes_lint() {
    let examples =
        files("deploy/examples").into_iter().filter(|path| path.extension().is_none_or(|end| end != "md"));
    assert!(examples.filter(|example| lint(example, example)).count() > 0);
}

#[test]
fn every_manifest_in_the_manual_passes_lint() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let manifests: Vec<_> = blocks()
        .into_iter()
        .filter(|(_, block)| {
            ["kind: ConfigMapSet", "kind: RolloutPolicy"].iter().any(|it| block.contains(it))
        })
        .collect();
    assert!(!manifests.is_empty());
    for (page, block) in manifests {
        fs::write(&file, &block).unwrap();
        assert!(lint(file.path(), &page), "{block}");
    }
}

#[test]
fn every_part_of_a_spec_in_the_manual_has_only_known_fields() {
    let own =
        ["dataFrom", "validation", "effectPolicy", "reloadSidecarConfig", "deletionGuard", "updateStrategy"];
    let mut checked = 0;
    for (page, block) in
        blocks().into_iter().filter(|(_, block)| own.iter().any(|field| block.contains(field)))
    {
        for (_, part) in syntax::manifests(&page.to_string_lossy(), block.as_bytes()).unwrap().documents {
            let spec = part.get("spec").unwrap_or(&part);
            if part.get("kind").is_none() && own.iter().any(|field| spec.get(field).is_some()) {
                assert_eq!(check::unknown_fields(&json!({"spec": spec})), [], "{}", page.display());
                checked += 1;
            }
        }
    }
    assert!(checked > 0);
}

#[test]
fn every_reason_has_a_row_that_says_what_to_do() {
    let page = fs::read_to_string(checkout("docs/operating.md")).unwrap();
    let (_, reasons) = page.split_once("## Conditions and reasons").unwrap();
    let rows = reasons.lines().filter(|line| line.matches(" | ").count() == 2);
    let mut documented: Vec<_> = rows.filter_map(|row| row.strip_prefix("| `")?.split('`').next()).collect();
    let mut known: Vec<_> = Reason::ALL.iter().map(|reason| reason.as_str()).collect();
    documented.sort_unstable();
    known.sort_unstable();
    assert_eq!(documented, known);
}

#[test]
fn stated_limits_of_validation_are_the_real_ones() {
    let page = fs::read_to_string(checkout("docs/writing-a-set.md")).unwrap().replace(',', "");
    use syntax::*;
    for limit in [DEPTH, ALIAS_VALUES, ALIAS_BYTES >> 20, SUBSCHEMAS, SCHEMA_DEPTH, PATTERN_SIZE, STEPS] {
        assert!(page.contains(&format!("| {limit} ")), "{limit}");
    }
}

#[test]
fn profiles_are_listed_and_printed_with_no_cluster() {
    let run = |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kubectl-sluice"));
        let output =
            command.arg("profiles").args(arguments).env("KUBECONFIG", "/nonexistent").output().unwrap();
        (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    let list = run(&[]).1;
    for file in files("crates/api/profiles") {
        let name = file.file_stem().unwrap().to_str().unwrap();
        assert!(list.contains(&format!("\n{name} ")), "{list}");
        assert_eq!(run(&[name]), (Some(0), fs::read_to_string(&file).unwrap()));
    }
    let (code, error) = run(&["apache"]);
    assert!(code == Some(2) && error.contains("write one of alertmanager, caddy"), "{error}");
}
