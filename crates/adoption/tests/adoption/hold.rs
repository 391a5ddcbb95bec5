use sluice_adoption::hold::{Held, Update};

use super::*;

#[test]
fn only_a_change_of_checksums_alone_is_held_and_only_a_rollback_or_a_new_template_clears_it() {
    let template = |image: &str, annotations: Value| {
        from_value(json!({"metadata": {"annotations": annotations}, "spec": {"containers": [{"name": "main", "image": image}]}})).unwrap()
    };
    let checksum = |value: &str| json!({"checksum/config": value});
    let before = template("1", checksum("a"));
    for (image, annotations, manager, may_hold, is_restored, held) in [
        ("1", checksum("c"), "helm", true, true, Some("c")),
        ("1", checksum("b"), "helm", true, true, Some("b")),
        ("1", checksum("c"), "helm", false, false, None),
        ("2", checksum("c"), "helm", true, false, None),
        ("1", json!({"checksum/config": "c", "other": ""}), "helm", true, false, None),
        ("1", json!({"checksum/config": "a", "checksum/secret": "c"}), "helm", true, false, None),
        ("1", checksum("a"), "helm", true, false, None),
        ("1", checksum("a"), "kube-controller-manager", true, false, Some("b")),
        ("2", checksum("a"), "kubectl-set", true, false, Some("b")),
    ] {
        let earlier = Held { by: "helm".into(), checksums: from_value(checksum("b")).unwrap() };
        let after = template(image, annotations.clone());
        let outcome =
            Update { held: Some(earlier), before: &before, after: &after, manager, may_hold }.outcome();
        let found = (json!(outcome.restored) == checksum("a"), outcome.held.map(|it| json!(it.checksums)));
        assert_eq!(found, (is_restored, held.map(checksum)), "{image} {annotations} {manager}");
    }
}
