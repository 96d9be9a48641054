//! A checkpoint in a file that only its owner can read.
//!
//! `PATH.lock` names the process that may write it, which shuts out an earlier one. That process also holds a shared
//! lock on the file itself, so that another can tell whether it still runs.

use std::{
    fs::{self, File, OpenOptions, TryLockError},
    io::{self, ErrorKind, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use async_trait::async_trait;
use uuid::Uuid;

use super::{Error, Extent, Store, Stored, location::folder_of};
use crate::checkpoint::{OutsideChange, TakenOver};

/// The journal is folded once the disk has room for less than the next snapshot and this much more.
const SPARE_BYTES: u64 = 64 << 10;
/// A shorter journal would free next to nothing.
const JOURNAL_WORTH_FOLDING: u64 = 4 << 10;

/// A write goes on in its thread even if its flush is dropped, so that thread updates the state, behind a mutex.
pub(super) struct FileStore(Arc<Mutex<Writer>>);

struct Writer {
    path: PathBuf,
    name: String,
    /// The file's length after our last write. `None` if what is staged replaces the file.
    length: Option<u64>,
    snapshot_length: u64,
    staged: Vec<u8>,
    /// Kept open for its shared lock.
    in_use: Option<File>,
}

impl FileStore {
    pub fn new(path: &Path, writer: &str) -> Self {
        let writer = Writer {
            path: path.into(),
            name: writer.into(),
            length: None,
            snapshot_length: 0,
            staged: Vec::new(),
            in_use: None,
        };
        Self(Arc::new(Mutex::new(writer)))
    }

    fn writer(&self) -> MutexGuard<'_, Writer> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn blocking<T: Send + 'static>(&self, work: fn(&mut Writer) -> Result<T, Error>) -> Result<T, Error> {
        let store = Self(self.0.clone());
        let done = tokio::task::spawn_blocking(move || work(&mut store.writer())).await;
        done.map_err(|error| self.writer().failure(error.into()))?
    }
}

fn private() -> OpenOptions {
    let mut options = File::options();
    options.read(true).write(true).mode(0o600);
    options
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// A forwarder's name is its host name, `_` and a UUID.
fn is_a_forwarders_name(text: &[u8]) -> bool {
    text.rsplit(|byte| *byte == b'_').next().is_some_and(|end| Uuid::try_parse_ascii(end).is_ok())
}

/// Replaces a file, wholly or not at all, and gives the new one.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<File> {
    let draft = path.with_added_extension("new");
    // A temporary file that a crash left behind may be readable by others, so don't reuse it.
    unless_missing(fs::remove_file(&draft))?;
    let mut file = private().create_new(true).open(&draft)?;
    let written = file.write_all(bytes).and_then(|()| file.sync_all()).and_then(|()| fs::rename(&draft, path));
    if written.is_err() {
        fs::remove_file(&draft).ok();
    }
    written?;
    // Without syncing the folder, a power cut could bring back an older checkpoint that is still marked clean.
    File::open(folder_of(path))?.sync_all()?;
    Ok(file)
}

/// Moves a checkpoint, also to another disk, with the requests that wait beside it.
pub(crate) fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    replace(to, &fs::read(from)?)?;
    fs::remove_file(from)?;
    // The checkpoint has moved, and a failure from here on must not say otherwise.
    fs::remove_file(from.with_added_extension("lock")).ok();
    fs::rename(from.with_added_extension("resend"), to.with_added_extension("resend")).ok();
    Ok(())
}

impl Writer {
    fn failure(&self, error: io::Error) -> Error {
        let path = self.path.display().to_string();
        match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
                Error::Full(format!("{path}: {error}"))
            }
            _ => Error::File(path, error),
        }
    }

    fn lock_path(&self) -> PathBuf {
        self.path.with_added_extension("lock")
    }

    fn lock(&self) -> io::Result<File> {
        let lock = private().create(true).truncate(false).open(self.lock_path())?;
        lock.lock().map(|()| lock)
    }

    fn hold(&mut self, file: File) {
        // Where a file system has no such locks, the name in `PATH.lock` still keeps two writers apart.
        file.try_lock_shared().ok();
        self.in_use = Some(file);
    }

    fn claim(&mut self) -> Result<Option<Stored>, Error> {
        let is_signed = self.check_paths()?;
        self.sign_and_read(is_signed).map_err(|error| self.failure(error))
    }

    fn sign_and_read(&mut self, is_signed: bool) -> io::Result<Option<Stored>> {
        let mut lock = self.lock()?;
        lock.set_len(0)?;
        lock.write_all(self.name.as_bytes())?;
        if let Some(file) = unless_missing(File::open(&self.path))? {
            self.hold(file);
        }
        self.read(is_signed)
    }

    fn peek(&mut self) -> Result<Option<Stored>, Error> {
        let is_signed = self.check_paths()?;
        self.read(is_signed).map_err(|error| self.failure(error))
    }

    /// Refuses paths that we must never write, such as `/dev/null` and `Cargo.lock`. True if a forwarder has signed.
    fn check_paths(&self) -> Result<bool, Error> {
        let refuse = |path: &Path, what: &str| {
            let fix = "give `checkpoint` another path, or write `checkpoint: none`";
            Err(Error::Refused(format!("{} is {what}; {fix}", path.display())))
        };
        if self.path.exists() && !self.path.is_file() {
            return refuse(&self.path, "no ordinary file");
        }
        let signature = fs::read(self.lock_path()).unwrap_or_default();
        if !signature.is_empty() && !is_a_forwarders_name(&signature) {
            return refuse(&self.lock_path(), "another program's file, and the checkpoint's lock would replace it");
        }
        Ok(!signature.is_empty())
    }

    /// An empty file is no checkpoint yet.
    fn read(&self, is_signed: bool) -> io::Result<Option<Stored>> {
        let bytes = unless_missing(fs::read(&self.path))?.filter(|bytes| !bytes.is_empty());
        Ok(bytes.map(|bytes| Stored { bytes: bytes.into(), is_whole: true, is_signed }))
    }

    /// Renames the checkpoint to an unused name. A file that was set aside earlier is kept, since it may be the user's
    /// own.
    fn set_aside(&mut self) -> Result<String, Error> {
        let mut aside = self.path.with_added_extension("set-aside");
        let mut number = 1;
        while aside.exists() {
            number += 1;
            aside = self.path.with_added_extension(format!("set-aside-{number}"));
        }
        fs::rename(&self.path, &aside).map_err(|error| self.failure(error))?;
        Ok(format!("the file {}", aside.display()))
    }

    /// Appends one stray byte, since a torn end counts as a crash in every format. One byte nearly always fits in the
    /// file's last block, even on a full disk.
    fn mark_unclean(&mut self) -> Result<(), Error> {
        let tear = |mut file: File| file.write_all(&[0]).and_then(|()| file.sync_data());
        File::options().append(true).open(&self.path).and_then(tear).map_err(|error| self.failure(error))
    }

    fn flush(&mut self) -> Result<(), Error> {
        let lock = self.lock().map_err(|error| self.failure(error))?;
        let owner = io::read_to_string(&lock).map_err(|error| self.failure(error))?;
        if !owner.is_empty() && owner != self.name {
            return Err(TakenOver.into());
        }
        let written = match self.length {
            Some(length) => {
                self.check(length)?;
                self.append(length)
            }
            None => replace(&self.path, &self.staged).map(|file| {
                self.snapshot_length = self.staged.len() as u64;
                self.hold(file);
            }),
        };
        written.map_err(|error| self.failure(error))?;
        self.length = Some(self.length.unwrap_or(0) + self.staged.len() as u64);
        self.staged = Vec::new();
        Ok(())
    }

    /// Fails unless the file is as long as we left it, since a journal entry is valid only after all the earlier ones.
    fn check(&self, length: u64) -> Result<(), Error> {
        match fs::metadata(&self.path).map(|found| found.len()) {
            Ok(found) if found == length => Ok(()),
            Ok(0) => Err(OutsideChange::Emptied.into()),
            Ok(_) => Err(OutsideChange::Altered.into()),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(OutsideChange::Deleted.into()),
            Err(error) => Err(self.failure(error)),
        }
    }

    fn append(&self, length: u64) -> io::Result<()> {
        let mut file = File::options().append(true).open(&self.path)?;
        let written = file.write_all(&self.staged).and_then(|()| file.sync_data());
        if written.is_err() {
            // Cuts off what a failed write left, so that the next try starts from the same place.
            file.set_len(length).ok();
        }
        written
    }
}

