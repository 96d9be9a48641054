//! Keeps secrets out of logs. A release's values may hold passwords, and those that we replace may be anyone's.

use serde_json::Value;

const HIDDEN: &str = "(hidden)";
/// A key that holds one of these, in any case, is taken to name a secret.
const SECRET_WORDS: [&str; 9] = ["auth", "credential", "dsn", "key", "pass", "pwd", "secret", "token", "webhook"];

/// The value of the entry `key`, as a log or a plan may show it.
pub(crate) fn redacted(key: &str, value: &Value) -> Value {
    let key = key.to_lowercase();
    match value {
        Value::Null => Value::Null,
        _ if SECRET_WORDS.iter().any(|word| key.contains(word)) => HIDDEN.into(),
        Value::String(text) if may_hold_a_secret(text) => HIDDEN.into(),
        Value::Array(items) => items.iter().map(|item| redacted("", item)).collect(),
        Value::Object(entries) => {
            // As in a list of environment variables: `{name: DB_PASSWORD, value: …}`.
            let name = entries.get("name").and_then(Value::as_str).unwrap_or_default();
            let shown = |key: &String, value| redacted(if key == "value" { name } else { key }, value);
            entries.iter().map(|(key, value)| (key.clone(), shown(key, value))).collect()
        }
        _ => value.clone(),
    }
}

/// Whether `text` is a URL with a login or a query, or has several lines, as a private key or a settings file does.
fn may_hold_a_secret(text: &str) -> bool {
    text.contains('\n') || text.split_once("://").is_some_and(|(_, rest)| rest.contains(['@', '?']))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_looks_like_a_secret_is_hidden_at_any_depth_and_the_rest_is_shown() {
        let value = json!({
            "host": "https://shop.example.org",
            "db": {"adminPassword": "hunter2", "url": "postgres://app:hunter2@db/shop", "port": 5432},
            "env": [{"name": "API_TOKEN", "value": "hunter2"}, {"name": "ZONE", "value": "a"}],
            "pem": "-----BEGIN\nhunter2",
        });
        let shown = json!({
            "host": "https://shop.example.org",
            "db": {"adminPassword": HIDDEN, "url": HIDDEN, "port": 5432},
            "env": [{"name": "API_TOKEN", "value": HIDDEN}, {"name": "ZONE", "value": "a"}],
            "pem": HIDDEN,
        });
        assert_eq!(redacted("_namespace", &value), shown);
        assert_eq!(redacted("token", &Value::Null), Value::Null, "an addition must not look like a change");
    }
}
