//! Finds likely typos: keys of an object that resemble a key that the route asks for.

use serde_json::Value;
use watchpost_event::{FieldPath, Step};

/// The shortest name in which we look for a typo. In a shorter one, changing a letter usually makes another word.
const SHORTEST_MISSPELT: usize = 4;

/// Whether `found` was probably meant to be `wanted`: they differ only in case, punctuation or prefix, or by one
/// letter.
pub fn is_like(found: &str, wanted: &str) -> bool {
    let (found_prefix, found_name) = split(found);
    let (wanted_prefix, wanted_name) = split(wanted);
    let is_misspelt = wanted_name.len() >= SHORTEST_MISSPELT && strsim::osa_distance(&found_name, &wanted_name) == 1;
    found_name == wanted_name || (found_prefix == wanted_prefix && is_misspelt)
}

/// Splits a key into its prefix and its name. The name is reduced to lower-case letters and digits.
fn split(key: &str) -> (&str, String) {
    let (prefix, name) = key.rsplit_once('/').unwrap_or(("", key));
    (prefix, name.to_lowercase().chars().filter(|letter| letter.is_alphanumeric()).collect())
}

/// The paths in `object` that resemble `wanted`, a path that it lacks.
pub fn like_path(object: &Value, wanted: &FieldPath) -> Vec<FieldPath> {
    let mut found = like_steps(object, wanted.steps());
    // Labels and annotations are easily confused, so look in the other map too.
    if let [metadata, Step::Key(map), last] = wanted.steps() {
        let other = match map.as_str() {
            "labels" => "annotations",
            "annotations" => "labels",
            _ => return found,
        };
        found.extend(like_steps(object, &[metadata.clone(), Step::Key(other.into()), last.clone()]));
    }
    found
}

/// Follows `steps` until one is missing or is the last, and returns the paths of the keys that resemble that step.
fn like_steps(object: &Value, steps: &[Step]) -> Vec<FieldPath> {
    let mut value = object;
    for (position, step) in steps.iter().enumerate() {
        let is_last = position + 1 == steps.len();
        if let Step::Key(key) = step
            && let Some(next) = value.get(key).filter(|_| !is_last)
        {
            value = next;
            continue;
        }
        let is_near = |found: &&String| match step {
            Step::Key(key) => is_like(found, key),
            Step::Family(prefix) => found.to_lowercase().starts_with(&prefix.to_lowercase()),
            _ => false,
        };
        let near = value.as_object().into_iter().flat_map(|entries| entries.keys()).filter(is_near);
        return near
            .map(|key| FieldPath::from_steps([&steps[..position], &[Step::Key(key.clone())]].concat()))
            .collect();
    }
    Vec::new()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_slip_is_a_near_miss_and_another_word_is_not() {
        for found in ["Team", "teams", "taem", "te-am", "example.com/team"] {
            assert!(is_like(found, "team"), "{found}");
        }
        assert!(is_like("costCentre", "cost-centre") && is_like("cost_centres", "cost-centre"));
        for (found, wanted) in [("kubernetes.io/os", "kubernetes.io/arch"), ("tier", "team"), ("api", "app")] {
            assert!(!is_like(found, wanted), "{found}");
        }
    }

    #[test]
    fn an_annotation_in_place_of_a_label_and_a_family_in_another_case_are_found() {
        let object =
            json!({"metadata": {"labels": {"Acme.io/x": ""}, "annotations": {"team": ""}}, "spec": {"replicas": 1}});
        let like =
            |path: &str| like_path(&object, &path.parse().unwrap()).iter().map(ToString::to_string).collect::<Vec<_>>();
        assert_eq!(like("metadata.labels.team"), ["metadata.annotations.team"]);
        assert_eq!(like("metadata.labels['acme.io/*']"), [r#"metadata.labels["Acme.io/x"]"#]);
        assert_eq!(like("spec.replica"), ["spec.replicas"]);
        assert!(like("status.phase").is_empty());
    }
}
