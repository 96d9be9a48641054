//! A checkpoint in Secrets.
//!
//! The checkpoint's bytes are a *series* of numbered, immutable *parts*, and then a *tail*. The *head* has the
//! configured name, and holds the tail and the number of parts. A save replaces the head, on condition that nobody else
//! has: that one write is both the commit and the fence. Since every save rewrites the tail, a long one is *sealed*
//! into the next part. A snapshot begins a new series.
//!
//! Where a quota refuses another Secret, the tail stays long, and a snapshot soon frees the journal's parts.

mod head;

use std::{collections::HashMap, io::Read};

use async_trait::async_trait;
use futures::future::try_join_all;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use serde::de::IgnoredAny;
use serde_json::json;
use tracing::warn;
use watchpost_config::NamespacedName;
use watchpost_event::{Identity, digest};
use watchpost_kubernetes::{Api, Connection, Meta};

use super::{Error, Extent, Pieces, Store, Stored};
use crate::{
    checkpoint::{Mark, OutsideChange},
    time::Clock,
};
use head::{CHUNK, Index};

/// A Secret would hold four times this, but each write and each reply makes several copies of a part.
const PART_BYTES: usize = 250_000;
/// Parts are listed in small pages, also to limit the memory that copies take.
const PARTS_A_PAGE: u32 = 10;
/// A longer tail is sealed after its save, so that the save itself is one write.
const TAIL_BYTES: usize = 8_000;
/// A tail longer than this is sealed before its save.
const MAX_TAIL_BYTES: usize = 2 * TAIL_BYTES;
/// A Secret holds 1 MiB, and the head has more than its tail in it.
const MAX_HEAD_BYTES: usize = 900_000;
/// Parts are deleted concurrently. One at a time, a slow server would not keep up with the new parts.
const DELETIONS_AT_ONCE: usize = 16;
const PART_OF: &str = "watchpost/checkpoint";
const SET_ASIDE: &str = ".set-aside";

pub(super) struct SecretStore {
    api: Api,
    name: String,
    /// The head as we last read or wrote it.
    head: Option<Secret>,
    mark: Mark,
    series: Series,
    summary: Vec<u8>,
    quota: Quota,
    /// Parts of other series, which can go once ours is committed.
    needless: Vec<Meta>,
    /// Whether cleanup may run: from a commit until the next save is staged, or a cleanup step fails.
    may_clean_up: bool,
}

/// What is known of a quota on Secrets.
#[derive(Clone, Copy, PartialEq)]
enum Quota {
    NeverMet,
    /// The quota refused our last new part.
    Reached,
    MetBefore,
}

#[derive(Default)]
struct Series {
    id: String,
    parts: usize,
    sealed_bytes: usize,
    tail: Vec<u8>,
    /// The length with which the next part was last tried. That part may exist, so a retry must write the same bytes.
    sealing: Option<usize>,
    is_committed: bool,
}

pub(super) fn holds(head: &NamespacedName, object: &Identity) -> bool {
    object.kind == "Secret"
        && object.namespace.as_deref() == Some(&head.namespace)
        && object
            .name
            .strip_prefix(&*head.name)
            .is_some_and(|rest| ["", SET_ASIDE].contains(&rest) || rest.starts_with(".part-"))
}

/// A quota's refusal has the same status as a missing right, and only its text differs.
fn classify(error: watchpost_kubernetes::Error) -> Error {
    let text = error.to_string();
    if error.is(403) && text.contains("exceeded quota") { Error::Full(text) } else { error.into() }
}

impl SecretStore {
    pub fn new(connection: &Connection, head: &NamespacedName, writer: &str) -> Self {
        Self {
            api: connection.api("v1", "secrets").within(&*head.namespace),
            name: head.name.to_string(),
            head: None,
            mark: Mark { writer: writer.into(), saves: 0 },
            series: Series::default(),
            summary: Vec::new(),
            quota: Quota::NeverMet,
            needless: Vec::new(),
            may_clean_up: false,
        }
    }

    /// The label value that marks our parts. It is a hash, since a Secret's name may be too long for a label.
    fn label(&self) -> String {
        digest([&self.name])
    }

    fn selector(&self) -> String {
        format!("{PART_OF}={}", self.label())
    }

