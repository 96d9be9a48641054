//! The Helm chart's values, which hold a configuration under `config:`.

use std::collections::BTreeMap;

use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};

use crate::{Diagnostic, SECTIONS, recover};

/// The part of the chart's values that we read. The chart checks the other keys.
#[derive(Deserialize)]
struct Values<T> {
    /// Optional, because error recovery leaves `config:` empty when it blanks out the only key below it.
    config: Option<T>,
}

/// The chart's recipes, which only the chart adds to the configuration.
#[derive(Deserialize)]
struct Recipes {
    recipes: Vec<IgnoredAny>,
}

const HAS_RECIPES: &str = "these values turn on `recipes`, so `config` is only a part of the configuration; use the \
    file that the chart deploys, which is the key `watchpost.yaml` of the release's ConfigMap";

/// Reads the configuration from a plain file or from the chart's values, with [`recover::read`].
pub(crate) fn read_either<T: DeserializeOwned>(text: &str) -> (Option<T>, Vec<Diagnostic>) {
    if !is_values(text) {
        return recover::read(text);
    }
    if recover::deserialize(text).is_ok_and(|Recipes { recipes }| !recipes.is_empty()) {
        return (None, vec![Diagnostic::new(HAS_RECIPES)]);
    }
    let (values, diagnostics) = recover::read::<Values<T>>(text);
    (values.and_then(|values| values.config), diagnostics)
}

/// The chart's values may hold the configuration as a block of text, under `config: |`. Replacing the `|` with a space
/// turns those lines into ordinary keys, and every diagnostic keeps its position in the file.
pub(crate) fn with_text_as_keys(text: &str) -> String {
    let blank_the_sign = |line: &str| {
        let after_key = line.strip_prefix("config:")?;
        let sign = after_key.split_whitespace().next().filter(|word| ["|", "|-", "|+"].contains(word))?;
        Some(line.replacen(sign, &" ".repeat(sign.len()), 1))
    };
    text.split_inclusive('\n').map(|line| blank_the_sign(line).unwrap_or_else(|| line.into())).collect()
}

fn is_values(text: &str) -> bool {
    let Ok(keys) = recover::deserialize::<BTreeMap<String, Option<IgnoredAny>>>(text) else { return false };
    keys.contains_key("config") && !SECTIONS.iter().any(|section| keys.contains_key(*section))
}

#[cfg(test)]
mod tests {
    use serde::de::IgnoredAny;

    use crate::{Config, Source};

    #[test]
    fn values_with_recipes_are_not_taken_for_the_whole_configuration() {
        let parse = |text: &str| Config::<IgnoredAny>::parse(&Source::new("values.yaml", text));
        assert!(parse("recipes: []\nconfig: {cluster: prod}").is_ok());
        let error = parse("recipes: [crashes]\nconfig: {cluster: prod}").unwrap_err();
        assert!(error.to_string().contains("turn on `recipes`"), "{error}");
    }

    #[test]
    fn a_configuration_given_as_text_is_read_and_its_mistakes_keep_their_lines() {
        let parse = |text: &str| Config::<IgnoredAny>::parse(&Source::new("values.yaml", text));
        for sign in ["|", "|-", "|  # as typed"] {
            let config = parse(&format!("replicas: 1\nconfig: {sign}\n  cluster: 007\n")).unwrap();
            assert_eq!(config.cluster.as_deref(), Some("007"));
            let error = parse(&format!("replicas: 1\nconfig: {sign}\n  clustr: prod\n")).unwrap_err();
            assert!(error.to_string().starts_with("values.yaml:3:3: unknown key `clustr`"), "{error}");
        }
    }
}
