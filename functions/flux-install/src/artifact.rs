//! The operator's manifest, from an OCI artifact.

use std::{
    io::{self, Read},
    path::Path,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use flate2::read::GzDecoder;
use futures::TryStreamExt;
use oci_client::{
    Client,
    client::{ClientConfig, ClientProtocol},
    errors::{DigestError, OciDistributionError, OciErrorCode},
    secrets::RegistryAuth,
};
use watchpost_kubernetes::Error;
use watchpost_runtime::Failure;

use crate::reference::Artifact;

const FILE: &str = "flux-operator/install.yaml";
const MAX_LAYER_BYTES: usize = 32 << 20;
const MAX_UNPACKED_BYTES: u64 = 128 << 20;
const MAX_FILE_BYTES: u64 = 8 << 20;

#[derive(Clone)]
pub(crate) struct Pulled {
    pub digest: String,
    pub manifest: String,
}

pub(crate) struct Puller {
    plain_http: bool,
    /// The last manifest pulled. It is cached because an install spans several events, which all need it.
    last: Mutex<Option<Pulled>>,
}

impl Puller {
    pub fn new(plain_http: bool) -> Self {
        Self { plain_http, last: Mutex::default() }
    }

    /// Resolves a tag unless its digest is known, and downloads by digest, which the client checks.
    pub async fn pull(&self, artifact: &Artifact, pinned: Option<&str>) -> Result<Pulled, Failure> {
        let last = || self.last.lock().unwrap_or_else(PoisonError::into_inner);
        let known = artifact.0.digest().or(pinned);
        if let Some(pulled) = last().as_ref().filter(|pulled| known == Some(&pulled.digest)) {
            return Ok(pulled.clone());
        }
        let pulled = self.download(artifact, known).await.map_err(|failure| failure.about(artifact))?;
        Ok(last().insert(pulled).clone())
    }

    async fn download(&self, Artifact(reference): &Artifact, known: Option<&str>) -> Result<Pulled, Failure> {
        let client = Client::try_from(ClientConfig {
            protocol: if self.plain_http { ClientProtocol::Http } else { ClientProtocol::Https },
            connect_timeout: Some(Duration::from_secs(10)),
            read_timeout: Some(Duration::from_secs(15)),
            ..ClientConfig::default()
        })
        .map_err(classify)?;
        let digest = match known {
            Some(digest) => digest.to_owned(),
            None => client.fetch_manifest_digest(reference, &RegistryAuth::Anonymous).await.map_err(classify)?,
        };
        // The reference is parsed again to validate the digest, which comes from outside and goes into a URL.
        let Artifact(exact) =
            format!("{}/{}@{digest}", reference.registry(), reference.repository()).parse().map_err(Failure::reject)?;
        let (manifest, _) = client.pull_image_manifest(&exact, &RegistryAuth::Anonymous).await.map_err(classify)?;
        let layer = manifest.layers.first().ok_or_else(|| Failure::reject("it has no layer"))?;

        // Fetch the layer by digest only, because its own `urls` could point outside the allowed repository.
        let mut chunks = client.pull_blob_stream(&exact, layer.digest.as_str()).await.map_err(classify)?;
        let mut archive = Vec::new();
        while let Some(chunk) = chunks.try_next().await.map_err(|error| classify(error.into()))? {
            archive.extend(chunk);
            if archive.len() > MAX_LAYER_BYTES {
                return Err(Failure::reject("its layer is past the limit of 32 MiB"));
            }
        }
        Ok(Pulled { digest, manifest: unpack(&archive).map_err(Failure::reject)? })
    }
}

fn classify(error: OciDistributionError) -> Failure {
    use OciDistributionError as Oci;
    let is_permanent = match &error {
        Oci::IoError(cause) => cause.get_ref().is_some_and(<dyn std::error::Error + Send + Sync>::is::<DigestError>),
        Oci::RegistryError { envelope, .. } => envelope
            .errors
            .iter()
            .any(|error| matches!(error.code, OciErrorCode::ManifestUnknown | OciErrorCode::NameUnknown)),
        Oci::DigestError(_)
        | Oci::ImageManifestNotFoundError(_)
        | Oci::ManifestParsingError(_)
        | Oci::UnsupportedMediaTypeError(_) => true,
        _ => false,
    };
    if is_permanent { Failure::reject(error) } else { Failure::retry(Error::unreachable(error)) }
}

fn unpack(archive: &[u8]) -> Result<String, String> {
    let mut tar = tar::Archive::new(GzDecoder::new(archive).take(MAX_UNPACKED_BYTES));
    let found = find_file(&mut tar);
    if tar.into_inner().limit() == 0 {
        return Err("its layer unpacks past the limit of 128 MiB".into());
    }
    found.map_err(|error| format!("can't unpack its layer: {error}"))?.ok_or_else(|| format!("it has no file {FILE}"))
}

fn find_file(tar: &mut tar::Archive<impl Read>) -> io::Result<Option<String>> {
    for entry in tar.entries()? {
        let entry = entry?;
        let path = entry.path()?;
        if path.strip_prefix(".").unwrap_or(&path) != Path::new(FILE) {
            continue;
        }
        if entry.size() > MAX_FILE_BYTES {
            return Err(io::Error::other(format!("{FILE} is past the limit of 8 MiB")));
        }
        return io::read_to_string(entry).map(Some);
    }
    Ok(None)
}
