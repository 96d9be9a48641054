//! Stand-ins for Google's token service, Compute Engine, GKE, Secret Manager and IAM. Paths and shapes
//! follow the APIs' discovery documents.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
};

use aws_lc_rs::{
    rand::SystemRandom,
    rsa::{KeyPair, KeySize},
    signature::{KeyPair as _, RSA_PKCS1_SHA256},
};
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use serde_json::{Value, json};

use crate::{Call, Lab, Proxy, Reply, free_port, kube::Kube};

pub const ACCOUNT: &str = "watchpost@lab.iam.gserviceaccount.com";
pub const ZONE: &str = "zones/europe-west1-b";
pub const REGION: &str = "regions/europe-west1";
const GKE_CLUSTER: &str = "/v1/projects/lab/locations/europe-west1/clusters/prod";
const WITH_EMAIL: &str = "token-with-email-hunter2";
const WITHOUT_EMAIL: &str = "token-without-email-hunter2";

type Labels = BTreeMap<String, String>;

#[derive(Default)]
struct Cloud {
    /// VMs and disks by name. In the lab, a VM and a disk can't share a name.
    resources: BTreeMap<String, Resource>,
    operations: Vec<Operation>,
    fail_next_operation: bool,
    /// The IAM permissions that the caller has in the project.
    permissions: Vec<String>,
    /// Answers to GETs, by path.
    documents: BTreeMap<String, Value>,
}

/// A VM or a disk.
#[derive(Default)]
struct Resource {
    /// Such as `zones/europe-west1-b`.
    place: &'static str,
    /// `instances` or `disks`.
    collection: &'static str,
    labels: Labels,
    /// The number of writes to the labels, from which their fingerprint is made.
    writes: u32,
    /// How many more writes find the resource busy, as it is while it is created, resized or snapshotted.
    busy_for: u32,
    description: String,
    disks: Vec<Value>,
}

/// A pending `setLabels` operation. It takes effect only at the second `wait` call, so the caller has to poll.
struct Operation {
    resource: String,
    labels: Labels,
    waits: u32,
}

pub struct Google {
    pub proxy: Proxy,
    cloud: Arc<Mutex<Cloud>>,
}

impl Google {
    pub async fn start(lab: &Lab) -> Self {
        let cloud = Arc::<Mutex<Cloud>>::default();
        let state = cloud.clone();
        let proxy = Proxy::start(move |call: &Call| state.lock().unwrap().answer(call)).await;
        lab.use_google_at(&proxy.url);
        Self { proxy, cloud }
    }

