//! One item of a script's or a hook's `permissions`. The chart's `_rules.tpl` reads it as this module does.

use schemars::JsonSchema;
use serde::Deserialize;
use watchpost_config::{Name, did_you_mean};
use watchpost_kubernetes::Rule;

const USUAL_VERBS: [&str; 8] = ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];
const SPECIAL_VERBS: [&str; 8] = ["*", "approve", "attest", "bind", "escalate", "impersonate", "sign", "use"];

/// A rule, as in a Role.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Permission {
    /// Such as `apps`, or `""` for the core group.
    api_groups: Vec<String>,
    /// Plurals in lower case, such as `deployments` or `pods/log`.
    resources: Vec<String>,
    /// Such as `get`.
    verbs: Vec<String>,
    /// Only the objects with these names. None means all.
    #[serde(default)]
    resource_names: Vec<String>,
    /// Only in these namespaces. None means everywhere.
    #[serde(default)]
    namespaces: Vec<Name>,
}

impl Permission {
    /// Finds rules that the API server would accept, but that would allow nothing.
    pub fn check(&self) -> Result<(), String> {
        if self.api_groups.is_empty() || self.resources.is_empty() || self.verbs.is_empty() {
            return Err(r#"a permission needs `apiGroups`, `resources` and `verbs`; the core group is """#.into());
        }
        if let Some(group) = self.api_groups.iter().find(|group| group.contains('/') || *group == "v1") {
            return Err(format!(
                r#"`{group}` is no API group; leave out the version, and write "" for the core group"#
            ));
        }
        let is_odd_letter = |letter: char| letter.is_uppercase() || letter.is_whitespace();
        let mut words = self.resources.iter().chain(&self.verbs);
        if let Some(word) = words.find(|word| word.is_empty() || word.contains(is_odd_letter)) {
            return Err(format!("`{word}` is no resource or verb; each is one word in lower case, such as `pods`"));
        }
        if self.resource_names.iter().any(|name| name.is_empty() || name.contains(['/', '{'])) {
            return Err("each of `resourceNames` is one object's name, without its namespace".into());
        }
        Ok(())
    }

    /// Warns of unknown verbs. They are not errors, since an extension API server may define its own.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let is_known = |verb: &str| USUAL_VERBS.contains(&verb) || SPECIAL_VERBS.contains(&verb);
        self.verbs.iter().filter(move |verb| !is_known(verb)).map(|verb| {
            let fix = did_you_mean(verb, USUAL_VERBS).unwrap_or_else(|| format!("it has {}", USUAL_VERBS.join(", ")));
            format!("Kubernetes has no verb `{verb}`; {fix}")
        })
    }

    /// A rule for each group, resource, name and namespace.
    pub fn rules(&self) -> Vec<Rule> {
        let mut rules = Vec::new();
        for group in &self.api_groups {
            for resource in &self.resources {
                let mut rule = Rule::new("v1", resource, &self.verbs.join(" "));
                rule.group.clone_from(group);
                rules.extend(self.for_each_name(rule));
            }
        }
        rules.into_iter().flat_map(|rule| rule.in_each(&self.namespaces)).collect()
    }

    fn for_each_name(&self, rule: Rule) -> Vec<Rule> {
        match self.resource_names.as_slice() {
            [] => vec![rule],
            names => names.iter().map(|name| rule.clone().named(name)).collect(),
        }
    }
}
