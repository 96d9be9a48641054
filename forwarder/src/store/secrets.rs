//! A checkpoint in Secrets.
//!
//! Its bytes are a *series* of numbered, immutable *parts*, and then a *tail*. The *head* has the
//! configured name, and holds the tail and the number of parts. A save replaces the head, on condition
//! that nobody else has: that one write is both the commit and the fence. Since every save rewrites
//! the tail, a long one is *sealed* into the next part. A snapshot begins a new series.

mod head;

use std::collections::HashMap;

use async_trait::async_trait;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use serde::de::IgnoredAny;
use serde_json::json;
use watchpost_config::NamespacedName;
use watchpost_event::{Identity, digest};
use watchpost_kubernetes::{Api, Connection, Meta};

use super::{Error, Pieces, Store, Stored};
use crate::{
    state::{Mark, Mishap},
    time::Clock,
};
use head::{CHUNK, Index};

/// A Secret would hold four times this, but each write and each reply makes several copies of a part.
const PART_BYTES: usize = 250_000;
/// For the same reason, a list of them comes in small pages.
const PARTS_A_PAGE: u32 = 10;
/// A tail this long is sealed after its save, so that the save itself is one write.
const TAIL_BYTES: usize = 8_000;
/// One this long is sealed before.
const MAX_TAIL_BYTES: usize = 2 * TAIL_BYTES;
const PART_OF: &str = "watchpost/checkpoint";

pub(super) struct SecretStore {
    api: Api,
    name: String,
    /// The head as we last read or wrote it.
    head: Option<Secret>,
    mark: Mark,
    series: Series,
    /// Parts of other series, which can go once ours is committed.
    needless: Vec<Meta>,
    /// From a commit until the next save is staged, or a chore fails.
    may_do_chores: bool,
}

#[derive(Default)]
struct Series {
    id: String,
    parts: usize,
    tail: Vec<u8>,
    /// How much of the tail the next part was last tried with. That part may exist, so a retry must say the same.
    sealing: Option<usize>,
    is_committed: bool,
}

pub(super) fn holds(head: &NamespacedName, object: &Identity) -> bool {
    object.kind == "Secret"
        && object.namespace.as_deref() == Some(&head.namespace)
        && object.name.strip_prefix(&*head.name).is_some_and(|rest| rest.is_empty() || rest.starts_with(".part-"))
}

impl SecretStore {
    pub fn new(connection: &Connection, head: &NamespacedName, writer: &str) -> Self {
        Self {
            api: connection.api("v1", "secrets").within(&*head.namespace),
            name: head.name.to_string(),
            head: None,
            mark: Mark { writer: writer.into(), saves: 0 },
            series: Series::default(),
            needless: Vec::new(),
            may_do_chores: false,
        }
    }

    /// A label's value is too short for a name.
    fn label(&self) -> String {
        digest([&self.name])
    }

    fn selector(&self) -> String {
        format!("{PART_OF}={}", self.label())
    }

    async fn read(&self, head: &Secret) -> Result<Stored, Error> {
        let listed: Vec<Secret> = self.api.list_in_pages_of(PARTS_A_PAGE, &self.selector()).await?;
        let mut parts: HashMap<_, _> = listed.into_iter().map(|part| (part.metadata.name.clone(), part)).collect();
        let layout = head::layout(head, &self.name, parts.len() + 1);
        let mut bytes = Pieces::from(layout.first.to_vec());
        for name in layout.parts {
            let Some(part) = parts.remove(&Some(name)) else { return Ok(Stored { bytes, is_whole: false }) };
            bytes.push(part.data.and_then(|mut data| data.remove(CHUNK)).unwrap_or_default().0);
        }
        bytes.push(layout.last.to_vec());
        Ok(Stored { bytes, is_whole: true })
    }

