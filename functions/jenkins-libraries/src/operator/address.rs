//! Finds the URL of a Jenkins object's server, in the same way as the operator.

use serde_json::Value;
use watchpost_config::WebUrl;
use watchpost_runtime::Failure;

use super::Jenkins;
use crate::Task;

/// The kinds that can expose a Jenkins: API version, plural, and JSON pointers to the host and the path.
const ADDRESS_SOURCES: [(&str, &str, &str, &str); 2] = [
    ("networking.k8s.io/v1", "ingresses", "/spec/rules/0/host", "/spec/rules/0/http/paths/0/path"),
    ("route.openshift.io/v1", "routes", "/spec/host", "/spec/path"),
];

pub(crate) async fn url_of(task: &Task<'_>, jenkins: &Jenkins) -> Result<WebUrl, Failure> {
    let parse = |url: &str| url.parse().map_err(|problem| Failure::reject(problem).about("the Jenkins' address"));
    if !jenkins.spec.rest_api_url.is_empty() {
        return parse(&jenkins.spec.rest_api_url);
    }
    for (api_version, plural, host, path) in ADDRESS_SOURCES {
        if let Some(object) = task.api(api_version, plural).get::<Value>(&jenkins.metadata.name).await? {
            let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
            // An Ingress's path is often a pattern, such as `/jenkins(/|$)(.*)`.
            return parse(&format!(
                "https://{}{}",
                text(host),
                text(path).trim_end_matches(|c: char| c.is_ascii_punctuation())
            ));
        }
    }
    Err(Failure::retry("the Jenkins has no spec.restAPIUrl, and no Ingress or Route of its name"))
}
