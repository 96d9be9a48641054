//! Label and field selectors. They are checked at start, so that a typo doesn't make every request fail with a 400.

use std::{collections::BTreeMap, str::FromStr};

crate::deserialize_from_str!(LabelSelector, FieldSelector);

/// A label selector in kubectl's syntax. The default selects everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LabelSelector {
    text: String,
    requirements: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Requirement {
    /// The requirement as it was written.
    term: String,
    key: String,
    /// `None` accepts any value.
    values: Option<Vec<String>>,
    negated: bool,
}

impl LabelSelector {
    /// The selector as the API server takes it.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The labels that the selector is about.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.requirements.iter().map(|requirement| requirement.key.as_str())
    }

    /// Whether an object with these labels is selected.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.unmet(labels).next().is_none()
    }

    /// Each term that these labels fail, and the key that it is about.
    pub fn unmet(&self, labels: &BTreeMap<String, String>) -> impl Iterator<Item = (&str, &str)> {
        let unmet = self.requirements.iter().filter(|Requirement { key, values, negated, .. }| {
            let found =
                labels.get(key).is_some_and(|value| values.as_ref().is_none_or(|values| values.contains(value)));
            found == *negated
        });
        unmet.map(|Requirement { term, key, .. }| (term.as_str(), key.as_str()))
    }
}

impl FromStr for LabelSelector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let terms = text.split(|c| {
            in_set = (in_set || c == '(') && c != ')';
            c == ',' && !in_set
        });
        let requirements = terms.map(|term| {
            requirement(term.trim()).ok_or_else(|| {
                format!("bad label selector at `{term}`; write key=value, key!=value, key in (a,b), key notin (a,b), key or !key")
            })
        });
        Ok(Self { text: text.into(), requirements: requirements.collect::<Result<_, _>>()? })
    }
}

fn requirement(term: &str) -> Option<Requirement> {
    let (key, values, negated) = if let Some((head, set)) = term.split_once('(') {
        let (key, operator) = head.trim_end().rsplit_once(' ')?;
        (key, Some(set.strip_suffix(')')?), ["in", "notin"].iter().position(|known| *known == operator)? == 1)
    } else if let Some((key, value)) = term.split_once("!=") {
        (key, Some(value), true)
    } else if let Some((key, value)) = term.split_once("==").or_else(|| term.split_once('=')) {
        (key, Some(value), false)
    } else {
        term.strip_prefix('!').map_or((term, None, false), |key| (key, None, true))
    };
    let key = key.trim();
    let values: Option<Vec<String>> = values.map(|set| set.split(',').map(|value| value.trim().into()).collect());
    let name = key.split_once('/').map_or(Some(key), |(prefix, name)| is_word(prefix, 253).then_some(name))?;
    let valid = is_word(name, 63) && values.iter().flatten().all(|value| value.is_empty() || is_word(value, 63));
    valid.then(|| Requirement { term: term.into(), key: key.into(), values, negated })
}

fn is_word(text: &str, max_length: usize) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.len() <= max_length
        && text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|c| alphanumeric(c) || matches!(c, '-' | '_' | '.'))
}

/// A field selector in kubectl's syntax. Only the API server knows which fields a kind offers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldSelector(String);

impl FieldSelector {
    /// The selector as the API server takes it.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The fields that the selector is about.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        terms(&self.0).filter_map(split_term).map(|(field, ..)| field)
    }

    /// Whether an object is selected. `value_of` gives the text of one of its fields, such as `status.phase`.
    pub fn matches(&self, value_of: impl Fn(&str) -> String) -> bool {
        terms(&self.0).filter_map(split_term).all(|(field, operator, value)| {
            let is_equal = escape(&value_of(field)) == value;
            is_equal == (operator != "!=")
        })
    }

    /// Narrows to the objects of one name.
    #[must_use]
    pub fn and_named(&self, name: &str) -> Self {
        let name = escape(name);
        Self(if self.0.is_empty() {
            format!("metadata.name={name}")
        } else {
            format!("metadata.name={name},{}", self.0)
        })
    }
}