    fn cloud(&self) -> MutexGuard<'_, Cloud> {
        self.cloud.lock().unwrap()
    }

    /// Makes a VM with no labels, and gives its providerID.
    pub fn launch(&self, name: &str) -> String {
        let vm = Resource { place: ZONE, collection: "instances", ..Resource::default() };
        self.cloud().resources.insert(name.into(), vm);
        format!("gce://lab/europe-west1-b/{name}")
    }

    /// Makes a disk in [`ZONE`] or [`REGION`], and gives its handle.
    pub fn create_disk(&self, place: &'static str, name: &str, description: &str) -> String {
        let disk = Resource { place, collection: "disks", description: description.into(), ..Resource::default() };
        self.cloud().resources.insert(name.into(), disk);
        format!("projects/lab/{place}/disks/{name}")
    }

    /// Attaches a disk to a VM. With no `handle`, the disk is a local SSD.
    pub fn attach(&self, vm: &str, handle: Option<&str>, is_deleted_with_it: bool) {
        let mut disk = json!({"type": "SCRATCH", "autoDelete": is_deleted_with_it});
        if let Some(handle) = handle {
            disk["type"] = "PERSISTENT".into();
            disk["source"] = format!("https://www.googleapis.com/compute/v1/{handle}").into();
        }
        self.cloud().resources.get_mut(vm).unwrap().disks.push(disk);
    }

    pub fn set_label(&self, name: &str, key: &str, value: &str) {
        let mut cloud = self.cloud();
        let resource = cloud.resources.get_mut(name).unwrap();
        resource.labels.insert(key.into(), value.into());
        resource.writes += 1;
    }

    /// The resource's labels, sorted, as in `a=1 b=2`.
    pub fn labels(&self, name: &str) -> String {
        let cloud = self.cloud();
        cloud.resources[name].labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" ")
    }

    pub fn keep_busy(&self, name: &str, writes: u32) {
        self.cloud.lock().unwrap().resources.get_mut(name).unwrap().busy_for = writes;
    }

    pub fn fail_next_operation(&self) {
        self.cloud().fail_next_operation = true;
    }

    /// Makes `testIamPermissions` report this permission. No other call checks permissions.
    pub fn grant(&self, permission: &str) {
        self.cloud().permissions.push(permission.into());
    }

    pub fn put_secret(&self, name: &str, text: &str) {
        let path = format!("/v1/projects/lab/secrets/{name}/versions/latest:access");
        self.cloud().documents.insert(path, json!({"payload": {"data": BASE64_STANDARD.encode(text)}}));
    }

    /// Starts a real API server as the GKE cluster `prod`, and returns it with its token webhook. As on GKE, the server
    /// knows a caller's name only if the token has the email scope.
    pub async fn start_gke(&self, lab: &Lab) -> (Kube, Proxy) {
        let user_of = |token: &str| {
            [(WITH_EMAIL, ACCOUNT), (WITHOUT_EMAIL, "104729")]
                .iter()
                .find(|(known, _)| *known == token)
                .map(|(_, user)| (*user).into())
        };
        let (kube, webhook) = Kube::start_with_webhook(lab, user_of).await;
        let host = kube.url.trim_start_matches("https://");
        let cluster = json!({
            "endpoint": host,
            "masterAuth": {"clusterCaCertificate": BASE64_STANDARD.encode(&kube.certificate)},
            "controlPlaneEndpointsConfig": {
                "dnsEndpointConfig": {"endpoint": host, "allowExternalTraffic": true},
                "ipEndpointsConfig": {"privateEndpoint": host},
            },
        });
        self.cloud().documents.insert(GKE_CLUSTER.into(), cluster);
        (kube, webhook)
    }

    /// Makes the public endpoint unreachable, as it is for a caller outside the cluster's authorized networks.
    pub fn close_public_gke_endpoint(&self) {
        self.cloud().documents.get_mut(GKE_CLUSTER).unwrap()["endpoint"] = format!("127.0.0.1:{}", free_port()).into();
    }
}

impl Lab {
    /// Gives the lab's programs dummy Google credentials, and points each Google API that they use at `url`.
    pub(crate) fn use_google_at(&self, url: &str) {
        let login = json!({"type": "authorized_user", "client_id": "test", "client_secret": "test", "refresh_token": "test", "token_uri": format!("{url}/token")});
        self.set_env("GOOGLE_APPLICATION_CREDENTIALS", &self.write("google.json", login.to_string()));
        for (service, path) in
            [("COMPUTE", "compute/v1/"), ("CONTAINER", ""), ("CLOUDRESOURCEMANAGER", ""), ("SECRETMANAGER", "")]
        {
            self.set_env(&format!("CLOUDSDK_API_ENDPOINT_OVERRIDES_{service}"), &format!("{url}/{path}"));
        }
    }
}

pub fn error(status: u16, reason: &str, message: &str) -> Reply {
    Reply::json(
        status,
        &json!({"error": {"code": status, "message": message, "errors": [{"reason": reason, "message": message}]}}),
    )
}

pub fn sets_labels(call: &Call) -> bool {
    call.path().ends_with("/setLabels")
}

impl Cloud {
    fn answer(&mut self, call: &Call) -> Reply {
        if call.path() == "/token" {
            let token = if call.mentions("auth/userinfo.email") { WITH_EMAIL } else { WITHOUT_EMAIL };
            return Reply::json(200, &json!({"access_token": token, "token_type": "Bearer", "expires_in": 3600}));
        }
        if ![WITH_EMAIL, WITHOUT_EMAIL].contains(&call.header("authorization").trim_start_matches("Bearer ")) {
            return error(401, "authError", "Invalid Credentials");
        }
        if call.path() == "/v1/projects/lab:testIamPermissions" {
            let asked = call.json()["permissions"].take();
            let held: Vec<_> =
                self.permissions.iter().filter(|name| asked.as_array().unwrap().contains(&json!(name))).collect();
            return Reply::json(200, &if held.is_empty() { json!({}) } else { json!({"permissions": held}) });
        }
        let in_project = call.path().strip_prefix("/compute/v1/projects/lab/").unwrap_or_default();
        let found = match (call.method.as_str(), &in_project.split('/').collect::<Vec<_>>()[..]) {
            ("GET", [scope, place, collection, name]) => {
                self.find(&format!("{scope}/{place}"), collection, name).map(|resource| resource.describe(name))
            }
            ("POST", [scope, place, "operations", name, "wait"]) => self.wait(&format!("{scope}/{place}"), name),
            ("POST", [scope, place, collection, name, "setLabels"]) => {
                let writes = self.find(&format!("{scope}/{place}"), collection, name).map(|resource| resource.writes);
                writes.map(|writes| self.set_labels(name, writes, &call.json()))
            }
            ("GET", _) => self.documents.get(call.path()).map(|document| Reply::json(200, document)),
            _ => None,
        };
        found.unwrap_or_else(|| error(404, "notFound", "The resource was not found"))
    }

