use serde_json::json;

use super::*;

/// A valid set, with the fields of `spec`, in YAML's flow style, put in place of its own.
fn manifest(name: &str, spec: &str) -> Value {
    let mut set = json!({
        "apiVersion": "sluice.dev/v1alpha1", "kind": "ConfigMapSet", "metadata": {"name": name},
        "spec": {
            "selector": {"matchLabels": {"app": "web"}},
            "data": {"a": "x: 1"},
            "containers": [{"name": "main", "mountPath": "/etc/app"}],
        }
    });
    let (_, fields) =
        crate::syntax::manifests("spec", format!("{{{spec}}}").as_bytes()).unwrap().documents.remove(0);
    set["spec"].as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    set
}

fn errors(object: &Value) -> Vec<String> {
    let problems = decode(object)
        .map_or_else(|problems| problems, |decoded| admit(decoded.into()).checked.err().unwrap_or_default());
    problems.iter().map(Problem::to_string).collect()
}

/// Each line is `spec => the end of the field => part of the message`.
const REFUSED: &str = r#"
selector: {} => selector => cannot be empty
selector: ~ => selector => is required
selector: {matchLabels: {"a b": c}} => matchLabels[a b] => not a label key
selector: {matchLabels: {a: 1}} => matchLabels[a] => in quotes
selector: {matchExpressions: [{key: a, operator: Near}]} => [0].operator => In, NotIn
selector: {matchExpressions: [{key: a, operator: In}]} => [0].values => at least one
selector: {matchLabels: {a: b}, matchExpressions: [{key: a, operator: DoesNotExist}]} => selector => matches nothing
selector: {matchLabels: {sluice.dev/injected: "true"}} => selector => your own labels
customVersion: 1.0 => customVersion => in quotes
customVersion: "a\nb" => customVersion => one line
customVersion: "a\u202eb" => customVersion => U+202E
data: ~ => data => no files
data: {../x: a} => data[../x] => not a file name
data: {..data: a} => data[..data] => not a file name
binaryData: {a: aGk=} => binaryData[a] => also given by spec.data[a]
binaryData: {b: "!"} => binaryData.b => base64
settleSeconds: -1 => settleSeconds => at least 0
revisionHistoryLimit: 99999999999 => revisionHistoryLimit => at most 100
dataFrom: [{}] => dataFrom[0] => exactly one
dataFrom: [{secretRef: {name: A}}] => secretRef.name => not a name
dataFrom: [{secretRef: {name: a, track: latest}}] => track => Latest, Revision
dataFrom: [{secretRef: {name: a}}, {secretRef: {name: a}}] => dataFrom[1] => twice
dataFrom: [{configMapSelector: {}}] => configMapSelector => cannot be empty
dataFrom: [{configMapRef: {name: c, items: [{key: k, path: /x}]}}] => configMapRef.items[0].path => relative
dataFrom: [{configMapRef: {name: c}, items: [{key: k, path: a/b}]}] => [0].items[0].path => a file in spec.data[a]
containers: [] => containers => use the effect Replace
containers: [], effectPolicy: {type: Replace} => containers => required with data
dataFrom: [{secretRef: {name: s}, items: [{key: k, path: f}]}], effectPolicy: {type: Replace} => dataFrom[0].items => copies a source whole
containers: [{mountPath: /a}] => containers[0] => name and nameFrom
containers: [{name: m}] => mountPath => is required
containers: [{name: m, mountPath: etc}] => mountPath => absolute
containers: [{name: m, mountPath: //.}] => mountPath => whole image
containers: [{name: m, mountPath: /a/../b}] => mountPath => .. part
containers: [{name: m, mountPath: /a/}, {name: m, mountPath: /a/b, subPath: a}] => [1].mountPath => inside "/a/" of spec.containers[0]
containers: [{name: m, mountPath: /a, files: [b]}] => files[0] => no file "b"
containers: [{name: m, envFrom: true}] => envFrom => use the effect Replace or RollingUpdate
containers: [{nameFrom: {fieldRef: {fieldPath: metadata.name}}, mountPath: /a}] => fieldPath => metadata.labels['KEY']
containers: [{name: m, mountPath: /a, subPath: a}], effectPolicy: {type: HotUpdate} => subPath => ReStart, Replace or RollingUpdate
validation: [{file: b, format: json}] => validation[0].file => no file
validation: [{file: a}] => validation[0].format => write json, yaml or toml
validation: [{file: a, maxSizeChangePercent: 5, schema: {}}] => validation[0].format => write json, yaml or toml
validation: [{format: json, maxSizeChangePercent: 5}] => validation[0].file => name the file
validation: [{file: b, maxSizeChangePercent: 5}] => validation[0].file => no file
updateStrategy: {analysis: [{name: e, max: 1, prometheus: {query: e, secretName: a/b}}]} => prometheus.secretName => "a/b"
validation: [{file: a, format: json}] => data[a] => a, line 1, column 1: not valid JSON
validation: [{file: a, format: yaml, schema: {required: [level]}}] => data[a] => "level" is a required
validation: [{file: a, format: yaml, schema: {$ref: other.json}}] => schema => not a place
effectPolicy: {type: Restart} => type => ReStart, HotUpdate
effectPolicy: {type: PostHook} => postHook => is required
effectPolicy: {type: PostHook, postHook: {}} => postHook => no call
effectPolicy: {type: Signal, signal: {process: /bin/x}} => process => without a directory
effectPolicy: {postHook: {httpGet: {port: 0}}} => httpGet[0].port => 1 to 65535
effectPolicy: {postHook: {httpGet: {port: "80"}}} => httpGet[0].port => without quotes
effectPolicy: {postHook: {httpGet: {path: /}}} => httpGet.port => is required
effectPolicy: {postHook: {httpPost: [{port: 1, headers: []}]}} => httpPost[0].headers => httpHeaders
effectPolicy: {postHook: {httpPost: [{port: 1, path: "/a b"}]}} => path => percent-encode
effectPolicy: {postHook: {httpGet: {port: 1, httpHeaders: [{name: a, value: "b\r\nc: d"}]}}} => value => one line
effectPolicy: {postHook: {tcpSocket: {port: 1, host: db.invalid}}} => host => its own pod
effectPolicy: {verify: {httpGet: {port: 1}, bodyContains: "{{version}}"}} => bodyContains => {{customVersion}}, {{revision}}
effectPolicy: {type: RollingUpdate, verify: {httpGet: {port: 1}}} => verify => no agent
effectPolicy: {type: RollingUpdate}, reloadSidecarConfig: {} => reloadSidecarConfig => no agent
effectPolicy: {type: RollingUpdate}, deletionGuard: {busyProbe: {httpGet: {port: 1}}} => busyProbe => no agent
effectPolicy: {type: RollingUpdate}, updateStrategy: {partition: 1%} => partition => workload's own strategy
effectPolicy: {type: RollingUpdate}, updateStrategy: {steps: [{pods: 1}]} => steps => workload's own strategy
effectPolicy: {profile: ngnix} => profile => alertmanager, caddy
effectPolicy: {profile: nginx, type: Replace} => profile => no agent
effectPolicy: {profile: nginx}, containers: [] => containers => is required
effectPolicy: {profile: nginx, configFile: nginx.conf} => configFile => absolute
effectPolicy: {profile: nginx, runIn: [other]} => runIn[0] => list it in spec.containers
effectPolicy: {type: Signal, signal: {}} => signal.process => program's name
effectPolicy: {type: Replace, check: {exec: [x]}} => check => no agent
effectPolicy: {check: {exec: []}} => exec => cannot be empty
effectPolicy: {check: {exec: nginx -t}} => exec => must be a list
effectPolicy: {check: {exec: [nginx -t]}} => exec[0] => no shell reads it
effectPolicy: {check: {exec: [sleep, 1]}} => exec[1] => in quotes
effectPolicy: {check: {exec: [x, "a\0"]}} => exec[1] => NUL
effectPolicy: {check: {exec: [x, "{{config}}"]}} => exec[1] => profile or configFile
effectPolicy: {profile: nginx, check: {exec: [x, "-{{flags}}"]}} => exec[1] => of its own
effectPolicy: {verify: {}} => verify => asks nothing
effectPolicy: {verify: {observe: NewWorkers}} => observe => needs the effect Signal
effectPolicy: {verify: {metric: {port: 1, name: m, must: Rise}}} => must => BeOne
effectPolicy: {verify: {metric: {port: 1, name: 'm{a="b"}', must: BeOne}}} => metric.name => labels in labels
effectPolicy: {verify: {metric: {port: 1, name: m, must: BeOne}, bodyContains: x}} => bodyContains => httpGet or exec
effectPolicy: {postHook: {httpGet: {port: 1, body: x}}} => httpGet.body => unknown field
effectPolicy: {postHook: {httpGet: {port: 1, httpHeaders: [{name: a, valueFrom: {secretKeyRef: {name: ../s, key: k}}}]}}} => secretKeyRef.name => not a name
deletionGuard: {busyProbe: {httpGet: {port: 1, httpHeaders: [{name: a, valueFrom: {secretKeyRef: {name: s, key: k}}}]}}} => valueFrom => give a value
deletionGuard: {} => busyProbe => needs a probe
reloadSidecarConfig: {config: {image: "openkruise/reload-sidecar:v1"}} => image => remove image
reloadSidecarConfig: {config: {name: main}} => config.name => never replaced
reloadSidecarConfig: {config: {restartPolicy: Never}} => restartPolicy => Always
reloadSidecarConfig: {config: {resources: {limits: {memory: 5MB}}}} => limits[memory] => not a quantity
reloadSidecarConfig: {config: {resources: {requests: {cpu: 1}, limits: {cpu: 50m}}}} => requests[cpu] => limit of 50m
reloadSidecarConfig: {type: custom} => configMapRef => is required
updateStrategy: {partition: 110%} => partition => 0% to 100%
updateStrategy: {partition: 0.5} => partition => whole number
updateStrategy: {maxUnavailable: 0} => maxUnavailable => at least 1
updateStrategy: {maxUnavailable: "0"} => maxUnavailable => at least 1
updateStrategy: {unhealthySeconds: 0} => unhealthySeconds => at least 1
updateStrategy: {steps: [{pods: 50%}, {pods: 1}, {pods: 25%}]} => steps[2].pods => rising order
updateStrategy: {analysis: [{name: a, prometheus: {query: up}}]} => analysis[0] => no bound
updateStrategy: {analysis: [{name: a, min: 2, max: 1, prometheus: {query: up}}]} => min => above max
updateStrategy: {analysis: [{name: a, max: 1, prometheus: {query: 'up{pod="{{pods}}"}'}}]} => query => pod=~"{{pods}}"
updateStrategy: {analysis: [{name: a, max: 1, prometheus: {query: '{{ pods }}'}}]} => query => nothing fills in
"#;

#[test]
fn each_fault_is_refused_with_its_field_and_the_fix() {
    for case in REFUSED.trim().lines() {
        let [spec, field, message] = case.split(" => ").collect::<Vec<_>>()[..] else { panic!("{case}") };
        let found = errors(&manifest("web", spec));
        let named = |error: &String| error.contains(&format!("{field}: ")) && error.contains(message);
        assert!(found.len() == 1 && named(&found[0]), "{case}\n{found:#?}");
    }
}

#[test]
fn valid_sets_have_no_findings() {
    for spec in [
        "binaryData: ~, validation: ~, settleSeconds: 2.0, updateStrategy: {steps: ~, maxUnavailable: '2'}",
        "containers: [{name: a, mountPath: /x}, {name: b, mountPath: /x}, {name: a, mountPath: /xy, subPath: a}]",
        "dataFrom: [{secretRef: {name: s}, items: [{key: k, path: d/f}]}], containers: [{name: a, mountPath: /x, subPath: d}]",
        "validation: [{maxSizeChangePercent: 0}, {file: a, maxSizeChangePercent: 500}]",
        "dataFrom: [{configMapRef: {name: c}}], validation: [{file: b, format: toml, schema: {const: ~}}]",
        "effectPolicy: {type: PostHook, postHook: {httpGet: {port: web, host: localhost, path: '/r?a=b'}, tcpSocket: [{port: 1}]}, verify: {exec: [x]}}",
        "effectPolicy: {profile: ' NGINX'}, data: {}, containers: [], dataFrom: [{configMapRef: {name: c}}]",
        "effectPolicy: {profile: postgres, signal: {runAsUser: 999}, check: {exec: [x, '{{config}}', '{{flags}}']}}",
        "containers: [{name: a, mountPath: /x}, {name: a, mountPath: /x/y}]",
        "effectPolicy: {type: Replace}, data: {}, containers: [], dataFrom: [{secretRef: {name: s}}], updateStrategy: {steps: [{pods: 1}]}",
        "effectPolicy: {type: RollingUpdate}, containers: [{name: a, envFrom: true}], updateStrategy: {partition: 0%}",
        "reloadSidecarConfig: {config: {configMapRef: {name: ''}, resources: {requests: {cpu: 100m}, limits: {cpu: '0.1'}}}}",
        r#"updateStrategy: {analysis: [{name: a, max: 1, prometheus: {query: 'up{pod=~"{{pods}}", namespace="{{namespace}}"}'}}]}"#,
    ] {
        let object = manifest(&"w".repeat(63), spec);
        assert_eq!(examine(&decode(&object).unwrap()), Findings::default(), "{spec}");
        assert_eq!(unknown_fields(&object), [], "{spec}");
    }
}

#[test]
fn every_profile_is_a_valid_policy_that_checks_and_verifies() {
    for profile in sluice_api::profile::Profile::all() {
        let mut object = manifest("web", "");
        object["spec"]["effectPolicy"] = json!(profile.effect_policy);
        object["spec"]["effectPolicy"]["configFile"] = json!("/etc/app/a");
        assert_eq!(examine(&decode(&object).unwrap()), Findings::default(), "{}", profile.name);
        assert!(profile.effect_policy.check.is_some(), "{}", profile.name);
    }
}

#[test]
fn what_is_probably_not_meant_gets_a_warning() {
    let cases = [
        ("{type: HotUpdate}", "verify: nothing shows"),
        ("{type: Signal, signal: {process: x}, check: {exec: [x]}}", "verify: nothing shows"),
        ("{type: PostHook, postHook: {exec: [x]}}", "verify: nothing shows"),
        ("{profile: nginx, type: ReStart}", "type: is ReStart, so the profile only checks"),
        ("{check: {exec: [x, '|', tee]}}", "exec[1]: | is an argument"),
        ("{check: {exec: [x, '{{version}}']}}", "exec[1]: nothing fills in"),
        ("{runIn: [main]}", "runIn: does nothing"),
    ];
    for (policy, expected) in cases {
        let found = examine(&decode(&manifest("web", &format!("effectPolicy: {policy}"))).unwrap());
        let warnings: Vec<_> = found.warnings.iter().map(Problem::to_string).collect();
        assert!(
            found.errors.is_empty() && warnings.len() == 1 && warnings[0].contains(expected),
            "{policy}: {found:?}"
        );
    }
}

#[test]
fn all_faults_are_reported_at_once() {
    let spec = "selector: {}, data: {../x: a}, effectPolicy: {postHook: {httpGet: {port: 1, paht: /}}}, settleSeconds: 4000";
    assert_eq!(errors(&manifest("Web", spec)).len(), 5);
    assert_eq!(errors(&manifest("web", "data: {a: 1, b: true}, settleSeconds: -1")).len(), 3);
}

#[test]
fn a_set_without_a_name_is_told_so() {
    let mut object = manifest("", "");
    assert_eq!(errors(&object), ["metadata.name: is required"]);
    object["metadata"].take();
    assert_eq!(errors(&object), ["metadata: is required"]);
}

#[test]
fn limits_are_reported_with_both_numbers() {
    let mut object = manifest(&"w".repeat(64), "");
    object["spec"]["data"] = (0..1001).map(|n| (n.to_string(), "x".repeat(1048))).collect();
    let found = errors(&object).join("\n");
    for numbers in [
        "64 characters, and the limit is 63",
        "1049048 bytes, and the limit is 1048576",
        "1001 files, and the limit is 1000",
    ] {
        assert!(found.contains(numbers), "{found}");
    }
}

#[test]
fn what_cannot_be_stored_is_refused_but_does_not_stall_a_stored_set() {
    let lists = |length: usize, name: usize| -> Value {
        let files = |first: usize| Vec::from_iter((first..first + length).map(|n| format!("{n:0name$}")));
        (0..32).map(|n| json!({"name": "main", "mountPath": format!("/m{n}"), "files": files(n)})).collect()
    };
    for (field, value, limit) in [
        ("data", json!({"a": "<a/>".repeat(200_000)}), "limit is 1507328"),
        ("containers", lists(400, 19), "281632 bytes, and the limit is 245760"),
        ("containers", lists(501, 1), "16032 entries, and the limit is 16000"),
    ] {
        let mut object = manifest("web", "dataFrom: [{configMapRef: {name: c}}]");
        object["spec"][field] = value;
        let found = errors(&object);
        assert!(found.len() == 1 && found[0].contains(limit), "{found:?}");
        assert!(set(decode(&object).unwrap().into()).checked.is_ok());
    }
}

#[test]
fn unknown_fields_decode_but_are_named() {
    let object = manifest("web", "updateStrategy: {max_unavailable: 2}");
    assert!(errors(&object).is_empty());
    let expected =
        Problem::new("spec.updateStrategy.max_unavailable", "unknown field: did you mean maxUnavailable?");
    assert_eq!(unknown_fields(&object), [expected]);
}

#[test]
fn settings_of_another_effect_draw_a_warning() {
    let found = examine(&decode(&manifest("web", "effectPolicy: {signal: {process: nginx}}")).unwrap());
    assert!(found.errors.is_empty() && found.warnings[0].message.contains("set type to Signal"), "{found:?}");
}

fn conflicting_fields(a: &str, b: &str) -> Vec<String> {
    let [a, b] = [("a", a), ("b", b)].map(|(name, spec)| decode(&manifest(name, spec)).unwrap());
    assert_eq!(conflicts(&a, [&a, &b]).len(), conflicts(&b, [&a]).len());
    conflicts(&a, [&b]).into_iter().map(|problem| problem.field).collect()
}

#[test]
fn sets_conflict_only_when_evidently_meant_for_the_same_pods() {
    let term = |key, operator, values| {
        format!("matchExpressions: [{{key: {key}, operator: {operator}, values: [{values}]}}]")
    };
    for (selector, expected) in [
        ("matchLabels: {app: web}".into(), true),
        ("matchLabels: {app: web, zone: a}".into(), true),
        ("matchLabels: {app: db, tier: front}".into(), false),
        ("matchLabels: {zone: a}".into(), false),
        (term("app", "In", "web, db"), true),
        (term("app", "NotIn", "db"), true),
        (term("app", "NotIn", "web"), false),
        (term("app", "Exists", ""), true),
        (term("app", "DoesNotExist", ""), false),
        (term("zone", "DoesNotExist", ""), false),
    ] {
        let fields = conflicting_fields(
            "selector: {matchLabels: {app: web, tier: front}}",
            &format!("selector: {{{selector}}}"),
        );
        assert_eq!(!fields.is_empty(), expected, "{selector}");
    }
}

#[test]
fn sets_on_one_pod_need_separate_paths_and_one_agent() {
    let apart = "containers: [{name: main, mountPath: /etc/app2}, {name: proxy, mountPath: /etc/app}, {name: main, mountPath: /etc}]";
    assert!(conflicting_fields("", apart).is_empty());
    assert_eq!(
        conflicting_fields("", "containers: [{name: main, mountPath: /etc/app/}]"),
        ["spec.containers[0].mountPath"]
    );
    for (template, field) in [
        (
            "effectPolicy: {type: Signal, signal: {process: a, runAsUser: #}}",
            "spec.effectPolicy.signal.runAsUser",
        ),
        ("reloadSidecarConfig: {config: {name: agent#}}", "spec.reloadSidecarConfig"),
        ("deletionGuard: {excludeListConfigMap: list}", "spec.deletionGuard.excludeListConfigMap"),
    ] {
        let other = format!("{apart}, {}", template.replace('#', "2"));
        assert_eq!(conflicting_fields(&template.replace('#', "1"), &other), [field]);
    }
}

#[test]
fn file_paths_stay_inside_their_directory() {
    for good in ["a", ".env", "conf.d/a b.yaml", "a..b", "d/..e"] {
        assert_eq!(file_path(good), Ok(()), "{good}");
    }
    for bad in ["", "/a", "..", "a/../b", "a//b", "a/", "./a", "..data", "a\0", &"a".repeat(256)] {
        assert!(file_path(bad).is_err(), "{bad}");
    }
}
