//! The checkpoint's format: a snapshot and then a journal, as gzip members laid end to end.
//!
//! Each member is one save, in JSON Lines, and ends with a `commit` record. The first begins with a
//! header and holds everything; each later one holds the records that have changed. A member's own
//! checksum shows a torn or damaged save. There are identities and hashes in it, a few errors, and objects'
//! fields only for the routes that have `previous`.
//!
//! Every later release must open what this one writes: `fixtures/` has a sample of each format.

mod format_1;
pub(crate) mod progress;
mod record;
mod saved;

use std::io::{self, BufRead, BufReader, BufWriter, Write};

use anyhow::{Context, bail, ensure};
use flate2::{
    Compression,
    bufread::{GzDecoder, MultiGzDecoder},
    write::GzEncoder,
};
use serde::{Deserialize, Serialize};

pub(super) use record::{Commit, ObjectRecord, Owed, RouteRecord, WatchRecord};
pub(crate) use record::{Record, Report};
pub(crate) use saved::Saved;
pub(super) use saved::SavedRoute;

const FORMAT: u32 = 2;
const DAMAGED: &str = "it is damaged";

/// Which cluster a checkpoint is of.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Origin {
    pub cluster: String,
    /// The uid of `kube-system`, which tells a rebuilt cluster from its namesake.
    pub cluster_uid: Option<String>,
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

/// Reads a checkpoint of any format, as far as its saves are intact.
pub(crate) fn decode(bytes: impl BufRead + Clone, ours: &Origin) -> anyhow::Result<Saved> {
    let (intact, is_torn) = intact_members(bytes.clone());
    let mut lines = BufReader::new(MultiGzDecoder::new(bytes.take(intact))).lines();
    let first_line = lines.next().and_then(Result::ok).context(DAMAGED)?;
    let Header { format, origin } = serde_json::from_str(&first_line).context(DAMAGED)?;
    ensure!(format <= FORMAT, "its format is {format}, from a later release; this one reads up to {FORMAT}");
    check_origin(&origin.context(DAMAGED)?, ours)?;

    let saved = if format == 1 { format_1::read(&first_line, lines) } else { read_records(lines) };
    let mut saved = saved.context(DAMAGED)?;
    saved.is_torn = is_torn;
    Ok(saved)
}

/// The length of the members before the first that fails its checksum, and whether one does.
fn intact_members(bytes: impl BufRead) -> (u64, bool) {
    // Its limit counts down as it is read.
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

fn check_origin(saved: &Origin, ours: &Origin) -> anyhow::Result<()> {
    ensure!(saved.cluster == ours.cluster, "it is from the cluster {:?}", saved.cluster);
    if saved.cluster_uid.as_ref().zip(ours.cluster_uid.as_ref()).is_some_and(|(saved, ours)| saved != ours) {
        bail!("it is from another cluster of the same name");
    }
    Ok(())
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
