//! A checkpoint in Secrets.
//!
//! The *head* has the configured name. It holds the first chunk, and names the *parts* that hold the
//! rest. A save creates new parts under new names and then replaces the head, on condition that
//! nobody else has: that one write is both the commit and the fence.

use async_trait::async_trait;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use serde::de::IgnoredAny;
use serde_json::json;
use watchpost_cluster::{Api, Connection};
use watchpost_config::NamespacedName;
use watchpost_event::{Identity, digest};

use super::{Error, Store};

/// A Secret holds 1 MiB, and the head's other keys need some of it.
const CHUNK_BYTES: usize = 1_000_000;
const PART_OF: &str = "watchpost/checkpoint";
const CHUNK: &str = "checkpoint";
const PARTS: &str = "parts";
const WRITER: &str = "writer";

pub(super) struct SecretStore {
    api: Api,
    name: String,
    writer: String,
    /// The head as we last read or wrote it.
    head: Option<Secret>,
    /// Whether parts may exist that the next save makes needless.
    has_parts: bool,
    /// Parts of ours that the head is known not to name.
    uncommitted: Vec<String>,
}

pub(super) fn holds(head: &NamespacedName, object: &Identity) -> bool {
    object.kind == "Secret"
        && object.namespace.as_deref() == Some(&head.namespace)
        && object.name.strip_prefix(&*head.name).is_some_and(|rest| rest.is_empty() || rest.starts_with(".part-"))
}

fn value<'a>(secret: &'a Secret, key: &str) -> &'a [u8] {
    secret.data.as_ref().and_then(|data| data.get(key)).map_or(&[], |value| &value.0)
}

impl SecretStore {
    pub fn new(connection: &Connection, head: &NamespacedName, writer: &str) -> Self {
        let api = connection.api("v1", "secrets").within(&*head.namespace);
        Self {
            api,
            name: head.name.to_string(),
            writer: writer.into(),
            head: None,
            has_parts: true,
            uncommitted: Vec::new(),
        }
    }

    /// A label's value is too short for a name.
    fn label(&self) -> String {
        digest([&self.name])
    }

    async fn create_part(&mut self, chunk: &[u8]) -> Result<(), Error> {
        let name = format!("{}.part-{}", self.name, uuid::Uuid::new_v4().simple());
        let part = json!({
            "metadata": {"name": name, "labels": {PART_OF: self.label()}},
            "immutable": true,
            "data": {CHUNK: ByteString(chunk.into())},
        });
        self.uncommitted.push(name);
        Ok(self.api.create::<IgnoredAny>(&part).await.map(drop)?)
    }

    async fn commit(&mut self, chunk: &[u8], parts: &[String]) -> Result<(), Error> {
        loop {
            // Whatever else is in the head, such as a chart's labels, stays.
            let mut head = self.head.clone().unwrap_or_default();
            head.metadata.name = Some(self.name.clone());
            let ours = [(CHUNK, chunk), (PARTS, parts.join("\n").as_bytes()), (WRITER, self.writer.as_bytes())]
                .map(|(key, value)| (key.into(), ByteString(value.into())));
            head.data.get_or_insert_default().extend(ours);

            let written = if self.head.is_some() {
                self.api.replace(&self.name, &head).await
            } else {
                self.api.create(&head).await
            };
            match written {
                Ok(head) => {
                    self.head = Some(head);
                    return Ok(());
                }
                Err(error) if error.is(409) || (error.is(404) && self.head.is_some()) => {}
                Err(error) => return Err(error.into()),
            }
            // It may be our own write whose reply was lost, or a mere label, or a deletion.
            let current: Option<Secret> = self.api.get(&self.name).await?;
            if current.as_ref().is_some_and(|current| value(current, WRITER) != self.writer.as_bytes()) {
                return Err(Error::Taken);
            }
            self.head = current;
        }
    }
}

#[async_trait]
impl Store for SecretStore {
    async fn claim(&mut self) -> Result<Option<Vec<u8>>, Error> {
        self.head = self.api.get(&self.name).await?;
        let Some(head) = self.head.as_ref().filter(|head| !value(head, CHUNK).is_empty()) else { return Ok(None) };
        let mut bytes = value(head, CHUNK).to_vec();
        for name in String::from_utf8_lossy(value(head, PARTS)).lines() {
            // A missing part fails the checkpoint's checksum, like any other damage.
            bytes.extend(value(&self.api.get(name).await?.unwrap_or_default(), CHUNK));
        }
        Ok(Some(bytes))
    }

    async fn save(&mut self, bytes: Vec<u8>) -> Result<(), Error> {
        // Listed first: once our commit succeeds, no part that existed before it can ever be named.
        let needless = if self.has_parts {
            self.api.list_metadata(&format!("{PART_OF}={}", self.label())).await?
        } else {
            Vec::new()
        };
        self.has_parts = true;

        // What a failed save left behind goes now, or a run of failures would fill etcd.
        for part in needless.iter().filter(|part| self.uncommitted.contains(&part.name)) {
            self.api.delete(part).await?;
        }
        self.uncommitted.clear();

        let mut chunks = bytes.chunks(CHUNK_BYTES);
        let first = chunks.next().unwrap_or_default();
        for chunk in chunks {
            self.create_part(chunk).await?;
        }
        // From here on the head may name them, even if we never hear so.
        let parts = std::mem::take(&mut self.uncommitted);
        match self.commit(first, &parts).await {
            Err(Error::Cluster(error)) if [403, 422, 429].into_iter().any(|status| error.is(status)) => {
                self.uncommitted = parts;
                return Err(error.into());
            }
            committed => committed?,
        }

        for part in &needless {
            self.api.delete(part).await?;
        }
        self.has_parts = !parts.is_empty();
        Ok(())
    }
}