impl FromStr for FieldSelector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The API server takes spaces literally, and `a = b` would quietly select nothing.
        let terms = terms(text).map(|term| {
            match split_term(term) {
                Some((field, operator, value)) if is_word(field, 253) && is_escaped(value) => {
                    Ok([field, operator, value].concat())
                }
                _ => Err(format!("bad field selector at `{term}`; write field=value or field!=value, with a backslash before any `=` or `\\` in the value")),
            }
        });
        Ok(Self(terms.collect::<Result<Vec<_>, _>>()?.join(",")))
    }
}

/// Splits a field selector at each comma that is not escaped.
fn terms(selector: &str) -> impl Iterator<Item = &str> {
    let mut escaped = false;
    let terms = selector.split(move |c| {
        let splits = c == ',' && !escaped;
        escaped = c == '\\' && !escaped;
        splits
    });
    terms.filter(|term| !term.trim().is_empty())
}

/// A term's field, operator and value.
fn split_term(term: &str) -> Option<(&str, &str, &str)> {
    ["!=", "==", "="].into_iter().find_map(|operator| {
        let (field, value) = term.split_once(operator)?;
        Some((field.trim(), operator, value.trim()))
    })
}

fn escape(value: &str) -> String {
    value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=")
}

/// The API server refuses a value with a bare `=`, or with a backslash before anything but `\`, `,` and `=`.
fn is_escaped(value: &str) -> bool {
    let bare = value.replace(r"\\", "").replace(r"\,", "").replace(r"\=", "");
    !bare.contains(['\\', '='])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn fuzz_selectors(typed in r"(a|b|a=b|/|,|!|=|!=| | in | notin |\(|\)|\\|\PC){0,9}") {
            let letters = |text: &str| text.chars().filter(|c| c.is_alphanumeric()).collect::<String>();
            if let Ok(selector) = typed.parse::<LabelSelector>() {
                let words = selector.requirements.iter().flat_map(|term| [&term.key].into_iter().chain(term.values.iter().flatten()));
                let without_operators = |text: &str| letters(text).replace(['n', 'o', 't', 'i'], "");
                prop_assert_eq!(without_operators(&words.cloned().collect::<String>()), without_operators(&typed));
            }
            if let Ok(selector) = typed.parse::<FieldSelector>() {
                prop_assert_eq!(letters(selector.as_str()), letters(&typed));
                prop_assert_eq!(selector.as_str().parse(), Ok(selector));
            }
        }
    }

    #[test]
    fn label_selectors_match_as_the_api_server_does() {
        let labels = BTreeMap::from([("app".into(), "web".into()), ("a.io/tier".into(), String::new())]);
        for (selector, expected) in [
            ("", true),
            ("app = web, a.io/tier", true),
            ("app==db", false),
            ("app!=web", false),
            ("other!=x,!other", true),
            ("a.io/tier=", true),
            ("app in (db, web),other notin (x)", true),
            ("app notin (web)", false),
        ] {
            assert_eq!(selector.parse::<LabelSelector>().unwrap().matches(&labels), expected, "{selector}");
        }
    }

    #[test]
    fn bad_selectors_are_refused() {
        for selector in ["app: web", "app=web,", "app in web", "app in (a", "app within (a)", "=a", "a=b=c", "a/b/c"] {
            assert!(selector.parse::<LabelSelector>().is_err(), "{selector}");
        }
        for selector in ["spec.nodeName", "a = = b", "a=b=c", r"a=b\c", r"a=b\ ", r"a=b\\=c"] {
            assert!(selector.parse::<FieldSelector>().is_err(), "{selector}");
        }
        assert_eq!(r"a=b\\\=c".parse::<FieldSelector>().unwrap().as_str(), r"a=b\\\=c");
    }

    #[test]
    fn spaces_in_a_field_selector_are_dropped() {
        let selector: FieldSelector = r"spec.nodeName = a\,b, status.phase!=Running".parse().unwrap();
        assert_eq!(selector.as_str(), r"spec.nodeName=a\,b,status.phase!=Running");
    }
}