#[async_trait]
impl Store for FileStore {
    async fn peek(&mut self, _: Extent) -> Result<Option<Stored>, Error> {
        self.blocking(Writer::peek).await
    }

    fn is_in_use(&self) -> bool {
        File::open(&self.writer().path).is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
    }

    async fn claim(&mut self) -> Result<Option<Stored>, Error> {
        self.blocking(Writer::claim).await
    }

    async fn set_aside(&mut self) -> Result<String, Error> {
        self.blocking(Writer::set_aside).await
    }

    async fn mark_unclean(&mut self) -> bool {
        self.blocking(Writer::mark_unclean).await.is_ok()
    }

    fn stage_snapshot(&mut self, bytes: Vec<u8>) {
        let mut writer = self.writer();
        writer.length = None;
        writer.staged = bytes;
    }

    fn stage_entry(&mut self, bytes: &[u8]) {
        self.writer().staged.extend(bytes);
    }

    async fn flush(&mut self) -> Result<(), Error> {
        self.blocking(Writer::flush).await
    }

    fn wants_snapshot(&self) -> bool {
        let writer = self.writer();
        let Ok(disk) = rustix::fs::statvfs(&writer.path) else { return false };
        let journal = writer.length.unwrap_or(0).saturating_sub(writer.snapshot_length);
        is_time_to_fold(writer.snapshot_length, journal, disk.f_bavail.saturating_mul(disk.f_frsize))
    }
}

