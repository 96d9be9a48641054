//! Helm's storage: one Secret for each revision. Its payload holds passwords, so all that leaves
//! this module is the labels, the number that a rollback went back to, a count of hooks, and a revision's time
//! and chart version.

use std::io::{BufReader, Read};

use base64::{prelude::BASE64_STANDARD, read::DecoderReader};
use flate2::read::GzDecoder;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use serde::{Deserialize, Serialize};
use watchpost_config::Name;
use watchpost_kubernetes::{Connection, Error, Meta};

use crate::release::Release;

const MAX_UNPACKED_BYTES: u64 = 32 << 20;
/// The first bytes of a gzip stream, `1f 8b 08`, in base64.
const GZIP: &[u8] = b"H4sI";

/// One revision as Helm stored it.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    /// The revision's number, counting from 1.
    pub version: u64,
    /// Helm's status for the revision, such as `deployed` or `pending-upgrade`.
    pub status: String,
    /// When Helm last wrote the revision. For a pending one, when its action began.
    pub time: Timestamp,
    /// The revision that this one rolled back to, if it is a rollback. Known for the latest revision only.
    pub rollback_to: Option<u64>,
    /// How many hooks the revision's pending action runs. Known for the latest revision only.
    #[serde(skip)]
    pub(crate) hooks: usize,
    /// Known for the latest revision only.
    #[serde(skip)]
    pub(crate) origin: Option<Origin>,
}

/// What tells a revision from another of the same number.
#[derive(Clone, Debug)]
pub(crate) struct Origin {
    /// When Helm made the revision. helm-controller copies this time into its history.
    pub deployed: Timestamp,
    pub chart_version: String,
}

impl Revision {
    fn from_labels(secret: &Meta) -> Option<Self> {
        let mut revision = Self {
            version: secret.labels.get("version")?.parse().ok()?,
            status: secret.labels.get("status")?.clone(),
            time: secret.creation_timestamp?,
            rollback_to: None,
            hooks: 0,
            origin: None,
        };
        if !revision.is_pending() {
            revision.time = payload_written_at(secret).unwrap_or(revision.time);
        }
        Some(revision)
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.status.starts_with("pending-")
    }
}

/// When the API server last saw the payload change.
///
/// Helm's own labels `createdAt` and `modifiedAt` can't tell us. An upgrade copies them from the revision before,
/// and the copies outrank the present time, so a revision made just now can look months old.
fn payload_written_at(secret: &Meta) -> Option<Timestamp> {
    let writers = secret.managed_fields.iter().filter(|entry| entry["fieldsV1"]["f:data"]["f:release"].is_object());
    writers.filter_map(|entry| entry["time"].as_str()?.parse().ok()).max()
}

/// The revisions, oldest first, or `None` where they can't be seen. `notes` gets the reason.
pub(crate) async fn revisions(
    connection: &Connection,
    release: &Release,
    notes: &mut Vec<String>,
) -> Result<Option<Vec<Revision>>, Error> {
    let (namespace, name) = release.storage();
    if release.spec.kube_config.is_some() {
        notes.push("Helm's storage is in another cluster, so it is not checked".into());
        return Ok(None);
    }
    // Helm can't store a release under an invalid name, and the name could change the label selector's meaning.
    if name.len() > 63 || name.parse::<Name>().is_err() {
        return Ok(Some(Vec::new()));
    }
    let api = connection.api("v1", "secrets").within(namespace);
    let secrets = match api.list_metadata(&format!("owner=helm,name={name}")).await {
        Err(error) if error.is(403) => {
            notes.push(format!("Helm's storage is not checked: {error}"));
            return Ok(None);
        }
        listed => listed?,
    };
    let mut found: Vec<_> =
        secrets.iter().filter_map(|secret| Some((Revision::from_labels(secret)?, &secret.name))).collect();
    found.sort_by_key(|(revision, _)| revision.version);

    if let Some((latest, secret)) = found.last_mut() {
        let decoded = match api.get::<Secret>(secret).await {
            Err(error) if error.is(403) => Err("access is denied"),
            read => Stored::decode(
                read?
                    .and_then(|secret| secret.data?.remove("release"))
                    .map_or(Vec::new(), |payload| payload.0)
                    .as_slice(),
            ),
        };
        match decoded {
            Ok(stored) => {
                latest.rollback_to = stored.rollback_to();
                latest.origin = stored.origin();
                latest.hooks = stored.hooks_of(latest.status.trim_start_matches("pending-"));
            }
            Err(problem) => notes.push(format!("v{} is reported from its labels alone: {problem}", latest.version)),
        }
    }
    Ok(Some(found.into_iter().map(|(revision, _)| revision).collect()))
}

/// The few fields that we read from a revision's payload.
#[derive(Deserialize)]
struct Stored {
    info: Info,
    hooks: Option<Vec<Hook>>,
    chart: Option<Chart>,
}

#[derive(Deserialize)]
struct Chart {
    metadata: Option<ChartMetadata>,
}

