//! Runs moto to emulate EC2, STS and Secrets Manager, behind a proxy that enforces the EC2 rules that moto lacks.

mod buckets;
mod storage;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use axum::response::Response;

use crate::{Backend, Call, Lab, Process, Proxy, Reply, free_port, http_client, proxy::Upstream, tool};
use buckets::Buckets;

/// The instances' region. It differs from the SDK's default, so an instance is found only if the code takes the region
/// from its providerID.
pub const REGION: &str = "eu-west-1";
pub const ACCOUNT: &str = "123456789012";
/// The page size of `DescribeTags`. EC2 may return fewer results than requested, and this size makes an instance with
/// many tags take several pages.
const TAGS_A_PAGE: usize = 20;

pub struct Ec2 {
    pub proxy: Proxy,
    /// The temporary credentials that STS has issued.
    pub sessions: Sessions,
    moto: Upstream,
    rules: Arc<Mutex<Rules>>,
    _server: Process,
}

/// The EC2 rules that the proxy enforces. The rate limits always apply, and the others only when a test turns them on.
#[derive(Default)]
struct Rules {
    with_metadata_tags: BTreeSet<String>,
    required_tag: Option<String>,
    /// Terminated instances. `DescribeTags` still shows their tags, and IAM no longer sees them.
    terminated: BTreeSet<String>,
    /// The instances and volumes that EKS Auto Mode manages.
    managed: BTreeSet<String>,
    buckets: Buckets,
}

/// By access key: the secret key, and the role that was assumed.
pub type Sessions = Arc<Mutex<BTreeMap<String, (String, String)>>>;

/// An EC2 instance in some account.
#[derive(Clone, Debug)]
pub struct Instance {
    pub id: String,
    account: String,
    region: &'static str,
}

impl Instance {
    pub fn provider_id(&self) -> String {
        format!("aws:///{}b/{}", self.region, self.id)
    }
}

impl Ec2 {
    pub async fn start(lab: &Lab) -> Self {
        let port = free_port().to_string();
        let mut command = lab.command(tool("moto_server"));
        command.args(["--host", "127.0.0.1", "--port", &port]).env("MOTO_EC2_LOAD_DEFAULT_AMIS", "false");
        let mut server = Process::start(lab, &mut command);
        let moto = Upstream { client: http_client().build().unwrap(), url: format!("http://127.0.0.1:{port}") };
        server.serves(&format!("{}/moto-api/", moto.url)).await;

        let rules = Arc::<Mutex<Rules>>::default();
        let sessions = Sessions::default();
        let proxy = Proxy::start(Strict { moto: moto.clone(), rules: rules.clone(), sessions: sessions.clone() }).await;
        lab.set_env("AWS_ENDPOINT_URL", &proxy.url);
        Self { proxy, sessions, moto, rules, _server: server }
    }

    /// Stores a secret in the SDK's own account and region.
    pub async fn put_secret(&self, name: &str, text: &str) {
        let request =
            self.request(ACCOUNT, "secretsmanager", "us-east-1").header("x-amz-target", "secretsmanager.CreateSecret");
        let body = serde_json::json!({"Name": name, "SecretString": text}).to_string();
        request
            .header("content-type", "application/x-amz-json-1.1")
            .body(body)
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap();
    }

    /// A request to moto itself, which routes by the service and region in the signature's scope.
    fn request(&self, account: &str, service: &str, region: &str) -> reqwest::RequestBuilder {
        let scope = format!(
            "AWS4-HMAC-SHA256 Credential=test/20260101/{region}/{service}/aws4_request, SignedHeaders=host, Signature=0"
        );
        self.moto.client.post(&self.moto.url).header("authorization", scope).header("x-moto-account-id", account)
    }

    async fn call(&self, account: &str, region: &str, form: &[(&str, &str)]) -> String {
        let reply = self.request(account, "ec2", region).form(form).send().await.unwrap();
        assert!(reply.status().is_success(), "{}", reply.text().await.unwrap());
        reply.text().await.unwrap()
    }

    /// Launches `N` instances. Each has the tag `Name=vm`, which watchpost doesn't manage, and a second network
    /// interface that is not deleted with the instance.
    pub async fn launch<const N: usize>(&self) -> [Instance; N] {
        self.launch_in(ACCOUNT, REGION).await
    }

    pub async fn launch_in<const N: usize>(&self, account: &str, region: &'static str) -> [Instance; N] {
        let count = N.to_string();
        let form = [
            ("Action", "RunInstances"),
            ("ImageId", "ami-12345678"),
            ("MinCount", &count),
            ("MaxCount", &count),
            // EC2 deletes the first interface with its instance by default. moto doesn't, so we ask for it.
            ("NetworkInterface.1.DeviceIndex", "0"),
            ("NetworkInterface.1.DeleteOnTermination", "true"),
            ("NetworkInterface.2.DeviceIndex", "1"),
            ("NetworkInterface.2.DeleteOnTermination", "false"),
            ("TagSpecification.1.ResourceType", "instance"),
            ("TagSpecification.1.Tag.1.Key", "Name"),
            ("TagSpecification.1.Tag.1.Value", "vm"),
        ];
        let reply = self.call(account, region, &form).await;
        let instances: Vec<_> = elements(&reply, "instanceId")
            .map(|id| Instance { id: id.into(), account: account.into(), region })
            .collect();
        instances.try_into().unwrap()
    }

