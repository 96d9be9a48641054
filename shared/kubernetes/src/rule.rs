//! One line of a Role.

use watchpost_config::{Name, NamespacedName};

/// Some verbs on one resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule {
    /// `None` is everywhere.
    pub namespace: Option<String>,
    /// Empty for the core group.
    pub group: String,
    /// The plural, with any subresource after a slash.
    pub resource: String,
    /// `None` is every object.
    pub name: Option<String>,
    /// Such as `get`.
    pub verbs: Vec<String>,
}

impl Rule {
    /// For every object in the cluster. `verbs` are set apart by spaces.
    pub fn new(api_version: &str, resource: &str, verbs: &str) -> Self {
        Self {
            namespace: None,
            group: api_version.split_once('/').map_or("", |(group, _)| group).into(),
            resource: resource.into(),
            name: None,
            verbs: verbs.split_whitespace().map(Into::into).collect(),
        }
    }

    /// Narrows to one namespace.
    #[must_use]
    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    /// Narrows to one name. A `create` can't be narrowed so, except on a subresource.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Narrows to one object.
    #[must_use]
    pub fn on(self, object: &NamespacedName) -> Self {
        self.within(&object.namespace).named(&object.name)
    }

    /// One rule for each namespace. As in a route, none means all.
    pub fn in_each(self, namespaces: &[Name]) -> Vec<Self> {
        match namespaces {
            [] => vec![self],
            some => some.iter().map(|namespace| self.clone().within(namespace)).collect(),
        }
    }
}
