//! The Groovy script that Jenkins runs, and the report that it prints.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::library::{Difference, Library};

const TEMPLATE: &str = include_str!("apply.groovy");
const PLACEHOLDER: &str = "DOCUMENT";
const MARKER: &str = "watchpost:done:";
/// A JVM's string constant holds at most 65,535 bytes.
const CONSTANT_BYTES: usize = 60_000;

/// The data that is embedded in a script. The same document always gives the same script.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Document {
    /// The prefix of the id of each library that this cluster and namespace own.
    prefix: String,
    pub libraries: Vec<Library>,
    dry_run: bool,
}

#[derive(Default, Deserialize)]
pub(crate) struct Report {
    pub differences: Vec<Difference>,
    /// Library names that another cluster or namespace already owns. Those libraries are left unchanged.
    pub taken: Vec<String>,
    /// Names of libraries that would lose a credential or a setting if they were taken over.
    pub unconvertible: Vec<String>,
}

impl Document {
    /// Cluster and namespace names can't contain a colon, so one owner's prefix is never the start of another's.
    pub fn new(cluster: &str, namespace: &str, libraries: Vec<Library>, dry_run: bool) -> Self {
        Self { prefix: format!("watchpost:{cluster}:{namespace}:"), libraries, dry_run }
    }

    pub fn script(&self) -> String {
        let encoded = BASE64_STANDARD.encode(serde_json::to_vec(self).expect("a document is plain data"));
        let constants: Vec<_> = encoded.as_bytes().chunks(CONSTANT_BYTES).map(String::from_utf8_lossy).collect();
        TEMPLATE.replacen(PLACEHOLDER, &constants.join("', '"), 1)
    }

    /// The document inside a script that we wrote earlier.
    pub fn from_script(script: &str) -> Option<Self> {
        let constants = script.lines().find_map(|line| line.strip_prefix("String encoded = ['")?.split_once("']"))?.0;
        decode(&constants.replace("', '", ""))
    }
}

impl Report {
    /// Jenkins answers 200 even when a script throws, so only the marker means success.
    pub fn from_output(output: &str) -> Result<Self, String> {
        output.lines().find_map(|line| decode(line.strip_prefix(MARKER)?)).ok_or_else(|| {
            let first_line =
                output.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or("it printed nothing");
            format!("the script failed: {}", &first_line[..first_line.floor_char_boundary(300)])
        })
    }

    /// Why a library is not in Jenkins, though the script succeeded.
    pub fn rejection(&self, library: &Library) -> Option<String> {
        let name = &library.name;
        if self.unconvertible.contains(name) {
            return Some(format!(
                "the library {name:?} in Jenkins has a source that a plain Git one can't replace without loss; delete it there first"
            ));
        }
        self.taken.contains(name).then(|| format!("the library name {name:?} belongs to another cluster or namespace"))
    }
}

fn decode<T: DeserializeOwned>(base64: &str) -> Option<T> {
    serde_json::from_slice(&BASE64_STANDARD.decode(base64.trim()).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_gives_back_its_document_and_is_never_its_own_success() {
        let libraries = vec![Library { tag: "'] ${x}\n".repeat(20_000), ..Library::default() }];
        let script = Document::new("c", "n", libraries.clone(), false).script();
        assert_eq!(Document::from_script(&script).unwrap().libraries, libraries);
        assert!(!script.contains(MARKER) && !script.contains("${x}"));
    }
}
