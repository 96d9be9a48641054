//! The checkpoint's format: a snapshot and then a journal, as gzip members laid end to end.
//!
//! Each member is one save, in JSON Lines, and ends with a `commit` record. The first begins with a
//! header and holds everything; each later one holds the records that have changed. A member's own
//! checksum shows a torn or damaged save. There are identities and hashes in it, a few errors, and objects'
//! fields only for `previous` and for events that can't be made again from the cluster.
//!
//! Every later release must open what this one writes: `fixtures/` has a sample of each format.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

use anyhow::ensure;
use flate2::{
    Compression,
    bufread::{GzDecoder, MultiGzDecoder},
    write::GzEncoder,
};
use serde::{Deserialize, Serialize};

use super::{Origin, Record, Saved, format_1};

const FORMAT: u32 = 2;
/// Any file may be offered as a checkpoint, so we look no further than this for the end of its first line.
const MAX_HEADER_BYTES: u64 = 4096;

/// Why some bytes give no checkpoint.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("it does not begin as a checkpoint does")]
    NoHeader,
    #[error("it is damaged")]
    Damaged,
    #[error("its format is {0}, from a later release; this one reads up to {FORMAT}")]
    Later(u32),
}

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    #[serde(flatten)]
    origin: Option<Origin>,
}

/// Writes one save.
pub(crate) struct Encoder(BufWriter<GzEncoder<Vec<u8>>>);

impl Encoder {
    pub fn journal_entry() -> Self {
        Self(BufWriter::new(GzEncoder::new(Vec::new(), Compression::fast())))
    }

    pub fn snapshot(origin: Option<&Origin>) -> Self {
        let mut encoder = Self::journal_entry();
        encoder.write_line(&Header { format: FORMAT, origin: origin.cloned() });
        encoder
    }

    pub fn write(&mut self, records: &[Record]) {
        for record in records {
            self.write_line(record);
        }
    }

    fn write_line(&mut self, line: &impl Serialize) {
        let written = serde_json::to_writer(&mut self.0, line).map_err(io::Error::from);
        written.and_then(|()| self.0.write_all(b"\n")).expect("writing to memory can't fail");
    }

    pub fn finish(self) -> Vec<u8> {
        let flushed = self.0.into_inner().map_err(io::Error::from);
        flushed.and_then(GzEncoder::finish).expect("writing to memory can't fail")
    }
}

/// Reads only which cluster a checkpoint is of.
pub(crate) fn origin_of(bytes: impl BufRead) -> Result<Origin, Unreadable> {
    let mut lines = BufReader::new(GzDecoder::new(bytes).take(MAX_HEADER_BYTES)).lines();
    let first_line = lines.next().and_then(Result::ok).ok_or(Unreadable::NoHeader)?;
    let Header { format, origin } = serde_json::from_str(&first_line).map_err(|_| Unreadable::NoHeader)?;
    if format > FORMAT {
        return Err(Unreadable::Later(format));
    }
    origin.ok_or(Unreadable::Damaged)
}

/// Reads a checkpoint of any format, as far as its saves are intact.
pub(crate) fn decode(bytes: impl BufRead + Clone) -> Result<Saved, Unreadable> {
    let origin = origin_of(bytes.clone())?;
    let (intact, is_torn) = intact_members(bytes.clone());
    let saved = read_members(bytes.take(intact)).map_err(|_| Unreadable::Damaged)?;
    Ok(Saved { origin, is_torn, ..saved })
}

fn read_members(bytes: impl BufRead) -> anyhow::Result<Saved> {
    let mut lines = BufReader::new(MultiGzDecoder::new(bytes)).lines();
    let first_line = lines.next().transpose()?.unwrap_or_default();
    match serde_json::from_str(&first_line)? {
        Header { format: 1, .. } => format_1::read(&first_line, lines),
        Header { .. } => read_records(lines),
    }
}

/// The length of the members before the first that fails its checksum, and whether one does.
fn intact_members(bytes: impl BufRead) -> (u64, bool) {
    // `Take`'s limit counts down with each byte read, which gives us the position.
    let mut rest = bytes.take(u64::MAX);
    loop {
        let length = u64::MAX - rest.limit();
        if rest.fill_buf().is_ok_and(<[u8]>::is_empty) {
            return (length, false);
        }
        if io::copy(&mut GzDecoder::new(&mut rest), &mut io::sink()).is_err() {
            return (length, true);
        }
    }
}

fn read_records(lines: impl Iterator<Item = io::Result<String>>) -> anyhow::Result<Saved> {
    let mut saved = Saved::default();
    let mut is_committed = false;
    for line in lines {
        let record = serde_json::from_str(&line?)?;
        is_committed = matches!(record, Record::Commit(_));
        saved.apply(record)?;
    }
    ensure!(is_committed, "it ends in the middle of a save");
    Ok(saved)
}