    fn find(&self, place: &str, collection: &str, name: &str) -> Option<&Resource> {
        self.resources.get(name).filter(|resource| resource.place == place && resource.collection == collection)
    }

    fn set_labels(&mut self, name: &str, writes: u32, request: &Value) -> Reply {
        if let Some(resource) = self.resources.get_mut(name).filter(|resource| resource.busy_for > 0) {
            resource.busy_for -= 1;
            return error(400, "resourceNotReady", &format!("The resource '{name}' is not ready"));
        }
        let labels: Labels = serde_json::from_value(request["labels"].clone()).unwrap_or_default();
        let is_valid = |text: &str| {
            text.chars().count() <= 63 && text.chars().all(|c| c.is_lowercase() || c.is_numeric() || "_-".contains(c))
        };
        if labels.len() > 64
            || !labels
                .iter()
                .all(|(key, value)| key.starts_with(char::is_lowercase) && is_valid(key) && is_valid(value))
        {
            return error(400, "invalid", "Invalid value for field 'labels'");
        }
        if request["labelFingerprint"] != fingerprint(writes) {
            return error(412, "conditionNotMet", "Labels fingerprint either invalid or resource labels have changed");
        }
        self.operations.push(Operation { resource: name.into(), labels, waits: 0 });
        Reply::json(200, &json!({"name": format!("operation-{}", self.operations.len() - 1), "status": "PENDING"}))
    }

    fn wait(&mut self, place: &str, name: &str) -> Option<Reply> {
        let operation = self.operations.get_mut(name.strip_prefix("operation-")?.parse::<usize>().ok()?)?;
        let resource = self.resources.get_mut(&operation.resource).filter(|resource| resource.place == place)?;
        operation.waits += 1;
        let mut reply = json!({"name": name, "status": if operation.waits < 2 { "RUNNING" } else { "DONE" }});
        if operation.waits == 2 && std::mem::take(&mut self.fail_next_operation) {
            reply["httpErrorStatusCode"] = 503.into();
            reply["error"] = json!({"errors": [{"code": "INTERNAL_ERROR", "message": "Please try again"}]});
        } else if operation.waits == 2 {
            resource.labels = operation.labels.clone();
            resource.writes += 1;
        }
        Some(Reply::json(200, &reply))
    }
}

impl Resource {
    /// The reply to a GET. Empty fields are left out, as they are by Google.
    fn describe(&self, name: &str) -> Reply {
        let mut fields = json!({"labels": self.labels, "description": self.description, "disks": self.disks});
        fields.as_object_mut().unwrap().retain(|_, value| ![json!({}), json!(""), json!([])].contains(value));
        fields["name"] = name.into();
        fields["labelFingerprint"] = fingerprint(self.writes).into();
        Reply::json(200, &fields)
    }
}

fn fingerprint(writes: u32) -> String {
    BASE64_STANDARD.encode(writes.to_be_bytes())
}

/// Signs OIDC tokens as Google does for Pub/Sub push, which the emulator doesn't.
pub struct Signer {
    key: KeyPair,
    /// Serves the public key.
    pub keys: Proxy,
}

impl Signer {
    pub async fn start() -> Self {
        let key = KeyPair::generate(KeySize::Rsa2048).unwrap();
        // In PKCS #1, a 2048-bit modulus follows nine bytes of framing.
        let modulus = BASE64_URL_SAFE_NO_PAD.encode(&key.public_key().as_ref()[9..265]);
        let keys =
            json!({"keys": [{"kty": "RSA", "alg": "RS256", "use": "sig", "kid": "lab", "n": modulus, "e": "AQAB"}]});
        Self { key, keys: Proxy::start(move |_: &Call| Reply::json(200, &keys)).await }
    }

    pub fn sign(&self, claims: &Value) -> String {
        let signed = [&json!({"alg": "RS256", "typ": "JWT", "kid": "lab"}), claims]
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        let mut signature = [0; 256];
        self.key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature).unwrap();
        format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
    }
}
