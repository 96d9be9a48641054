//! One YAML document of a kubeconfig, read as loosely as kubectl reads it.

use std::path::{Path, PathBuf};

use anyhow::anyhow;
use kube::config::AuthInfo;
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

pub(super) struct Document {
    pub path: Option<PathBuf>,
    content: Value,
}

impl Document {
    pub fn parse(mut bytes: &[u8], path: Option<&Path>) -> anyhow::Result<Vec<Self>> {
        let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins };
        let mut documents = Vec::new();
        for parsed in serde_saphyr::read_with_options(&mut bytes, options) {
            let mut content = parsed.map_err(|error| unreadable(path, &error))?;
            tidy(&mut content);
            documents.push(Self { path: path.map(Into::into), content });
        }
        Ok(documents)
    }

    pub fn current_context(&self) -> Option<&str> {
        self.content["current-context"].as_str()
    }

    /// `kind` is `cluster`, `context` or `user`.
    pub fn entry(&self, kind: &str, name: &str) -> Option<&Value> {
        self.entries(kind).find(|named| named["name"] == name).map(|named| &named[kind])
    }

    pub fn names(&self, kind: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.entries(kind).filter_map(|named| named["name"].as_str())
    }

    fn entries(&self, kind: &str) -> impl Iterator<Item = &Value> + use<'_> {
        self.content[format!("{kind}s")].as_array().into_iter().flatten()
    }

    /// A relative path is relative to the file that holds it.
    pub fn resolve(&self, file: &mut Option<String>) {
        let folder = self.path.as_deref().and_then(Path::parent);
        if let (Some(folder), Some(file)) = (folder, file) {
            *file = folder.join(&*file).display().to_string();
        }
    }

    pub fn resolve_files_of(&self, user: &mut AuthInfo) {
        self.resolve(&mut user.client_certificate);
        self.resolve(&mut user.client_key);
        self.resolve(&mut user.token_file);
        // A bare name is looked for on the PATH.
        if let Some(plugin) = &mut user.exec
            && plugin.command.as_ref().is_some_and(|command| command.contains('/'))
        {
            self.resolve(&mut plugin.command);
        }
    }
}

/// Names the place alone: a YAML error goes on to quote the file, credentials and all.
fn unreadable(path: Option<&Path>, error: &serde_saphyr::Error) -> anyhow::Error {
    let name = path.map_or("it".into(), |path| path.display().to_string());
    let line = error.location().map(|place| format!(", at line {}", place.line())).unwrap_or_default();
    anyhow!("{name} is not valid YAML{line}")
}

/// To Go, null and the empty string are the same as no key at all, and base64 may span lines.
fn tidy(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null() && *value != "");
            for (key, value) in fields {
                match value {
                    // Extensions belong to other tools, and a plugin gets its own unchanged.
                    _ if key == "extensions" => keep_complete_extensions(value),
                    Value::String(base64) if key.ends_with("-data") => base64.retain(|c| !c.is_whitespace()),
                    _ => tidy(value),
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(tidy),
        // No field is a number, so this is a name such as 2024.
        Value::Number(number) => *value = number.to_string().into(),
        _ => {}
    }
}

fn keep_complete_extensions(extensions: &mut Value) {
    if let Value::Array(extensions) = extensions {
        extensions.retain(|named| named["name"].is_string() && named.get("extension").is_some());
    }
}