#[derive(Deserialize)]
struct ChartMetadata {
    #[serde(default)]
    version: String,
}

#[derive(Deserialize)]
struct Info {
    #[serde(default)]
    description: String,
    /// A time, or empty.
    #[serde(default)]
    last_deployed: String,
}

#[derive(Deserialize)]
struct Hook {
    /// When the hook runs, such as `pre-upgrade`.
    #[serde(default)]
    events: Vec<String>,
}

impl Stored {
    fn decode(payload: &[u8]) -> Result<Self, &'static str> {
        let decoded = DecoderReader::new(payload, &BASE64_STANDARD);
        let json: Box<dyn Read> =
            if payload.starts_with(GZIP) { Box::new(GzDecoder::new(decoded)) } else { Box::new(decoded) };
        let mut limited = json.take(MAX_UNPACKED_BYTES);
        match serde_json::from_reader(BufReader::new(&mut limited)) {
            Ok(stored) => Ok(stored),
            Err(_) if limited.limit() == 0 => Err("it unpacks past the limit of 32 MiB"),
            Err(_) => Err("its payload does not decode"),
        }
    }

    fn origin(&self) -> Option<Origin> {
        let chart_version = self.chart.as_ref()?.metadata.as_ref()?.version.clone();
        Some(Origin { deployed: self.info.last_deployed.parse().ok()?, chart_version })
    }

    fn rollback_to(&self) -> Option<u64> {
        self.info.description.strip_prefix("Rollback to ")?.parse().ok()
    }

    /// `action` is `install`, `upgrade` or `rollback`. A hook that runs both before and after counts twice.
    fn hooks_of(&self, action: &str) -> usize {
        self.hooks.iter().flatten().flat_map(|hook| &hook.events).filter(|event| event.ends_with(action)).count()
    }
}

/// The release's name in `sh.helm.release.v1.NAME.vN`.
pub(crate) fn release_in(secret_name: &str) -> Option<&str> {
    Some(secret_name.strip_prefix("sh.helm.release.v1.")?.rsplit_once(".v")?.0)
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use flate2::{Compression, read::GzEncoder};
    use serde_json::json;

    use super::*;

    fn packed(json: impl Read) -> String {
        let mut gzip = Vec::new();
        GzEncoder::new(json, Compression::fast()).read_to_end(&mut gzip).unwrap();
        BASE64_STANDARD.encode(gzip)
    }

    fn rollback_to(payload: &[u8]) -> Result<Option<u64>, &'static str> {
        Stored::decode(payload).map(|stored| stored.rollback_to())
    }

    #[test]
    fn a_revision_is_dated_by_the_api_server_and_not_by_the_labels_that_it_inherited() {
        let (created, written, labelled) = ("2026-05-01T10:00:00Z", "2026-05-01T10:04:00Z", "2026-05-01T11:00:00Z");
        let managers = json!([
            {"manager": "helm-controller", "time": written, "fieldsV1": {"f:data": {"f:release": {}}}},
            {"manager": "backup", "time": labelled, "fieldsV1": {"f:metadata": {"f:labels": {}}}},
        ]);
        for (status, managers, expected) in [
            ("pending-upgrade", &managers, created),
            ("deployed", &managers, written),
            ("uninstalled", &managers, written),
            ("deployed", &json!([]), created),
        ] {
            let labels = json!({"version": "2", "status": status, "modifiedAt": "1700000000"});
            let secret = json!({"labels": labels, "creationTimestamp": created, "managedFields": managers});
            let revision = Revision::from_labels(&Meta::deserialize(secret).unwrap()).unwrap();
            assert_eq!(revision.time.to_string(), expected, "{status}");
        }
    }

    #[test]
    fn only_the_hooks_of_the_pending_action_count() {
        let json = br#"{"info": {}, "hooks": [{"events": ["pre-install", "pre-upgrade", "post-upgrade"]}, {"events": ["test"]}]}"#;
        let stored = Stored::decode(packed(&json[..]).as_bytes()).unwrap();
        assert_eq!(["upgrade", "install", "rollback"].map(|action| stored.hooks_of(action)), [2, 1, 0]);
    }

    #[test]
    fn a_payload_may_be_gzipped_or_not_and_is_read_within_a_limit() {
        let json = br#"{"config": {"password": "x"}, "info": {"description": "Rollback to 8"}}"#;
        assert_eq!(rollback_to(packed(&json[..]).as_bytes()), Ok(Some(8)));
        assert_eq!(rollback_to(BASE64_STANDARD.encode(json).as_bytes()), Ok(Some(8)));
        assert_eq!(rollback_to(b"H4sI nonsense"), Err("its payload does not decode"));
        let bomb = packed(std::io::repeat(b' ').take(MAX_UNPACKED_BYTES + 1));
        assert_eq!(rollback_to(bomb.as_bytes()), Err("it unpacks past the limit of 32 MiB"));
    }
}
