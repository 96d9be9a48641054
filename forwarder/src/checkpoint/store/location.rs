//! Finds a checkpoint's place, from what the configuration says and from the cluster's identity.

use std::{
    ffi::{OsStr, OsString},
    fmt,
    fs::File,
    io::BufReader,
    path::{Path, PathBuf},
};

use watchpost_config::{Checkpoint, NamespacedName, Source};
use watchpost_event::digest;
use watchpost_kubernetes::{Connection, Error};

use crate::checkpoint::{Origin, origin_of};

/// How much of a hash of the cluster's identity is in the name of a default checkpoint.
const ID_LENGTH: usize = 8;
const EXTENSION: &str = "checkpoint";

/// Where the configuration wants the checkpoint.
#[derive(Clone, Debug, PartialEq)]
pub enum Location {
    /// In this Secret, and in more beside it.
    Secret(NamespacedName),
    /// In a file.
    File {
        /// The checkpoint file's path.
        path: PathBuf,
        /// The path that an earlier release used, if it differs. That release resolved a relative path from the current
        /// folder.
        former: Option<PathBuf>,
        /// The configuration file. A default checkpoint may be beside it, from before `checkpoint` named a path.
        config: Option<PathBuf>,
    },
    /// Beside this configuration file, in a file for each cluster.
    Beside(PathBuf),
}

/// Where a checkpoint is.
#[derive(Clone, Debug)]
pub enum Place {
    /// In this Secret, and in more beside it.
    Secret(NamespacedName),
    /// In this file.
    File(PathBuf),
}

impl Location {
    /// `None` under `checkpoint: none`, and for the default where the configuration came from no file.
    pub fn of(setting: &Checkpoint, source: &Source) -> Option<Self> {
        match setting {
            Checkpoint::None => None,
            Checkpoint::Beside => source.path().map(|file| Self::Beside(file.into())),
            Checkpoint::Secret(name) => Some(Self::Secret(name.clone())),
            Checkpoint::File(written) => {
                let path = source.folder().join(written);
                let former = (path != *written).then(|| written.clone());
                Some(Self::File { path, former, config: source.path().map(Into::into) })
            }
        }
    }

    /// Reads the cluster's identity. `cluster` is its name in the configuration.
    pub(crate) async fn origin(&self, cluster: &str, connection: &Connection) -> Result<Origin, Error> {
        let cluster_uid = match connection.api("v1", "namespaces").metadata("kube-system").await {
            Err(error) if error.is(403) => None,
            reply => reply?.map(|namespace| namespace.uid),
        };
        let server = match self {
            Self::Secret(_) => None,
            Self::File { .. } | Self::Beside(_) => connection.server_hash().map(Into::into),
        };
        Ok(Origin { cluster: cluster.into(), cluster_uid, server })
    }

    pub(crate) fn place(&self, ours: &Origin) -> Place {
        match self {
            Self::Secret(name) => Place::Secret(name.clone()),
            Self::File { path, .. } => Place::File(path.clone()),
            Self::Beside(config) => {
                Place::File(existing_beside(config, ours).unwrap_or_else(|| new_beside(config, ours)))
            }
        }
    }

    /// The former place, if a file is there and none is at the present one.
    pub(crate) fn left_behind(&self) -> Option<&Path> {
        let Self::File { path, former: Some(former), .. } = self else { return None };
        (!path.exists() && former.is_file()).then_some(former)
    }

    /// The default checkpoints in the configuration's folder that no other configuration there would use.
    pub(crate) fn orphans(&self) -> Vec<PathBuf> {
        let (Self::Beside(config) | Self::File { config: Some(config), .. }) = self else { return Vec::new() };
        let names = names_beside(config);
        let has_other_owner = |stem: &OsStr| {
            let others = names.iter().filter(|name| Some(name.as_os_str()) != config.file_name());
            others.map(|name| stem_for(name)).any(|other| other == stem)
        };
        let orphans = names.iter().filter(|name| stem_of_checkpoint(name).is_some_and(|stem| !has_other_owner(&stem)));
        orphans.map(|name| config.with_file_name(name)).collect()
    }

    /// False if the checkpoint is the default one and its folder is not writable. Other locations are not checked.
    pub fn may_be_writable(&self) -> bool {
        let Self::Beside(config) = self else { return true };
        rustix::fs::access(folder_of(config), rustix::fs::Access::WRITE_OK).is_ok()
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Secret(name) => write!(f, "the Secret {name}"),
            Self::File(path) => write!(f, "the file {}", path.display()),
        }
    }
}

pub(super) fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The stem of a configuration's default checkpoints. `a.yaml` and `a.yml` get different stems.
fn stem_for(config: &Path) -> &OsStr {
    let stem = if config.extension() == Some("yaml".as_ref()) { config.file_stem() } else { config.file_name() };
    stem.unwrap_or_default()
}

/// The stem of a default checkpoint's file name, or `None` for any other name.
fn stem_of_checkpoint(name: &Path) -> Option<OsString> {
    let with_identity = name.with_extension("");
    let has_identity = with_identity.extension().is_some_and(|identity| identity.len() == ID_LENGTH);
    let is_checkpoint = has_identity && name.extension() == Some(EXTENSION.as_ref());
    with_identity.file_stem().filter(|_| is_checkpoint).map(Into::into)
}

fn names_beside(config: &Path) -> Vec<PathBuf> {
    let entries = folder_of(config).read_dir().into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().into()).collect()
}

/// Such as `watchpost.1a2b3c4d.checkpoint`, for `watchpost.yaml`.
fn new_beside(config: &Path, ours: &Origin) -> PathBuf {
    let identity = digest(ours.cluster_uid.as_ref().or(ours.server.as_ref()));
    config.with_file_name(stem_for(config)).with_added_extension(&identity[..ID_LENGTH]).with_added_extension(EXTENSION)
}

/// Finds our cluster's default checkpoint by reading each file's header. The file name won't do, since it depends on
/// whether we were allowed to read the cluster's uid.
fn existing_beside(config: &Path, ours: &Origin) -> Option<PathBuf> {
    let is_named_after_config = |name: &PathBuf| stem_of_checkpoint(name).is_some_and(|stem| stem == stem_for(config));
    let is_of_our_cluster = |path: &PathBuf| {
        let origin = File::open(path).ok().and_then(|file| origin_of(BufReader::new(file)).ok());
        origin.is_some_and(|origin| origin.is_same_cluster(ours))
    };
    let paths = names_beside(config).into_iter().filter(is_named_after_config).map(|name| config.with_file_name(name));
    paths.filter(is_of_our_cluster).max_by_key(|path| path.metadata().and_then(|found| found.modified()).ok())
}
