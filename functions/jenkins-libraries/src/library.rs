//! One library as it is declared, and a list of them with no name twice.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;
use watchpost_runtime::Edit;

/// What is `None` is not declared, and stays as it is in Jenkins.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Library {
    pub name: String,
    pub url: String,
    pub tag: String,
    /// The operator's objects call it `secret`, though it names a credential in Jenkins.
    #[serde(alias = "secret")]
    pub credentials_id: Option<String>,
    pub implicit: Option<bool>,
}

impl Library {
    /// For a log, so without any token in the URL.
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
#[derive(Debug, Deserialize)]
pub(crate) struct Difference {
    pub from: Option<Library>,
    pub to: Option<Library>,
}

impl Difference {
    pub fn edit(&self, target: &str) -> Edit {
        let name = self.to.as_ref().or(self.from.as_ref()).map_or("", |library| &library.name);
        Edit::new(target, name, self.from.as_ref().map(Library::describe), self.to.as_ref().map(Library::describe))
    }
}

/// The wanted libraries, each with who declared it. The first to claim a name keeps it.
#[derive(Default)]
pub(crate) struct Wanted(Vec<(Library, String)>);

impl Wanted {
    /// An `Err` is a fault of this declaration alone.
    pub fn add(&mut self, library: &Library, declarer: String) -> Result<(), String> {
        if let Some((field, _)) =
            [("name", &library.name), ("url", &library.url)].iter().find(|(_, value)| value.trim().is_empty())
        {
            return Err(format!("the library's {field} is blank"));
        }
        // Jenkins trims names.
        if let Some((_, first)) = self.0.iter().find(|(other, _)| other.name.trim() == library.name.trim()) {
            return Err(format!("the library name {:?} is already declared by {first}", library.name));
        }
        self.0.push((library.clone(), declarer));
        Ok(())
    }

    pub fn into_list(self) -> Vec<Library> {
        self.0.into_iter().map(|(library, _)| library).collect()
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
