//! `lint` as CI runs it: the real program, with no kubeconfig.

use std::fs;
use std::process::Command;

const SET: &str = "apiVersion: sluice.dev/v1alpha1
kind: ConfigMapSet
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  containers: [{name: main, mountPath: /etc/app}]
  validation: [{file: app.json, format: json}]
  dataFrom: [{configMapRef: {name: web}}]
";
const SOURCE: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {app.json: '{}'}}\n";

/// Writes the files, and gives the first as standard input too.
fn lint(files: &[(&str, &str)], arguments: &str) -> (i32, String) {
    let directory = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubectl-sluice"));
    command
        .env_clear()
        .current_dir(&directory)
        .stdin(fs::File::open(directory.path().join(files[0].0)).unwrap());
    let output = command.arg("lint").args(arguments.split(' ')).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
fn assert_outcome((code, output): (i32, String), expected: i32, parts: &[&str]) {
    assert!(code == expected && parts.iter().all(|part| output.contains(part)), "{code}\n{output}");
}

#[test]
fn documents_lists_and_other_kinds_are_read() {
    let indented = SET.replace('\n', "\n  ");
    for text in [
        format!("---\n# nothing\n---\n{SOURCE}---\nkind: Deployment\n---\nplain text\n---\n{SET}"),
        format!("\u{feff}{SOURCE}---\n{SET}").replace('\n', "\r\n"),
        format!("kind: List\nitems:\n- {SOURCE}- {indented}"),
    ] {
        for arguments in ["-f -", "-f a.yaml", "-f ."] {
            assert_eq!(
                lint(&[("a.yaml", &text)], arguments),
                (0, "1 set checked: 0 errors, 0 warnings\n".into())
            );
        }
    }
}

#[test]
fn every_fault_is_named_with_its_file_and_field() {
    let bad = format!("{SOURCE}---\n{SET}  efectPolicy: {{}}\n  updateStrategy: {{partition: 110%}}\n");
    let files = [("a.yaml", &*bad), ("b.yml", "a: [\n"), ("notes.txt", "[")];
    let parts = [
        "a.yaml:3: error: web: spec.efectPolicy: unknown",
        "spec.updateStrategy.partition",
        "b.yml:",
        "3 errors",
    ];
    assert_outcome(lint(&files, "-f ."), 1, &parts);
    assert_outcome(lint(&files, "-f a.yaml -o json"), 1, &[r#""field": "spec.efectPolicy""#]);
    assert_outcome(
        lint(&[("a.yaml", &SET.replace("v1alpha1", "v1"))], "-f -"),
        1,
        &["must be sluice.dev/v1alpha1"],
    );
}

#[test]
fn sources_among_the_files_are_validated() {
    let bad = SOURCE.replace("'{}'", "'{,}'");
    let files = [("a.yaml", SET), ("more/b.yaml", &bad)];
    assert_outcome(lint(&files, "-R -f ."), 1, &["ConfigMap web: app.json, line 1, column 2"]);
    assert_outcome(lint(&files, "-f ."), 0, &["note: web: spec.dataFrom[0]"]);
    let elsewhere = bad.replace("name: web", "name: web, namespace: other");
    assert_outcome(lint(&[("a.yaml", SET), ("b.yaml", &elsewhere)], "-f ."), 0, &["note"]);
    assert_outcome(lint(&[("a.yaml", SET), ("b.yaml", &elsewhere)], "-f . -n other"), 1, &["app.json"]);
}

#[test]
fn a_secret_is_validated_without_being_quoted() {
    let set = SET
        .replace("configMapRef", "secretRef")
        .replace("format: json", "format: yaml, schema: {type: object}");
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: web}, stringData: {app.json: MARKER}}";
    let outcome = lint(&[("a.yaml", &set), ("b.yaml", secret)], "-f a.yaml b.yaml");
    assert!(!outcome.1.contains("MARKER"));
    assert_outcome(outcome, 1, &["Secret web: app.json, line 1, column 1"]);
}

#[test]
fn key_given_twice_is_a_warning_as_kubectl_takes_the_last() {
    let twice = format!("{SET}  settleSeconds: -1\n  settleSeconds: 1\n");
    assert_outcome(
        lint(&[("a.yaml", &twice)], "-f ."),
        0,
        &["a.yaml:10: warning", "\"settleSeconds\" is given twice"],
    );
}

#[test]
fn sets_among_the_files_conflict() {
    let other = SET.replacen("name: web", "name: other", 1);
    assert_outcome(lint(&[("a.yaml", SET), ("b.yaml", &other)], "-f ."), 1, &["of the set web", "1 error,"]);
}

#[test]
fn nothing_to_read_is_an_error() {
    assert_outcome(lint(&[("a.txt", "")], "-f -"), 1, &["is empty"]);
    assert_outcome(lint(&[("a.txt", "")], "-f ."), 1, &["no .yaml"]);
    assert_outcome(lint(&[("a.txt", "")], "-f b.yaml"), 1, &["cannot read b.yaml"]);
}
