//! Reads the checkpoint in the Secret `default/state`, as the manual describes its format.

use std::{collections::BTreeMap, io::Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use serde_json::Value;
use watchpost_lab::{
    becomes,
    kube::{Kube, SECRETS},
};

use crate::support::text;

/// The last record of each route, watch and object.
#[derive(Default)]
pub struct Saved {
    pub header: Value,
    pub routes: BTreeMap<String, Value>,
    pub watches: BTreeMap<String, Value>,
    pub objects: BTreeMap<String, Value>,
    pub is_clean: bool,
}

pub fn gunzip(bytes: &[u8]) -> String {
    std::io::read_to_string(MultiGzDecoder::new(bytes)).unwrap()
}

fn value(secret: &Value, key: &str) -> Vec<u8> {
    BASE64_STANDARD.decode(text(secret, &format!("/data/{key}"))).unwrap()
}

/// The head's `series`, `parts` and `saves`.
pub fn index(head: &Value) -> Value {
    serde_json::from_slice(&value(head, "index")).unwrap_or_default()
}

impl Saved {
    pub async fn in_secrets(kube: &Kube) -> Self {
        let secrets = kube.list(SECRETS).await;
        let named = |name: &str| secrets.iter().find(|secret| text(secret, "/metadata/name") == name);
        let Some(head) = named("state").filter(|head| !index(head).is_null()) else { return Self::default() };
        let index = index(head);
        let part =
            |number| value(named(&format!("state.part-{}-{number}", text(&index, "/series"))).unwrap(), "checkpoint");
        let bytes: Vec<_> = (0..index["parts"].as_u64().unwrap()).flat_map(part).chain(value(head, "tail")).collect();
        Self::of(&bytes)
    }

    pub fn of(bytes: &[u8]) -> Self {
        let mut saved = Self::default();
        for line in gunzip(bytes).lines() {
            let line: Value = serde_json::from_str(line).unwrap();
            let key = |record: &Value, name| format!("{} {}", record["route"], record[name]);
            if let Some(route) = line.get("route") {
                saved.routes.insert(route["number"].to_string(), route.clone());
            } else if let Some(watch) = line.get("watch") {
                saved.watches.insert(key(watch, "namespace"), watch.clone());
            } else if let Some(object) = line.get("object") {
                saved.objects.insert(key(object, "id"), object.clone());
            } else if let Some(commit) = line.get("commit") {
                saved.is_clean = commit["clean"] == true;
            } else {
                saved.header = line;
            }
        }
        saved
    }

    /// The names of the objects whose record has this key: `seen` or `owed`.
    pub fn names_with(&self, key: &str) -> Vec<&str> {
        let objects = self.objects.values().filter(|object| object.get(key).is_some());
        objects.map(|object| text(object, "/id").split('/').nth(1).unwrap()).collect()
    }
}

/// Waits until the checkpoint holds this many objects, owes nothing, and can resume every watch.
pub async fn checkpoint_is_settled(kube: &Kube, objects: usize) {
    becomes((objects, 0, true), async || {
        let saved = Saved::in_secrets(kube).await;
        let can_resume = !saved.watches.is_empty() && saved.watches.values().all(|watch| watch["position"].is_string());
        (saved.names_with("seen").len(), saved.names_with("owed").len(), can_resume)
    })
    .await;
}

pub fn gzip(text: &str) -> Vec<u8> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(text.as_bytes()).unwrap();
    gzip.finish().unwrap()
}