    /// Turns on tags in instance metadata. The instance then refuses tag keys that contain `/` or a space.
    pub fn expose_tags_in_metadata(&self, instance: &Instance) {
        self.rules.lock().unwrap().with_metadata_tags.insert(instance.id.clone());
    }

    /// Denies later writes unless the resource has this tag, as our IAM policy does. A resource that no longer exists
    /// has no tags, so writes to it are denied too.
    pub fn require_tag(&self, key: &str) {
        self.rules.lock().unwrap().required_tag = Some(key.into());
    }

    pub async fn terminate(&self, Instance { id, account, region }: &Instance) {
        self.call(account, region, &[("Action", "TerminateInstances"), ("InstanceId.1", id)]).await;
        self.rules.lock().unwrap().terminated.insert(id.clone());
    }

    /// Hides an instance or a volume from the calls that describe it, unless they set `IncludeManagedResources`.
    pub fn manage_by_auto_mode(&self, resource: &Instance) {
        self.rules.lock().unwrap().managed.insert(resource.id.clone());
    }

    /// Uses up the rate limit of `CreateTags`, as another caller in the account might.
    pub fn use_up_the_writes(&self) {
        self.rules.lock().unwrap().buckets.empty("CreateTags");
    }

    /// How many calls have been refused by the rate limits.
    pub fn throttled(&self) -> usize {
        self.rules.lock().unwrap().buckets.refused
    }

    pub async fn remove_tag(&self, Instance { id, account, region }: &Instance, key: &str) {
        self.call(account, region, &[("Action", "DeleteTags"), ("ResourceId.1", id), ("Tag.1.Key", key)]).await;
    }

    pub async fn set_tag(&self, Instance { id, account, region }: &Instance, key: &str, value: &str) {
        self.call(
            account,
            region,
            &[("Action", "CreateTags"), ("ResourceId.1", id), ("Tag.1.Key", key), ("Tag.1.Value", value)],
        )
        .await;
    }

    /// The resource's tags, sorted, as in `Name=vm team=a`.
    pub async fn tags(&self, Instance { id, account, region }: &Instance) -> String {
        let reply = self
            .call(
                account,
                region,
                &[("Action", "DescribeTags"), ("Filter.1.Name", "resource-id"), ("Filter.1.Value.1", id)],
            )
            .await;
        let field = |item, name| elements(item, name).next().unwrap_or_default();
        let tags: BTreeMap<_, _> =
            elements(&reply, "item").map(|item| (field(item, "key"), field(item, "value"))).collect();
        tags.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" ")
    }

    /// The calls that watchpost made for one action, leaving out requests for further pages.
    pub fn calls(&self, action: &str) -> Vec<Call> {
        self.proxy.calls(|call| call.param("Action") == action && call.param("NextToken").is_empty())
    }

    pub fn writes(&self) -> Vec<Call> {
        self.proxy.calls(is_write)
    }
}

pub fn is_write(call: &Call) -> bool {
    is_write_or_dry_run(call) && call.param("DryRun") != "true"
}

pub fn is_write_or_dry_run(call: &Call) -> bool {
    matches!(call.param("Action").as_str(), "CreateTags" | "DeleteTags")
}

pub fn error(status: u16, code: &str, message: &str) -> Reply {
    Reply::new(
        status,
        format!("<Response><Errors><Error><Code>{code}</Code><Message>{message}</Message></Error></Errors></Response>"),
    )
}

/// The values of numbered parameters such as `Tag.N.Key`.
pub fn numbered(call: &Call, prefix: &str, suffix: &str) -> Vec<String> {
    call.params()
        .into_iter()
        .filter(|(name, _)| name.starts_with(prefix) && name.ends_with(suffix))
        .map(|(_, value)| value)
        .collect()
}

/// The text of each XML element called `name`. This is no real parser: it relies on such elements never being nested.
pub(crate) fn elements<'a>(xml: &'a str, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let (open, close) = (format!("<{name}>"), format!("</{name}>"));
    xml.split(&open).skip(1).map(|rest| rest.split(&close).next().unwrap()).collect::<Vec<_>>().into_iter()
}

struct Strict {
    sessions: Sessions,
    moto: Upstream,
    rules: Arc<Mutex<Rules>>,
}

