//! A checkpoint in a file. `PATH.lock`, beside it, names the process that may write it.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use async_trait::async_trait;

use super::{Error, Store, Stored};
use crate::state::{Mishap, Taken};

/// A write goes on in its thread even if the flush that began it is dropped, so the thread keeps the books.
pub(super) struct FileStore(Arc<Mutex<Writer>>);

struct Writer {
    path: PathBuf,
    name: String,
    /// Of the file as we last wrote it. `None` if what is staged replaces it.
    length: Option<u64>,
    staged: Vec<u8>,
}

impl FileStore {
    pub fn new(path: &Path, writer: &str) -> Self {
        Self(Arc::new(Mutex::new(Writer { path: path.into(), name: writer.into(), length: None, staged: Vec::new() })))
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

impl Writer {
    fn failure(&self, error: io::Error) -> Error {
        Error::File(self.path.display().to_string(), error)
    }

    fn lock(&self) -> io::Result<File> {
        let path = self.path.with_added_extension("lock");
        let lock = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        lock.lock().map(|()| lock)
    }

    fn claim(&self) -> io::Result<Option<Stored>> {
        let mut lock = self.lock()?;
        lock.set_len(0)?;
        lock.write_all(self.name.as_bytes())?;
        self.read()
    }

    fn read(&self) -> io::Result<Option<Stored>> {
        match fs::read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => Ok(Some(Stored { bytes: read?.into(), is_whole: true })),
        }
    }

    fn flush(&mut self) -> Result<(), Error> {
        let lock = self.lock().map_err(|error| self.failure(error))?;
        let owner = io::read_to_string(&lock).map_err(|error| self.failure(error))?;
        if !owner.is_empty() && owner != self.name {
            return Err(Taken.into());
        }
        let written = match self.length {
            Some(length) => {
                self.check(length)?;
                self.append(length)
            }
            None => self.replace(),
        };
        written.map_err(|error| self.failure(error))?;
        self.length = Some(self.length.unwrap_or(0) + self.staged.len() as u64);
        self.staged = Vec::new();
        Ok(())
    }

    /// An entry makes sense only after all the earlier ones.
    fn check(&self, length: u64) -> Result<(), Error> {
        match fs::metadata(&self.path).map(|found| found.len()) {
            Ok(found) if found == length => Ok(()),
            Ok(0) => Err(Mishap::Emptied.into()),
            Ok(_) => Err(Mishap::Altered.into()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Mishap::Deleted.into()),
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

    fn replace(&self) -> io::Result<()> {
        let draft = self.path.with_added_extension("new");
        let mut file = File::create(&draft)?;
        file.write_all(&self.staged)?;
        file.sync_all()?;
        fs::rename(draft, &self.path)?;
        // Without syncing the folder, a power cut could bring back an older checkpoint that is still marked clean.
        File::open(std::path::absolute(&self.path)?.parent().unwrap_or(&self.path))?.sync_all()
    }
}

#[async_trait]
impl Store for FileStore {
    async fn peek(&mut self) -> Result<Option<Stored>, Error> {
        self.blocking(|writer| writer.read().map_err(|error| writer.failure(error))).await
    }

    async fn claim(&mut self) -> Result<Option<Stored>, Error> {
        self.blocking(|writer| writer.claim().map_err(|error| writer.failure(error))).await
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
        let store = |writer| FileStore::new(&folder.path().join("state"), writer);
        let (mut first, mut second) = (store("the first"), store("second"));
        assert!(first.claim().await.unwrap().is_none());
        replace(&mut first, "one").await.unwrap();
        append(&mut first, ", two").await.unwrap();

        assert_eq!(io::read_to_string(second.claim().await.unwrap().unwrap().bytes).unwrap(), "one, two");
        replace(&mut second, "three").await.unwrap();
        assert!(matches!(append(&mut first, "late").await, Err(Error::Taken(_))));
        assert!(matches!(replace(&mut first, "late").await, Err(Error::Taken(_))));
        assert_eq!(io::read_to_string(store("third").claim().await.unwrap().unwrap().bytes).unwrap(), "three");
    }

    #[tokio::test]
    async fn nothing_is_added_to_a_file_that_someone_else_has_changed() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("state");
        let mut store = FileStore::new(&path, "us");
        for (content, expected) in [(None, Mishap::Deleted), (Some(""), Mishap::Emptied), (Some("o"), Mishap::Altered)]
        {
            replace(&mut store, "one").await.unwrap();
            content.map_or_else(|| fs::remove_file(&path), |content| fs::write(&path, content)).unwrap();
            assert!(matches!(append(&mut store, "two").await, Err(Error::Mishap(found)) if found == expected));
        }
    }
}
