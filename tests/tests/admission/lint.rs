//! `kubectl sluice lint` passes what `kubectl apply` gets through, and nothing else.

use super::*;

const SET: &str = "apiVersion: sluice.dev/v1alpha1
kind: ConfigMapSet
metadata:
  name: web
  #metadata
spec:
  selector: {matchLabels: {app: web}}
  containers: [{name: main, mountPath: /etc/web}]
  data:
    v: x
    #data
  #spec
#top
";

/// Each line is the place in the set, and what is typed there.
const TAKEN: &str = r"
spec customVersion: 2024-01-05
spec customVersion: 12:30
spec customVersion: 9e12345
spec customVersion: 0x
spec customVersion: !own 12
spec customVersion:
spec dataFrom:
spec binaryData: {b: !!binary YUdrPQ==}
spec updateStrategy:
spec updateStrategy: {autoRollback: no, paused: Off, steps: null}
spec updateStrategy: {maxUnavailable: '2', partition: '0', steps: [{pods: '1'}]}
spec updateStrategy: {maxUnavailable: 2.0, minReadySeconds: 10.0}
spec updateStrategy: {minReadySeconds: 08}
spec revisionHistoryLimit: 0144
spec settleSeconds: 1_000
spec settleSeconds: 0b11
data e:
data 404: page
data on: x
data 1.10: x
data e: =
data e: tRue
data v: again
metadata creationTimestamp: null
metadata namespace: ''
metadata labels: {a: }
metadata annotations: {Example.com/A: b}
top status: {replicas: 3}
";

const REFUSED: &str = r#"
spec customVersion: 1.0
spec customVersion: 1e3
spec customVersion: 0891234
spec customVersion: 1_000
spec customVersion: -0x1F
spec customVersion: "a\u202eb"
spec revisionHistoryLimit: 0145
spec binaryData: {b: aGk}
spec binaryData: {b: !!binary aGk=}
spec updateStrategy: {maxUnavailable: '0'}
spec updateStrategy: {partition: 30 %}
spec updateStrategy: {steps: [null]}
spec effectPolicy: {type: restart}
spec effectPolicy: {type: PostHook, postHook: {httpPost: {port: '8080'}}}
spec effectPolicy: {type: PostHook, postHook: {httpPost: {port: 80, pth: /x}}}
spec validation: [{file: v, format: yaml, schema: {maximum: .inf}}]
data port: 8080
data country: NO
data e: !!float x
data ~: x
metadata labels: {v: 1}
metadata labels: {a: 'has space'}
metadata lables: {a: b}
metadata annotations: {a: true}
metadata annotations: {'a b': c}
metadata finalizers: ['a b']
metadata ownerReferences: [{name: a}]
top status: {pods: 1}
top status: {replicas: many}
"#;

#[test]
fn lint_and_the_server_agree_on_forms_that_people_type() {
    let ns = Namespace::new("lint");
    let mut wrong = Vec::new();
    for (forms, code) in [(TAKEN, 0), (REFUSED, 1)] {
        for form in forms.trim().lines() {
            let (place, text) = form.split_once(' ').unwrap();
            let manifest = SET.replace(&format!("#{place}"), text);
            let lint = ns.plugin(&["lint", "-f", "-"]).stdin(&manifest).output();
            let apply = ns.kubectl(&["apply", "--dry-run=server", "-f", "-"]).stdin(&manifest).output();
            if [lint.code, apply.code] != [code; 2] {
                wrong.push(format!("{form}: expected {code}\n  lint: {lint:?}\n  apply: {apply:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