    async fn read(&self, extent: Extent) -> Result<Option<Stored>, Error> {
        let Some(head) = &self.head else { return Ok(None) };
        let signed = |bytes, is_whole| Ok(Some(Stored { bytes, is_whole, is_signed: true }));
        if head::mark(head).is_none() {
            return Ok(head::is_foreign(head).then(|| Stored {
                bytes: Pieces::default(),
                is_whole: true,
                is_signed: false,
            }));
        }
        if let Some(summary) = head::summary(head).filter(|_| extent == Extent::Summary) {
            return signed(summary.to_vec().into(), true);
        }

        // Listing takes the right to read every Secret in the namespace, which a small checkpoint's reader may lack.
        let has_parts = !head::layout(head, &self.name, 1).parts.is_empty();
        let listed: Vec<Secret> =
            if has_parts { self.api.list_in_pages_of(PARTS_A_PAGE, &self.selector()).await? } else { Vec::new() };
        let mut parts: HashMap<_, _> = listed.into_iter().map(|part| (part.metadata.name.clone(), part)).collect();
        let layout = head::layout(head, &self.name, parts.len() + 1);
        let mut bytes = Pieces::from(layout.first.to_vec());
        for name in layout.parts {
            let Some(part) = parts.remove(&Some(name)) else { return signed(bytes, false) };
            bytes.push(part.data.and_then(|mut data| data.remove(CHUNK)).unwrap_or_default().0);
        }
        bytes.push(layout.last.to_vec());
        signed(bytes, true)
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
            Err(error) if !error.is(409) => return Err(classify(error)),
            _ => {}
        }
        series.sealed_bytes += length;
        series.tail.drain(..length);
        series.tail.shrink_to_fit();
        series.parts += 1;
        series.sealing = None;
        if self.quota == Quota::Reached {
            self.quota = Quota::MetBefore;
        }
        Ok(())
    }

    /// Seals parts until the tail is short, or until a quota refuses one and the head can hold the rest.
    async fn seal_down_to(&mut self, length: usize) -> Result<(), Error> {
        while self.series.tail.len() > length {
            let reason = match self.seal().await {
                Ok(()) => continue,
                Err(Error::Full(reason)) => reason,
                Err(error) => return Err(error),
            };
            if self.quota == Quota::NeverMet {
                warn!(reason, "a quota refuses the checkpoint another Secret, so its saves will be larger");
            }
            self.quota = Quota::Reached;
            if self.series.tail.len() > MAX_HEAD_BYTES {
                self.make_room().await?;
                return Err(Error::Full(reason));
            }
            break;
        }
        Ok(())
    }

    /// Frees quota for a new snapshot's parts. Moves the previous series' last parts back into the head, which changes
    /// none of the checkpoint's bytes, and deletes the parts that are then not needed.
    async fn make_room(&mut self) -> Result<(), Error> {
        let Some(mut head) = self.head.clone().filter(|_| !self.series.is_committed) else { return Ok(()) };
        let Some(mut index) = head::index(&head) else { return Ok(()) };
        let mut tail = head::layout(&head, &self.name, 0).last.to_vec();
        while let Some(last) = index.parts.checked_sub(1) {
            let Some::<Secret>(part) = self.api.get(&head::part_name(&self.name, &index.series, last)).await? else {
                break;
            };
            let bytes = head::value(&part, CHUNK);
            if bytes.len() + tail.len() > MAX_HEAD_BYTES {
                break;
            }
            tail = [bytes, &tail].concat();
            index.parts = last;
        }

        // This write shuts out an earlier writer too, so no part that it leaves out can be named again.
        index.writer.clone_from(&self.mark.writer);
        index.saves = self.mark.next_save(Clock::start().now());
        let summary = head::summary(&head).unwrap_or_default().to_vec();
        head::fill(&mut head, &index, &tail, &summary);
        if !self.write_head(&head, index.saves).await? {
            return self.resolve_conflict().await;
        }
        let needed = head::layout(&head, &self.name, index.parts).parts;
        let spare: Vec<_> = self.needless.extract_if(.., |part| !needed.contains(&part.name)).collect();
        for some in spare.chunks(DELETIONS_AT_ONCE) {
            self.delete(some).await?;
        }
        Ok(())
    }

    async fn delete(&self, parts: &[Meta]) -> Result<(), Error> {
        try_join_all(parts.iter().map(|part| self.api.delete(part))).await?;
        Ok(())
    }

    async fn commit(&mut self) -> Result<(), Error> {
        while !self.try_commit().await? {
            self.resolve_conflict().await?;
        }
        Ok(())
    }

    /// Reads a head that has changed under us. `Ok` if the change was harmless, such as a new label.
    async fn resolve_conflict(&mut self) -> Result<(), Error> {
        let found: Option<Secret> = self.api.get(&self.name).await?;
        let outside_change = match &found {
            Some(head) => self.mark.compare_with_stored(head::mark(head).as_ref())?,
            None => Some(OutsideChange::Deleted),
        };
        self.head = found;
        outside_change.map_or(Ok(()), |outside_change| Err(outside_change.into()))
    }

    async fn try_commit(&mut self) -> Result<bool, Error> {
        let index = Index {
            writer: self.mark.writer.clone(),
            saves: self.mark.next_save(Clock::start().now()),
            series: self.series.id.clone(),
            parts: self.series.parts,
            // With no parts, the head holds everything.
            has_summary: self.series.parts > 0,
        };
        let mut head = self.head.clone().unwrap_or_default();
        head.metadata.name = Some(self.name.clone());
        head::fill(&mut head, &index, &self.series.tail, &self.summary);
        self.write_head(&head, index.saves).await
    }

    /// False if the head is not as we last saw it.
    async fn write_head(&mut self, head: &Secret, saves: u64) -> Result<bool, Error> {
        let exists = self.head.is_some();
        let written = if exists { self.api.replace(&self.name, head).await } else { self.api.create(head).await };
        match written {
            Ok(head) => {
                self.head = Some(head);
                self.mark.saves = saves;
                Ok(true)
            }
            Err(error) if error.is(409) || (error.is(404) && exists) => Ok(false),
            Err(error) => Err(classify(error)),
        }
    }
}

