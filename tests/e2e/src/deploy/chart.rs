mod recipes;
mod upgrades;
mod values;

use std::{collections::BTreeSet, process::Command};

use serde_json::{Value, json};
use watchpost_lab::{
    Lab, Process, becomes,
    chart::Release,
    ec2::Ec2,
    kube::{Kube, Method},
};

use super::{each, texts};
use crate::support::text;

fn objects(yaml: &str) -> Vec<Value> {
    let documents = yaml.split("\n---\n").map(|document| serde_saphyr::from_str::<Value>(document).unwrap());
    documents.filter(Value::is_object).collect()
}

async fn assert_refused(lab: &Lab, helm: &mut Command, reason: &str) {
    let mut helm = Process::start(lab, helm);
    assert!(!helm.exit().await.success() && helm.stderr().contains(reason), "{reason}: {}", helm.stderr());
}

/// Who may do what and where, however the roles group it.
fn grants(objects: &[Value]) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    for binding in objects.iter().filter(|object| text(object, "/kind").ends_with("RoleBinding")) {
        let place = text(binding, "/metadata/namespace");
        let is_bound = |role: &&Value| {
            json!([role["kind"], role["metadata"]["name"], text(role, "/metadata/namespace")])
                == json!([binding["roleRef"]["kind"], binding["roleRef"]["name"], place])
        };
        let who = ["kind", "namespace", "name"].map(|part| binding["subjects"][0][part].to_string()).join(" ");
        assert_eq!(each(&binding["subjects"]).len(), 1);
        for rule in each(&objects.iter().find(is_bound).unwrap()["rules"]) {
            let what = ["apiGroups", "resources", "resourceNames"].map(|part| texts(&rule[part]).join(",")).join(" ");
            all.extend(texts(&rule["verbs"]).into_iter().map(|verb| format!("{who} in {place:?}: {verb} {what}")));
        }
    }
    all
}

/// One rule of each shape.
const RULES: &str = "rules: {
    a: {watch: {apiVersion: v1, kind: Namespace}, from: {apiVersion: v1, kind: Secret, namespace: x, name: keys},
        create: {apiVersion: v1, kind: Secret, metadata: {name: copy, namespace: '{{ object.metadata.name }}'}, data: '{{ source.data }}'}},
    b: {watch: {apiVersion: v1, kind: Service, namespaces: [x, z]}, resource: mice,
        create: {apiVersion: a.example.org/v1, kind: Mouse, metadata: {name: '{{ object.metadata.name }}', namespace: '{{ object.metadata.namespace }}'}}},
    c: {watch: {apiVersion: v1, kind: Node}, create: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: '{{ object.metadata.name }}', namespace: x}}},
    d: {watch: {apiVersion: apps/v1, kind: Deployment, namespaces: [x]}, patch: {metadata: {labels: {a: b}}}},
    e: {watch: {apiVersion: v1, kind: Namespace}, patch: {apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: '{{ object.metadata.name }}', labels: {a: b}}}},
    f: {watch: {apiVersion: batch/v1, kind: Job, labelSelector: old}, delete: true}}";

