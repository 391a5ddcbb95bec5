//! Label selectors, evaluated as Kubernetes evaluates them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::Labels;

/// Whether `labels` satisfy `selector`. An empty selector matches everything.
pub fn matches(selector: &LabelSelector, labels: &Labels) -> bool {
    matches_by(selector, |key| labels.get(key).map(String::as_str))
}

/// [`matches`] for labels kept in another form. An unknown operator matches nothing.
pub fn matches_by<'a>(selector: &LabelSelector, label: impl Fn(&str) -> Option<&'a str>) -> bool {
    selector.match_labels.iter().flatten().all(|(key, value)| label(key) == Some(value))
        && selector.match_expressions.iter().flatten().all(|term| {
            let value = label(&term.key);
            let listed = term.values.iter().flatten().any(|listed| Some(listed.as_str()) == value);
            match term.operator.as_str() {
                "In" => listed,
                "NotIn" => !listed,
                "Exists" => value.is_some(),
                "DoesNotExist" => value.is_none(),
                _ => false,
            }
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operators_treat_a_missing_label_as_kubernetes_does() {
        let cases = [
            ("In", [true, false, false]),
            ("NotIn", [false, true, true]),
            ("Exists", [true, true, false]),
            ("DoesNotExist", [false, false, true]),
            ("Near", [false, false, false]),
        ];
        for (operator, expected) in cases {
            let term = serde_json::json!({"key": "app", "operator": operator, "values": ["web"]});
            let selector = serde_json::from_value(serde_json::json!({"matchExpressions": [term]})).unwrap();
            let got = [Some("web"), Some("db"), None].map(|value| matches_by(&selector, |_| value));
            assert_eq!(got, expected, "{operator}");
        }
    }
}