    /// Moves the start of the tail into a new part, which counts from the next commit.
    async fn seal(&mut self) -> Result<(), Error> {
        let label = self.label();
        let series = &mut self.series;
        let length = *series.sealing.get_or_insert(series.tail.len().min(PART_BYTES));
        let part = json!({
            "metadata": {"name": head::part_name(&self.name, &series.id, series.parts), "labels": {PART_OF: label}},
            "immutable": true,
            "data": {CHUNK: ByteString(series.tail[..length].into())},
        });
        match self.api.create::<IgnoredAny>(&part).await {
            Err(error) if !error.is(409) => return Err(error.into()),
            _ => {}
        }
        series.tail.drain(..length);
        series.tail.shrink_to_fit();
        series.parts += 1;
        series.sealing = None;
        Ok(())
    }

    async fn commit(&mut self) -> Result<(), Error> {
        while !self.try_commit().await? {
            let found: Option<Secret> = self.api.get(&self.name).await?;
            let mishap = match &found {
                Some(head) => self.mark.meet(head::mark(head).as_ref())?,
                None => Some(Mishap::Deleted),
            };
            self.head = found;
            if let Some(mishap) = mishap {
                return Err(mishap.into());
            }
        }
        Ok(())
    }

    /// False if the head is not as we last saw it.
    async fn try_commit(&mut self) -> Result<bool, Error> {
        let index = Index {
            writer: self.mark.writer.clone(),
            saves: self.mark.next_save(Clock::start().now()),
            series: self.series.id.clone(),
            parts: self.series.parts,
        };
        let mut head = self.head.clone().unwrap_or_default();
        head.metadata.name = Some(self.name.clone());
        head::fill(&mut head, &index, &self.series.tail);

        let exists = self.head.is_some();
        let written = if exists { self.api.replace(&self.name, &head).await } else { self.api.create(&head).await };
        match written {
            Ok(head) => {
                self.head = Some(head);
                self.mark.saves = index.saves;
                Ok(true)
            }
            Err(error) if error.is(409) || (error.is(404) && exists) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}

#[async_trait]
impl Store for SecretStore {
    /// Here, only a flush shuts anyone out.
    async fn peek(&mut self) -> Result<Option<Stored>, Error> {
        self.claim().await
    }

    async fn claim(&mut self) -> Result<Option<Stored>, Error> {
        self.may_do_chores = false;
        self.head = self.api.get(&self.name).await?;
        let found = self.head.as_ref().and_then(|head| Some((head, head::mark(head)?)));
        self.mark.saves = found.as_ref().map_or(0, |(_, mark)| mark.saves);
        match found {
            Some((head, _)) => self.read(head).await.map(Some),
            None => Ok(None),
        }
    }

    fn stage_snapshot(&mut self, bytes: Vec<u8>) {
        self.may_do_chores = false;
        let (_, random) = uuid::Uuid::new_v4().as_u64_pair();
        self.series = Series { id: format!("{random:016x}"), tail: bytes, ..Series::default() };
    }

    fn stage_entry(&mut self, bytes: &[u8]) {
        self.may_do_chores = false;
        self.series.tail.extend(bytes);
    }

    async fn flush(&mut self) -> Result<(), Error> {
        if !self.series.is_committed {
            // Listed first: once our commit succeeds, no other part that existed before it can ever be named.
            self.needless = self.api.list_metadata(&self.selector()).await?;
            self.needless.retain(|part| !part.name.contains(&self.series.id));
        }
        while self.series.tail.len() > MAX_TAIL_BYTES {
            self.seal().await?;
        }
        self.commit().await?;
        self.series.is_committed = true;
        self.may_do_chores = true;
        Ok(())
    }

    fn has_chore(&self) -> bool {
        self.may_do_chores && (self.series.tail.len() >= TAIL_BYTES || !self.needless.is_empty())
    }

    async fn do_chore(&mut self) -> Result<(), Error> {
        self.may_do_chores = false;
        if self.series.tail.len() >= TAIL_BYTES {
            self.seal().await?;
        } else if let Some(part) = self.needless.pop() {
            self.api.delete(&part).await?;
        }
        self.may_do_chores = true;
        Ok(())
    }
}