#[tokio::test]
async fn the_chart_grants_exactly_what_rbac_prints() {
    let lab = Lab::default();
    let routes = "routes: [
        {name: a, sink: out, watch: {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, namespaces: 'x, y'}},
        {name: b, sink: out, watch: {apiVersion: networking.k8s.io/v1, kind: Ingress}},
        {name: c, sink: out, watch: {apiVersion: v1, kind: Endpoints, namespaces: [x]}},
        {name: d, sink: out, watch: {apiVersion: a.example.org/v1, kind: Gateway}},
        {name: e, sink: out, watch: {apiVersion: a.example.org/v1, kind: Mouse, resource: mice}}]";
    let direct = "mode: direct, url: 'https://ci.example.org'";
    let hooks = "hooks: {
        a: {url: {env: URL}, watch: {apiVersion: a.example.org/v1, kind: Gateway}, slack: '{{ object.kind }}'},
        b: {url: {awsSecret: url}, watch: {apiVersion: v1, kind: Pod, namespaces: [x, 'y']}, for: 5m}}";
    let reading = |kind: &str, rest: &str| {
        let watch = format!("watch: {{apiVersion: v1, kind: {kind}, namespaces: [x, z]}}");
        format!("channels: {{c: {{teams: {{env: URL}}}}}}, hooks: {{a: {{{watch}, to: c, {rest}}}}}")
    };
    let script = "a: {command: [a], watch: {apiVersion: v1, kind: Pod}}";
    let with_permissions = "b: {command: [b], watch: {apiVersion: v1, kind: Node}, permissions: [
        {apiGroups: ['', apps], resources: [pods/log, deployments], verbs: [get, list]},
        {apiGroups: [''], resources: [secrets], verbs: ['*'], resourceNames: [c, d], namespaces: [x, z]}]}";
    let functions = [
        ("script", format!("scripts: {{{script}}}")),
        ("script", format!("scripts: {{{script}, {with_permissions}}}")),
        ("node-tagger", "labels: [team]".to_owned()),
        ("volume-tagger", "labels: [team]".into()),
        ("volume-tagger", "namespaceLabels: [team]".into()),
        ("namespace-values", "allReleases: true".into()),
        ("flux-install", "request: setup/flux".into()),
        ("release-report", "notify: {service: flux-system/notification-controller}".into()),
        ("release-report", "grace: 1m".into()),
        ("release-report", "namespaces: [a, b]".into()),
        ("restart", "allNamespaces: true".into()),
        ("restart", "namespaces: [a, b]".into()),
        ("apply", RULES.into()),
        ("webhook", hooks.into()),
        (
            "webhook",
            reading("Event", r#"text: 'the logs of {{ object.involvedObject.name + " logs" }} namespaceObject'"#),
        ),
        ("webhook", reading("Pod", r#"text: "{{logs}} {{ 1 < 2 ?\nworkloadObject.kind : '' }}""#)),
        ("webhook", reading("Pod", "text: a, if: has(namespaceObject.metadata.labels.team)")),
        (
            "webhook",
            reading(
                "Event",
                "text: '{{ involvedObject.kind }}', permissions: [{apiGroups: [a.example.org], resources: [mice], verbs: [get]}]",
            ),
        ),
        ("jenkins-libraries", "mode: relay, allNamespaces: true".into()),
        ("jenkins-libraries", "mode: direct, allowedUrls: ['https://ci.example.org'], namespaces: [a, b]".into()),
        ("jenkins-libraries", format!("{direct}, namespaces: ci, credentials: {{secret: keys/jenkins}}")),
        (
            "jenkins-libraries",
            format!("{direct}, source: operator, allNamespaces: true, credentials: {{awsSecret: jenkins}}"),
        ),
    ];
    let placed = functions.iter().flat_map(|(name, settings)| {
        ["local", "out"].map(|sink| format!("functions: {{{name}: {{sink: {sink}, {settings}}}}}"))
    });
    let connected = "functions: {node-tagger: {sink: out, labels: team}}, clusters: {lab: {api: {eks: {name: lab}}}}";
    for rest in placed.chain([format!("checkpoint: {{file: /data/state}}, {routes}"), connected.into()]) {
        let config = format!("{{cluster: lab, sinks: {{out: {{stdout: {{}}}}}}, {rest}}}");
        let values = format!("{{volumeMounts: [{{name: data, mountPath: /data}}], config: {config}}}");
        let rendered = objects(&lab.run(&mut lab.helm("template", &values)).await);
        let map = rendered.iter().find(|object| object["kind"] == "ConfigMap").unwrap();
        let rbac = "rbac --leader-elect --lease watchpost/watchpost";
        let printed = lab.run(&mut lab.watchpost_command(text(map, "/data/watchpost.yaml"), rbac)).await;
        assert_eq!(grants(&rendered), grants(&objects(&printed)), "{rest}");
        assert!(grants(&rendered).len() > 4);
    }
}

#[tokio::test]
async fn the_chart_tags_nodes_with_no_queue_and_is_denied_the_rest() {
    let lab = Lab::default();
    let (kube, ec2) = tokio::join!(Kube::start(&lab), Ec2::start(&lab));
    let release = Release::with_local(&lab, &kube, "node-tagger", "labels: [team]").await;
    let forwarder = release.run().await;
    let [vm] = ec2.launch().await;
    kube.create_node("worker", &vm.provider_id(), json!({"team": "a"})).await;
    becomes("Name=vm team=a", async || ec2.tags(&vm).await).await;
    release.assert_least_privilege(forwarder, &["patch /nodes", "get /secrets", "list /pods"]).await;

    let prying = "{cluster: lab, sinks: {out: {stdout: {}}}, routes: [{name: r, watch: {apiVersion: v1, kind: Secret}, sink: out}]}";
    let denied = lab.start(lab.watchpost_command(prying, "forward --once").env("KUBECONFIG", &release.kubeconfig));
    assert!(denied.fails().await.contains(r#"watchpost:watchpost" cannot list resource "secrets""#));

    let mut pod = release.pod.clone();
    pod["metadata"]["name"] = "forwarder".into();
    let admit = async |pod| kube.call(Method::POST, "/api/v1/namespaces/watchpost/pods?dryRun=All", Some(pod)).await;
    admit(pod.clone()).await.unwrap();
    pod["spec"]["securityContext"] = Value::Null;
    assert!(text(&admit(pod).await.unwrap_err(), "/message").contains("violates PodSecurity"));

    let edited = Release::with_local(&lab, &kube, "node-tagger", "labels: [tier]").await;
    assert_ne!(edited.pod, release.pod, "the Pods restart");
}

#[tokio::test]
async fn the_chart_takes_what_a_review_asks_for() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let plain = Release::with_local(&lab, &kube, "node-tagger", "labels: [team]").await.pod;
    let preferred = "/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution/0/preference";
    assert_eq!(text(&plain, &format!("{preferred}/matchExpressions/0/values/0")), "amd64");

    let values = "
config: {cluster: lab, functions: {node-tagger: {sink: local, labels: [team]}}}
image: {architectures: [arm64]}
commonLabels: {team: platform, app.kubernetes.io/name: mine}
podLabels: {team: pods}
extraArgs: [--dry-run]
extraContainers: [{name: agent, image: agent}]
podSecurityContext: {runAsUser: null, fsGroup: 1000}
securityContext: {runAsUser: 1000}
topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}]
networkPolicy: {enabled: true, from: [{podSelector: {}}], extraEgress: [{ports: [{port: 4318}]}]}";
    let pod = Release::install(&lab, &kube, values).await.pod;
    let required = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms/0";
    for (pointer, expected) in [
        ("/metadata/labels/team", json!("pods")),
        ("/metadata/labels/app.kubernetes.io~1name", json!("watchpost")),
        ("/spec/containers/0/args/4", json!("--dry-run")),
        ("/spec/containers/0/securityContext/runAsUser", json!(1000)),
        ("/spec/containers/0/securityContext/readOnlyRootFilesystem", json!(true)),
        ("/spec/containers/1/name", json!("agent")),
        ("/spec/securityContext/fsGroup", json!(1000)),
        ("/spec/securityContext/runAsUser", Value::Null),
        ("/spec/topologySpreadConstraints/0/labelSelector/matchLabels/app.kubernetes.io~1name", json!("watchpost")),
        (&format!("{required}/matchExpressions/0/values"), json!(["arm64"])),
    ] {
        assert_eq!(pod.pointer(pointer).unwrap_or_default(), &expected, "{pointer}");
    }
    let policy = kube.get("/apis/networking.k8s.io/v1/namespaces/watchpost/networkpolicies/watchpost").await.unwrap();
    assert_eq!(policy["spec"]["ingress"][0]["from"], json!([{"podSelector": {}}]));
    assert_eq!(policy["spec"]["egress"][4]["ports"][0]["port"], 4318);

    let rendered = objects(&lab.run(&mut lab.helm("template", values)).await);
    assert!(rendered.len() > 6 && rendered.iter().all(|object| object["metadata"]["labels"]["team"] == "platform"));
    lab.run(&mut lab.watchpost_command(values, "check")).await;
}

#[tokio::test]
async fn the_lean_program_runs_unless_a_function_is_local_or_the_image_lacks_it() {
    let lab = Lab::default();
    let lean = json!([["/usr/local/bin/watchpost-forward"], "--leader-elect"]);
    let full = json!([null, "forward"]);
    for (sink, image, expected) in [("out", "{}", &lean), ("local", "{}", &full), ("out", "{fullProgram: true}", &full)]
    {
        let functions = format!("{{release-report: {{sink: out}}, node-tagger: {{sink: {sink}, labels: team}}}}");
        let values = format!(
            "{{image: {image}, config: {{cluster: lab, sinks: {{out: {{stdout: {{}}}}}}, functions: {functions}}}}}"
        );
        let rendered = objects(&lab.run(&mut lab.helm("template", &values)).await);
        let deployment = rendered.iter().find(|object| object["kind"] == "Deployment").unwrap();
        let container = &deployment["spec"]["template"]["spec"]["containers"][0];
        assert_eq!(&json!([container["command"], container["args"][0]]), expected, "{values}");
    }
}

#[tokio::test]
async fn bad_values_are_refused_with_the_reason() {
    let lab = Lab::default();
    for (values, reason) in [
        ("config: {functions: {release-report: {sink: local}}}", "cluster"),
        ("config: {cluster: lab}", "nothing to watch"),
        ("config: {cluster: lab, functions: {tagger: {sink: local}}}", "tagger"),
        ("config: {cluster: lab, functions: {release-report: {}}}", "sink"),
        ("config: {cluster: lab, functions: {release-report: {sink: local, resynk: 1h}}}", "resynk"),
        (
            "config: {cluster: lab, routes: [{name: r, sink: s, watch: {apiVersion: v1, kind: Pod}, feilds: []}]}",
            "feilds",
        ),
        (
            "{rbac: {consumers: {mine: [{apiGroups: [''], resources: [pods], verb: [get]}]}}, config: {cluster: lab, functions: {release-report: {sink: local}}}}",
            "verb",
        ),
        ("{replica: 1, config: {cluster: lab, functions: {release-report: {sink: local}}}}", "replica"),
    ] {
        assert_refused(&lab, &mut lab.helm("template", values), reason).await;
    }
}
