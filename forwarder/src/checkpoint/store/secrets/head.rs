//! What the Secret with the configured name holds.

use k8s_openapi::{ByteString, api::core::v1::Secret};
use serde::{Deserialize, Serialize};

use crate::checkpoint::{Encoder, Mark};

/// In a part, its bytes. In the head, format 1 has its first chunk here, and format 2 only a header,
/// so that an earlier release says why it can't go on from it.
pub(super) const CHUNK: &str = "checkpoint";
/// Format 1's names of its parts, one a line.
const PARTS: &str = "parts";
const WRITER: &str = "writer";
const INDEX: &str = "index";
const TAIL: &str = "tail";
const SUMMARY: &str = "summary";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Index {
    /// The process that wrote this index. An earlier release changes the head's `writer` key and leaves the index, so
    /// the index is valid only if the two match.
    pub writer: String,
    pub saves: u64,
    pub series: String,
    pub parts: usize,
    /// Whether the head's summary is current. An earlier release leaves an old summary in place, and omits this key.
    #[serde(default)]
    pub has_summary: bool,
}

/// Where a checkpoint's bytes are, in order.
pub(super) struct Layout<'a> {
    pub first: &'a [u8],
    pub parts: Vec<String>,
    pub last: &'a [u8],
}

pub(super) fn value<'a>(secret: &'a Secret, key: &str) -> &'a [u8] {
    secret.data.as_ref().and_then(|data| data.get(key)).map_or(&[], |value| &value.0)
}

pub(super) fn part_name(head_name: &str, series: &str, number: usize) -> String {
    format!("{head_name}.part-{series}-{number}")
}

fn any_index(head: &Secret) -> Option<Index> {
    serde_json::from_slice(value(head, INDEX)).ok()
}

/// `None` in format 1.
pub(super) fn index(head: &Secret) -> Option<Index> {
    any_index(head).filter(|index| index.writer.as_bytes() == value(head, WRITER))
}

pub(super) fn summary(head: &Secret) -> Option<&[u8]> {
    index(head)?.has_summary.then(|| value(head, SUMMARY))
}

/// Whether the Secret holds data that no forwarder wrote.
pub(super) fn is_foreign(head: &Secret) -> bool {
    head.data.as_ref().is_some_and(|data| !data.is_empty() && !data.contains_key(CHUNK) && !data.contains_key(WRITER))
}

/// `None` if the head holds no checkpoint.
pub(super) fn mark(head: &Secret) -> Option<Mark> {
    let writer = String::from_utf8_lossy(value(head, WRITER)).into_owned();
    let saves = any_index(head).map_or(0, |index| index.saves);
    (!value(head, CHUNK).is_empty()).then_some(Mark { writer, saves })
}

/// Names no more parts than `at_most`, whatever the index claims.
pub(super) fn layout<'a>(head: &'a Secret, name: &str, at_most: usize) -> Layout<'a> {
    if let Some(index) = index(head) {
        let parts = (0..index.parts.min(at_most)).map(|number| part_name(name, &index.series, number));
        return Layout { first: &[], parts: parts.collect(), last: value(head, TAIL) };
    }
    let names = String::from_utf8_lossy(value(head, PARTS));
    Layout { first: value(head, CHUNK), parts: names.lines().take(at_most).map(Into::into).collect(), last: &[] }
}

/// Writes our keys into the head. Anything else in it, such as a chart's labels, stays.
pub(super) fn fill(head: &mut Secret, index: &Index, tail: &[u8], summary: &[u8]) {
    // The server keeps the existing `managedFields` if an update omits them.
    head.metadata.managed_fields = None;
    let data = head.data.get_or_insert_default();
    data.remove(PARTS);
    data.remove(SUMMARY);
    if index.has_summary {
        data.insert(SUMMARY.into(), ByteString(summary.into()));
    }
    data.insert(CHUNK.into(), ByteString(Encoder::snapshot(None).finish()));
    data.insert(WRITER.into(), ByteString(index.writer.clone().into()));
    data.insert(INDEX.into(), ByteString(serde_json::to_vec(index).expect("an index is text and numbers")));
    data.insert(TAIL.into(), ByteString(tail.into()));
}
