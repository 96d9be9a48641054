use serde_json::json;
use watchpost_lab::{Lab, becomes, chart::Release, ec2::Ec2, eventually, http_client, image::Image, kube::Kube, tool};

use crate::support::text;

const NAMESPACE: &str = "/api/v1/namespaces/watchpost";

/// A token that stops working when the Secret of this name is deleted.
async fn token_bound_to(kube: &Kube, secret: &str) -> String {
    kube.create(&format!("{NAMESPACE}/secrets"), json!({"metadata": {"name": secret}})).await;
    let request = json!({"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": secret}}});
    let issued = kube.create(&format!("{NAMESPACE}/serviceaccounts/watchpost/token"), request).await;
    text(&issued, "/status/token").into()
}

#[tokio::test]
#[ignore = "it needs root or user namespaces; .ci/run runs it"]
async fn the_image_does_its_job_as_the_chart_runs_it() {
    let lab = Lab::default();
    let (kube, ec2, image) = tokio::join!(Kube::start(&lab), Ec2::start(&lab), Image::build(&lab));
    assert_eq!(image.settings["User"], "65532:65532");
    assert!(image.has("/usr/local/bin/watchpost-forward"));
    let kubectl = tool("kubectl");
    image.add_program(&kubectl);
    // The lab runs the chart's check outside the image, so the check must find the program there too.
    lab.set_env("WATCHPOST_SCRIPT_FOLDER", kubectl.parent().unwrap().to_str().unwrap());
    let values = "config:
  cluster: lab
  tuning: {maxBackoff: 500ms}
  functions:
    node-tagger: {sink: local, labels: [team]}
    script:
      sink: local
      scripts:
        mark:
          watch: {apiVersion: v1, kind: Node, labelSelector: team=b}
          fields: [metadata.name]
          command: [./kubectl, annotate, node, worker, marked=yes]
          permissions: [{apiGroups: [''], resources: [nodes], verbs: [get, patch]}]";
    let release = Release::install(&lab, &kube, values).await;
    let first_token = token_bound_to(&kube, "first").await;
    let container = image.run(&lab, &kube, &release, &first_token);

    let client = http_client().build().unwrap();
    let status = async |url: &str, token: &str| {
        let reply = client.get(url).bearer_auth(token).send().await;
        reply.ok().map(|reply| reply.status().as_u16())
    };
    let spec = &release.pod["spec"]["containers"][0];
    for probe in [&spec["livenessProbe"]["httpGet"], &spec["readinessProbe"]["httpGet"]] {
        assert_eq!(probe["port"], spec["ports"][0]["name"]);
        let url = format!("http://127.0.0.1:{}{}", spec["ports"][0]["containerPort"], text(probe, "/path"));
        becomes(Some(200), async || status(&url, "none").await).await;
    }
    let [vm] = ec2.launch().await;
    kube.create_node("worker", &vm.provider_id(), json!({"team": "a"})).await;
    becomes("Name=vm team=a", async || ec2.tags(&vm).await).await;

    container.replace_token(&token_bound_to(&kube, "second").await);
    kube.delete(&format!("{NAMESPACE}/secrets/first")).await;
    let nodes = format!("{}/api/v1/nodes", kube.proxy.url);
    becomes(Some(401), async || status(&nodes, &first_token).await).await;

    // The tagger reads the Node afresh, and the script gets a kubeconfig. Both take a token that works.
    kube.label_node("worker", json!({"team": "b"})).await;
    becomes("Name=vm team=b", async || ec2.tags(&vm).await).await;
    let mark = async || kube.get("/api/v1/nodes/worker").await.unwrap()["metadata"]["annotations"]["marked"].take();
    becomes("yes", mark).await;
    eventually("the checkpoint", async || kube.get(&format!("{NAMESPACE}/secrets/watchpost-state")).await).await;
}
