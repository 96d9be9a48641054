//! A program's environment, which holds only what is listed here and what its script adds.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
};

use secrecy::ExposeSecret;
use watchpost_config::TextOr;
use watchpost_event::{Cause, Event};
use watchpost_runtime::{Context, Failure};

/// A variable's value: written out, or kept as a secret.
pub(crate) type Setting = watchpost_config::TextOr<String, watchpost_runtime::entries::SecretSource>;

/// The variables that a program inherits, grouped by purpose. A trailing `*` matches any suffix.
const INHERITED: [&str; 5] = [
    "HOME PATH",
    "LANG LANGUAGE LC_* TZ",
    "ALL_PROXY HTTPS_PROXY HTTP_PROXY NO_PROXY all_proxy http_proxy https_proxy no_proxy \
     CURL_CA_BUNDLE REQUESTS_CA_BUNDLE SSL_CERT_DIR SSL_CERT_FILE",
    "AWS_* CLOUDSDK_* GCE_METADATA_* GOOGLE_APPLICATION_CREDENTIALS GOOGLE_CLOUD_PROJECT GOOGLE_CLOUD_QUOTA_PROJECT",
    "CLASSPATH CONDA_PREFIX DOTNET_ROOT GEM_HOME GEM_PATH JAVA_HOME JAVA_TOOL_OPTIONS LAMBDA_RUNTIME_DIR \
     LAMBDA_TASK_ROOT LD_LIBRARY_PATH NODE_EXTRA_CA_CERTS NODE_OPTIONS NODE_PATH PERL5LIB PYENV_* PYTHON* RUBYLIB \
     RUBYOPT VIRTUAL_ENV",
];
/// Variables that are never inherited. With them a program would act as the Lambda, and might fetch its next batch.
const WITHHELD: &str = "AWS_LAMBDA_EXEC_WRAPPER AWS_LAMBDA_RUNTIME_API";
/// Inherited variables whose values are hidden in the log.
const SECRET: &str =
    "AWS_CONTAINER_AUTHORIZATION_TOKEN AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN CLOUDSDK_AUTH_ACCESS_TOKEN";
/// Variables that we set for each event, and that a script's `env` therefore can't set.
const RESERVED: &str = "KUBECONFIG WATCHPOST_CAUSE WATCHPOST_CLUSTER WATCHPOST_DRY_RUN WATCHPOST_KIND WATCHPOST_NAME \
     WATCHPOST_NAMESPACE WATCHPOST_TYPE WATCHPOST_UID";

fn is_listed(name: &str, list: &str) -> bool {
    list.split_whitespace().any(|entry| match entry.strip_suffix('*') {
        Some(beginning) => name.starts_with(beginning),
        None => name == entry,
    })
}

/// Checks that `name` is allowed as a key of a script's `env`.
pub(crate) fn check_name(name: &str) -> Result<(), String> {
    if name.is_empty() || !name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_') {
        return Err(format!("`{name}` can't be a variable's name; use letters, digits and `_`"));
    }
    if is_listed(name, RESERVED) {
        return Err(format!("`env` can't set {name}, which is set for each event"));
    }
    Ok(())
}

#[derive(Default)]
pub(crate) struct Variables {
    values: BTreeMap<String, OsString>,
    secret_names: Vec<String>,
}

impl Variables {
    pub fn inherited_from(ours: impl Iterator<Item = (OsString, OsString)>) -> Self {
        let mut variables = Self::default();
        for (name, value) in ours {
            let Some(name) = name.to_str() else { continue };
            if INHERITED.iter().any(|list| is_listed(name, list)) && !is_listed(name, WITHHELD) {
                variables.set(name, value);
            }
        }
        variables.secret_names = SECRET.split_whitespace().map(Into::into).collect();
        variables
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.values.insert(name.into(), value.as_ref().into());
    }

    pub fn describe(&mut self, event: &Event, dry_run: bool) {
        self.set("WATCHPOST_TYPE", event.change.as_str());
        self.set("WATCHPOST_CAUSE", event.cause.map_or("", Cause::as_str));
        self.set("WATCHPOST_CLUSTER", &event.cluster);
        self.set("WATCHPOST_KIND", &event.object.kind);
        self.set("WATCHPOST_NAMESPACE", event.object.namespace.as_deref().unwrap_or_default());
        self.set("WATCHPOST_NAME", &event.object.name);
        self.set("WATCHPOST_UID", &event.object.uid);
        if dry_run {
            self.set("WATCHPOST_DRY_RUN", "true");
        }
    }

    /// Adds a script's `env`. Secrets are looked up for each run so that they can be rotated, though one from a cloud's
    /// secret store is cached for a minute.
    pub async fn add_own(&mut self, env: &BTreeMap<String, Setting>, context: &Context) -> Result<(), Failure> {
        for (name, setting) in env {
            match setting {
                TextOr::Text(text) => self.set(name, text),
                TextOr::Map(source) => {
                    let secret = source.read(&context.fleet).await.map_err(Failure::retry)?;
                    self.set(name, secret.expose_secret());
                    self.secret_names.push(name.clone());
                }
            }
        }
        Ok(())
    }

    pub fn all(&self) -> &BTreeMap<String, OsString> {
        &self.values
    }

    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.secret_names.iter().filter_map(|name| self.values.get(name)?.to_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_listed_variables_are_inherited() {
        let kept = ["AWS_ROLE_ARN", "HOME", "LC_ALL", "PATH", "PYTHONPATH", "https_proxy"];
        let dropped = "WATCHPOST_TOKEN WATCHPOST_CONFIG_YAML KUBECONFIG KUBERNETES_SERVICE_HOST SLACK_URL PATHS \
            NODE_AUTH_TOKEN GOOGLE_CHAT_URL AWS_LAMBDA_RUNTIME_API";
        let ours = dropped.split_whitespace().chain(kept).map(|name| (name.into(), "1".into()));
        assert_eq!(Variables::inherited_from(ours).all().keys().collect::<Vec<_>>(), kept);
    }
}
