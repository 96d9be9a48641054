//! A checkpoint in a file. `PATH.lock`, beside it, names the process that may write it.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use async_trait::async_trait;

use super::{Error, Store};

#[derive(Clone)]
pub(super) struct FileStore {
    path: PathBuf,
    writer: String,
}

impl FileStore {
    pub fn new(path: &Path, writer: &str) -> Self {
        Self { path: path.into(), writer: writer.into() }
    }

    fn lock(&self) -> io::Result<File> {
        let lock = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(self.path.with_added_extension("lock"))?;
        lock.lock().map(|()| lock)
    }

    fn claim_now(&self) -> io::Result<Option<Vec<u8>>> {
        let mut lock = self.lock()?;
        lock.set_len(0)?;
        lock.write_all(self.writer.as_bytes())?;
        match fs::read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some),
        }
    }

    /// False if the checkpoint is now someone else's.
    fn save_now(&self, bytes: &[u8]) -> io::Result<bool> {
        let lock = self.lock()?;
        let owner = io::read_to_string(&lock)?;
        if !owner.is_empty() && owner != self.writer {
            return Ok(false);
        }
        let draft = self.path.with_added_extension("new");
        let mut file = File::create(&draft)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(draft, &self.path)?;
        // Or a power cut could bring back a checkpoint that is still marked clean.
        File::open(std::path::absolute(&self.path)?.parent().unwrap_or(&self.path))?.sync_all()?;
        Ok(true)
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let store = self.clone();
        let done = tokio::task::spawn_blocking(move || work(&store)).await.map_err(io::Error::other);
        done.flatten().map_err(|error| Error::File(self.path.display().to_string(), error))
    }
}

#[async_trait]
impl Store for FileStore {
    async fn claim(&mut self) -> Result<Option<Vec<u8>>, Error> {
        self.blocking(Self::claim_now).await
    }

    async fn save(&mut self, bytes: Vec<u8>) -> Result<(), Error> {
        self.blocking(move |store| store.save_now(&bytes)).await?.then_some(()).ok_or(Error::Taken)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_earlier_writer_cannot_overwrite_its_successor() {
        let folder = tempfile::tempdir().unwrap();
        let store = |writer| FileStore::new(&folder.path().join("state"), writer);
        let (mut first, mut second) = (store("the first"), store("second"));
        assert_eq!(first.claim().await.unwrap(), None);
        first.save(b"one".into()).await.unwrap();

        assert_eq!(second.claim().await.unwrap().unwrap(), b"one");
        second.save(b"two".into()).await.unwrap();
        assert!(matches!(first.save(b"late".into()).await, Err(Error::Taken)));
        assert_eq!(store("third").claim().await.unwrap().unwrap(), b"two");
    }
}
