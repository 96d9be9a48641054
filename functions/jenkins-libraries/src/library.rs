//! One library as it is declared, and a list of them with no name twice.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;
use watchpost_runtime::Edit;

/// A declared library. A field that is `None` was not declared, and keeps its value in Jenkins.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Library {
    pub name: String,
    pub url: String,
    pub tag: String,
    /// The id of a Jenkins credential. The operator's objects call this field `secret`.
    #[serde(alias = "secret")]
    pub credentials_id: Option<String>,
    pub implicit: Option<bool>,
    /// Set if the library's declaration is invalid. Jenkins then keeps whatever it has under this name.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub faulty: bool,
}

impl Library {
    /// Describes the library for a log, with any credentials removed from its URL.
    fn describe(&self) -> Value {
        let mut url = self.url.clone();
        if let Ok(mut parsed) = Url::parse(&url)
            && parsed.scheme() != "ssh"
            && (!parsed.username().is_empty() || parsed.password().is_some())
            && parsed.set_username("").and(parsed.set_password(None)).is_ok()
        {
            url = parsed.into();
        }
        json!({"url": url, "tag": self.tag, "credentialsId": self.credentials_id, "implicit": self.implicit})
    }
}

/// A library that is added, changed or removed.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Difference {
    pub from: Option<Library>,
    pub to: Option<Library>,
    pub adds_tag_discovery: bool,
}

impl Difference {
    pub fn edit(&self, target: &str) -> Edit {
        let name = self.to.as_ref().or(self.from.as_ref()).map_or("", |library| &library.name);
        if self.adds_tag_discovery && self.from == self.to {
            return Edit::new(target, format_args!("{name}.traits"), Value::Null, "TagDiscoveryTrait");
        }
        Edit::new(target, name, self.from.as_ref().map(Library::describe), self.to.as_ref().map(Library::describe))
    }
}

/// The wanted libraries, each with the object that declared it. The first declaration of a name wins.
#[derive(Default)]
pub(crate) struct Wanted {
    declared: Vec<(Library, String)>,
    faulty: Vec<Library>,
}

impl Wanted {
    /// Adds a library. An `Err` says what is wrong with this declaration, and does not affect the others.
    pub fn add(&mut self, library: &Library, declarer: String) -> Result<(), String> {
        if let Some((field, _)) =
            [("name", &library.name), ("url", &library.url)].iter().find(|(_, value)| value.trim().is_empty())
        {
            self.keep(&library.name);
            return Err(format!("the library's {field} is blank"));
        }
        // Jenkins trims names.
        if let Some((_, first)) = self.declared.iter().find(|(other, _)| other.name.trim() == library.name.trim()) {
            return Err(format!("the library name {:?} is already declared by {first}", library.name));
        }
        self.declared.push((library.clone(), declarer));
        Ok(())
    }

    /// Leaves the library `name` as it is in Jenkins because its declaration is invalid: a typo must not remove a
    /// library that builds depend on. A blank name could mean any library, so then none is removed.
    pub fn keep(&mut self, name: &str) {
        self.faulty.push(Library { name: name.into(), faulty: true, ..Library::default() });
    }

    pub fn into_list(self) -> Vec<Library> {
        self.declared.into_iter().map(|(library, _)| library).chain(self.faulty).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_in_a_git_url_stays_out_of_the_log() {
        let library = Library { url: "https://bot:hunter2@git.example.org/a.git".into(), ..Library::default() };
        assert_eq!(library.describe()["url"], "https://git.example.org/a.git");
    }
}
