//! Finds and merges kubeconfigs as kubectl does, and picks one context from them.
//!
//! kube's own loader is stricter than kubectl's: it stops at an absent file, at an empty string, and at
//! a half-finished entry that nobody uses. So entries stay untyped until they are chosen.

mod document;
mod export;

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, bail};
use kube::config::{AuthInfo, Cluster};
use serde::de::DeserializeOwned;
use serde_json::Value;
use watchpost_config::did_you_mean;

use document::Document;
pub(crate) use export::export;

/// Where one cluster is, and who signs in to it.
#[derive(Clone, Default)]
pub(crate) struct Access {
    pub cluster: Cluster,
    pub user: AuthInfo,
    pub namespace: Option<String>,
    /// Whether `HTTPS_PROXY` and its like are ignored.
    pub ignores_proxy_variables: bool,
    /// `None` unless the kubeconfig was read from files.
    pub origin: Option<Origin>,
}

/// How to read an [`Access`] again.
#[derive(Clone)]
pub(crate) struct Origin {
    files: Vec<PathBuf>,
    context: String,
    /// The file that holds the user.
    pub user_file: Option<PathBuf>,
}

impl Access {
    /// The cluster that this Pod runs in, with its service account.
    pub fn in_cluster() -> anyhow::Result<Self> {
        let config = kube::Config::incluster()?;
        let cluster = Cluster {
            server: Some(config.cluster_url.to_string()),
            certificate_authority: config.root_cert_file.map(|path| path.display().to_string()),
            ..Cluster::default()
        };
        Ok(Self {
            cluster,
            user: config.auth_info,
            namespace: Some(config.default_namespace),
            // A Pod's proxy is its way out of the cluster.
            ignores_proxy_variables: true,
            origin: None,
        })
    }

    /// What the same context says now, since a login command may have written new credentials.
    /// `None` if the context is gone or names another server: a running process never changes clusters.
    pub fn read_again(&self) -> Option<Self> {
        let origin = self.origin.as_ref()?;
        let kubeconfig = Kubeconfig::from_files(origin.files.clone()).ok()?;
        let access = kubeconfig.access(&origin.context).ok()?;
        (access.cluster.server == self.cluster.server).then_some(access)
    }
}

/// Any number of kubeconfigs. The first to define a name, or a current context, wins.
pub(crate) struct Kubeconfig {
    files: Vec<PathBuf>,
    documents: Vec<Document>,
}

impl Kubeconfig {
    /// The files in `$KUBECONFIG`, else `~/.kube/config`.
    pub fn from_environment() -> anyhow::Result<Self> {
        let files = match env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty()) {
            Some(paths) => env::split_paths(&paths).collect(),
            None => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
        };
        Self::from_files(files)
    }

    /// Reads one file, which must exist.
    pub fn from_file(path: &Path) -> anyhow::Result<Self> {
        let bytes = fs::read(path).with_context(|| format!("can't read {}", path.display()))?;
        Ok(Self { files: vec![path.into()], documents: Document::parse(&bytes, Some(path))? })
    }

    pub fn from_text(text: &str) -> anyhow::Result<Self> {
        Ok(Self { files: Vec::new(), documents: Document::parse(text.as_bytes(), None)? })
    }

    fn from_files(files: Vec<PathBuf>) -> anyhow::Result<Self> {
        let mut documents = Vec::new();
        for path in &files {
            match fs::read(path) {
                Ok(bytes) => documents.extend(Document::parse(&bytes, Some(path))?),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => bail!("can't read {}: {error}", path.display()),
            }
        }
        Ok(Self { files, documents })
    }

    pub fn current_context(&self) -> Option<&str> {
        self.documents.iter().find_map(Document::current_context)
    }

    pub fn current_access(&self) -> anyhow::Result<Access> {
        self.access(self.current_context().context("it has no `current-context`")?)
    }

    fn context(&self, name: &str) -> anyhow::Result<&Value> {
        let Some((_, context)) = self.find("context", name) else {
            let known = self.documents.iter().flat_map(|document| document.names("context"));
            let fix = did_you_mean(name, known);
            let fix = fix.unwrap_or_else(|| "`kubectl config get-contexts` lists those for --context".into());
            bail!("it has no context {name:?}; {fix}");
        };
        Ok(context)
    }

    pub fn access(&self, context_name: &str) -> anyhow::Result<Access> {
        let context = self.context(context_name)?;
        let cluster_name = context["cluster"].as_str().unwrap_or_default();
        let Some((cluster_document, cluster)) = self.find("cluster", cluster_name) else {
            bail!("the context {context_name:?} names the cluster {cluster_name:?}, which is not defined");
        };
        let mut cluster: Cluster = typed(cluster).with_context(|| format!("the cluster {cluster_name:?}"))?;
        cluster_document.resolve(&mut cluster.certificate_authority);

        // With no such user, kubectl connects without credentials.
        let user_name = context["user"].as_str().unwrap_or_default();
        let mut user = AuthInfo::default();
        let mut user_file = None;
        if let Some((document, entry)) = self.find("user", user_name) {
            user = typed(entry).with_context(|| format!("the user {user_name:?}"))?;
            document.resolve_files_of(&mut user);
            user_file.clone_from(&document.path);
        }

        let origin = Origin { files: self.files.clone(), context: context_name.into(), user_file };
        Ok(Access {
            cluster,
            user,
            namespace: context["namespace"].as_str().map(Into::into),
            ignores_proxy_variables: false,
            origin: (!self.files.is_empty()).then_some(origin),
        })
    }

    fn find(&self, kind: &str, name: &str) -> Option<(&Document, &Value)> {
        self.documents.iter().find_map(|document| Some((document, document.entry(kind, name)?)))
    }
}

/// What a kubeconfig calls a context, and that context's cluster.
pub struct Names {
    pub context: String,
    pub cluster: String,
}

/// The names in the user's kubeconfig for `context`, or else for the current context. `None` if there is neither.
pub fn names_in_kubeconfig(context: Option<&str>) -> anyhow::Result<Option<Names>> {
    let kubeconfig = Kubeconfig::from_environment().context("kubeconfig")?;
    let Some(name) = context.or(kubeconfig.current_context()) else { return Ok(None) };
    let cluster = kubeconfig.context(name).context("kubeconfig")?["cluster"].as_str().unwrap_or_default();
    Ok(Some(Names { context: name.into(), cluster: cluster.into() }))
}

fn typed<T: DeserializeOwned + Default>(entry: &Value) -> anyhow::Result<T> {
    if entry.is_null() {
        return Ok(T::default());
    }
    serde_path_to_error::deserialize(entry).map_err(|error| {
        // serde's own message would quote the value, which may be a credential.
        anyhow::anyhow!("`{}` is incomplete, or has a value of the wrong type", error.path())
    })
}