impl Strict {
    async fn refusal(&self, call: &Call) -> Option<Reply> {
        let (ids, keys) = (numbered(call, "ResourceId.", ""), numbered(call, "Tag.", ".Key"));
        // With no keys, EC2's `DeleteTags` would delete every tag. The IAM policy in the manual forbids that call.
        if keys.is_empty() {
            return Some(error(403, "UnauthorizedOperation", "The request names no tag"));
        }
        if !self.all_have_the_required_tag(call, &ids).await {
            return Some(error(403, "UnauthorizedOperation", "You are not authorized to perform this operation"));
        }
        let in_metadata = call.param("Action") == "CreateTags"
            && ids.iter().any(|id| self.rules.lock().unwrap().with_metadata_tags.contains(id));
        let is_bad = |key: &&String| {
            key.chars().count() > 127
                || key.to_lowercase().starts_with("aws:")
                || (in_metadata && key.contains(['/', ' ']))
        };
        if keys.iter().any(|key| is_bad(&key))
            || numbered(call, "Tag.", ".Value").iter().any(|value| value.chars().count() > 256)
        {
            return Some(error(400, "InvalidParameterValue", "A tag is not valid"));
        }
        for id in ids {
            let (question, code) = match id.split('-').next().unwrap() {
                "vol" => ("DescribeVolumes&VolumeId.1", "InvalidVolume.NotFound"),
                "eni" => ("DescribeNetworkInterfaces&NetworkInterfaceId.1", "InvalidNetworkInterfaceID.NotFound"),
                _ => ("DescribeInstanceAttribute&Attribute=instanceType&InstanceId", "InvalidInstanceID.NotFound"),
            };
            let describe = Call { body: format!("Action={question}={id}").into(), ..call.clone() };
            if Reply::of(self.moto.answer(describe).await).await.text().contains(code) {
                return Some(error(400, code, &format!("The ID '{id}' does not exist")));
            }
        }
        None
    }

    async fn all_have_the_required_tag(&self, call: &Call, ids: &[String]) -> bool {
        let Some(required) = self.rules.lock().unwrap().required_tag.clone() else { return true };
        for id in ids {
            let body = format!("Action=DescribeTags&Filter.1.Name=resource-id&Filter.1.Value.1={id}").into();
            let tags = Reply::of(self.moto.answer(Call { body, ..call.clone() }).await).await;
            let is_terminated = self.rules.lock().unwrap().terminated.contains(id);
            if is_terminated || !elements(tags.text(), "key").any(|key| key == required) {
                return false;
            }
        }
        true
    }

    fn hidden_by_auto_mode(&self, call: &Call) -> Option<Reply> {
        let (parameter, code) = match call.param("Action").as_str() {
            "DescribeInstanceStatus" => ("InstanceId.1", "InvalidInstanceID.NotFound"),
            "DescribeVolumes" => ("VolumeId.1", "InvalidVolume.NotFound"),
            _ => return None,
        };
        let is_managed = self.rules.lock().unwrap().managed.contains(&call.param(parameter));
        (is_managed && call.param("IncludeManagedResources") != "true").then(|| error(400, code, "It does not exist"))
    }

    async fn page(&self, call: Call) -> Reply {
        let start: usize = call.param("NextToken").parse().unwrap_or(0);
        let whole = Reply::of(self.moto.answer(call).await).await;
        let mut items: Vec<_> = elements(whole.text(), "item").skip(start).collect();
        let next = if items.len() > TAGS_A_PAGE {
            format!("<nextToken>{}</nextToken>", start + TAGS_A_PAGE)
        } else {
            String::new()
        };
        items.truncate(TAGS_A_PAGE);
        let items: String = items.into_iter().flat_map(|item| ["<item>", item, "</item>"]).collect();
        Reply::new(
            whole.status.into(),
            format!("<DescribeTagsResponse><tagSet>{items}</tagSet>{next}</DescribeTagsResponse>"),
        )
    }
}

#[async_trait]
impl Backend for Strict {
    async fn answer(&self, call: Call) -> Response {
        if call.param("Action") == "AssumeRole" {
            let reply = Reply::of(self.moto.answer(call.clone()).await).await;
            let [key, secret] = ["AccessKeyId", "SecretAccessKey"].map(|name| elements(reply.text(), name).collect());
            self.sessions.lock().unwrap().insert(key, (secret, call.param("RoleArn")));
            return reply.into();
        }
        if call.header("authorization").contains("/ec2/")
            && !self.rules.lock().unwrap().buckets.admit(&call.param("Action"))
        {
            return error(503, "RequestLimitExceeded", "Request limit exceeded.").into();
        }
        if call.param("Action") == "DescribeTags" {
            return self.page(call).await.into();
        }
        if let Some(refusal) = self.hidden_by_auto_mode(&call) {
            return refusal.into();
        }
        if is_write_or_dry_run(&call)
            && let Some(refusal) = self.refusal(&call).await
        {
            return refusal.into();
        }
        self.moto.answer(call).await
    }
}