#[async_trait]
impl Store for SecretStore {
    async fn peek(&mut self, extent: Extent) -> Result<Option<Stored>, Error> {
        self.head = self.api.get(&self.name).await?;
        self.read(extent).await
    }

    /// Reads the checkpoint. In Secrets, an earlier writer is shut out only by our next flush.
    async fn claim(&mut self) -> Result<Option<Stored>, Error> {
        self.may_clean_up = false;
        let stored = self.peek(Extent::Whole).await?;
        self.mark.saves = self.head.as_ref().and_then(head::mark).map_or(0, |mark| mark.saves);
        Ok(stored)
    }

    /// Copies as much of the checkpoint as one Secret holds, replacing any earlier copy.
    async fn set_aside(&mut self) -> Result<String, Error> {
        let name = format!("{}{SET_ASIDE}", self.name);
        let stored = self.read(Extent::Whole).await?.map(|stored| stored.bytes).unwrap_or_default();
        let mut bytes = Vec::new();
        stored.take(MAX_HEAD_BYTES as u64).read_to_end(&mut bytes).expect("reading from memory can't fail");
        if let Some(earlier) = self.api.metadata(&name).await? {
            self.api.delete(&earlier).await?;
        }
        let copy = json!({"metadata": {"name": name}, "data": {CHUNK: ByteString(bytes)}});
        match self.api.create::<IgnoredAny>(&copy).await.map_err(classify) {
            // Waiting for room would stop every route, for the sake of bytes that we can't use.
            Err(Error::Full(_)) => Ok("no Secret, since a quota refuses one".into()),
            created => created.map(|_| format!("the Secret {name}")),
        }
    }

    fn stage_snapshot(&mut self, bytes: Vec<u8>) {
        self.may_clean_up = false;
        let (_, random) = uuid::Uuid::new_v4().as_u64_pair();
        self.series = Series { id: format!("{random:016x}"), tail: bytes, ..Series::default() };
    }

    fn stage_entry(&mut self, bytes: &[u8]) {
        self.may_clean_up = false;
        self.series.tail.extend(bytes);
    }

    fn stage_summary(&mut self, bytes: Vec<u8>) {
        self.summary = bytes;
    }

    async fn flush(&mut self) -> Result<(), Error> {
        if !self.series.is_committed {
            // List the old parts before committing. Once our commit succeeds, no head can refer to any of them again.
            self.needless = self.api.list_metadata(&self.selector()).await?;
            self.needless.retain(|part| !part.name.contains(&self.series.id));
        }
        self.seal_down_to(MAX_TAIL_BYTES).await?;
        self.commit().await?;
        self.series.is_committed = true;
        self.may_clean_up = true;
        Ok(())
    }

    fn wants_snapshot(&self) -> bool {
        let would_free_parts = self.series.parts > self.series.sealed_bytes.div_ceil(PART_BYTES);
        self.quota == Quota::Reached && would_free_parts && self.needless.is_empty()
    }

    fn has_cleanup(&self) -> bool {
        self.may_clean_up && (self.series.tail.len() > TAIL_BYTES || !self.needless.is_empty())
    }

    async fn clean_up_one(&mut self) -> Result<(), Error> {
        self.may_clean_up = false;
        if self.needless.is_empty() {
            self.seal_down_to(TAIL_BYTES).await?;
            self.may_clean_up = self.quota != Quota::Reached;
            return Ok(());
        }
        let left = self.needless.len().saturating_sub(DELETIONS_AT_ONCE);
        self.delete(&self.needless[left..]).await?;
        self.needless.truncate(left);
        self.may_clean_up = true;
        Ok(())
    }
}