/// A new snapshot is written beside the old file, so it must begin while the disk can still hold it.
fn is_time_to_fold(snapshot: u64, journal: u64, free: u64) -> bool {
    let is_last_chance = (snapshot..snapshot + snapshot / 4 + SPARE_BYTES).contains(&free);
    is_last_chance && journal >= JOURNAL_WORTH_FOLDING
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn replace(store: &mut FileStore, text: &str) -> Result<(), Error> {
        store.stage_snapshot(text.into());
        store.flush().await
    }

    async fn append(store: &mut FileStore, text: &str) -> Result<(), Error> {
        store.stage_entry(text.as_bytes());
        store.flush().await
    }

    #[tokio::test]
    async fn an_earlier_writer_cannot_overwrite_its_successor() {
        let folder = tempfile::tempdir().unwrap();
        let store = |host| FileStore::new(&folder.path().join("state"), &format!("{host}_{}", Uuid::new_v4()));
        let (mut first, mut second) = (store("the first"), store("second"));
        assert!(first.claim().await.unwrap().is_none());
        replace(&mut first, "one").await.unwrap();
        append(&mut first, ", two").await.unwrap();

        assert_eq!(io::read_to_string(second.claim().await.unwrap().unwrap().bytes).unwrap(), "one, two");
        replace(&mut second, "three").await.unwrap();
        assert!(matches!(append(&mut first, "late").await, Err(Error::TakenOver(_))));
        assert!(matches!(replace(&mut first, "late").await, Err(Error::TakenOver(_))));
        assert_eq!(io::read_to_string(store("third").claim().await.unwrap().unwrap().bytes).unwrap(), "three");
    }

    #[test]
    fn a_journal_is_folded_just_before_the_disk_is_too_full_for_a_snapshot() {
        for (journal, free, expected) in
            [(9000, 5_000_000, false), (9000, 1_200_000, true), (100, 1_200_000, false), (9000, 900_000, false)]
        {
            assert_eq!(is_time_to_fold(1_000_000, journal, free), expected, "{journal} {free}");
        }
    }

    #[tokio::test]
    async fn nothing_is_added_to_a_file_that_someone_else_has_changed() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("state");
        let mut store = FileStore::new(&path, "us");
        for (content, expected) in
            [(None, OutsideChange::Deleted), (Some(""), OutsideChange::Emptied), (Some("o"), OutsideChange::Altered)]
        {
            replace(&mut store, "one").await.unwrap();
            content.map_or_else(|| fs::remove_file(&path), |content| fs::write(&path, content)).unwrap();
            assert!(matches!(append(&mut store, "two").await, Err(Error::OutsideChange(found)) if found == expected));
        }
    }
}
