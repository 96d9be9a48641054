//! A private folder for one run. It holds the kubeconfig, and is the program's `TMPDIR`, because
//! client libraries copy keys there.

use std::{
    env,
    fs::{self, File, Permissions},
    io::Write,
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use secrecy::{ExposeSecret, SecretString};
use tempfile::TempDir;

const KUBECONFIG: &str = "kubeconfig";

/// The private folder of one run, which is removed on drop.
pub(crate) struct Scratch {
    folder: TempDir,
    kubeconfig: File,
}

impl Scratch {
    /// Creates the folder with an empty kubeconfig, so that a program can't use the user's own by accident.
    pub fn new() -> Result<Self, String> {
        let complain = |error| format!("can't write in {}: {error}; set TMPDIR", env::temp_dir().display());
        let mut builder = tempfile::Builder::new();
        builder.prefix("watchpost-script-").permissions(Permissions::from_mode(0o700));
        let folder = builder.tempdir().map_err(complain)?;
        let kubeconfig = File::options().write(true).create_new(true).mode(0o600).open(folder.path().join(KUBECONFIG));
        Ok(Self { folder, kubeconfig: kubeconfig.map_err(complain)? })
    }

    pub fn write_kubeconfig(&mut self, text: &SecretString) -> Result<(), String> {
        let written = self.kubeconfig.write_all(text.expose_secret().as_bytes());
        written.map_err(|error| format!("can't write the kubeconfig: {error}"))
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.folder().join(KUBECONFIG)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        make_writable(self.folder());
    }
}

/// Makes every folder under `root` writable, so that it can be removed. A program may leave read-only folders, as Go
/// does for its modules.
fn make_writable(root: &Path) {
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        fs::set_permissions(&folder, Permissions::from_mode(0o700)).ok();
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        // `file_type` doesn't follow symlinks, so nothing outside the folder is touched.
        let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.extend(inner.map(|entry| entry.path()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn read_only_folders_are_made_writable_but_not_through_a_link() {
        let [root, outside] = [(); 2].map(|()| TempDir::new().unwrap());
        let folders = [root.path().join("a/b"), root.path().join("a"), outside.path().into()];
        fs::create_dir_all(&folders[0]).unwrap();
        std::os::unix::fs::symlink(outside.path(), folders[0].join("link")).unwrap();
        for folder in &folders {
            fs::set_permissions(folder, Permissions::from_mode(0o500)).unwrap();
        }

        make_writable(root.path());
        assert_eq!(
            folders.map(|folder| folder.metadata().unwrap().permissions().mode() & 0o777),
            [0o700, 0o700, 0o500]
        );
    }
}
