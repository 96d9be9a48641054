//! With no `prune`, a tag goes when its label does, and no other tag goes.

use serde_json::{Value, json};
use watchpost_lab::{
    Lab, Lambda, becomes,
    ec2::{Ec2, Instance},
    google::Google,
    kube::Kube,
    sqs::Sqs,
};

use super::{STDOUT, config};
use crate::{
    saved::Saved,
    support::{invoke, text},
};

const KEYS: &str = "labels: [team, tier]";

fn with_checkpoint(sink: &str, settings: &str) -> String {
    format!("{}\ncheckpoint: {{secret: default/state}}", config(sink, settings))
}

/// A cluster whose Node `worker` has a VM.
struct Site {
    kube: Kube,
    ec2: Ec2,
    vm: Instance,
    lab: Lab,
}

impl Site {
    async fn start(labels: Value) -> Self {
        let lab = Lab::default();
        let (kube, ec2) = tokio::join!(Kube::start(&lab), Ec2::start(&lab));
        let [vm] = ec2.launch().await;
        kube.create_node("worker", &vm.provider_id(), labels).await;
        Self { kube, ec2, vm, lab }
    }

    async fn label(&self, labels: Value) {
        self.kube.label_node("worker", labels).await;
    }

    async fn tags(&self) -> String {
        self.ec2.tags(&self.vm).await
    }

    /// Starts a forwarder that tags what has changed since the last one stopped. Gives the edits that it logs.
    async fn run_once(&self, settings: &str) -> Vec<String> {
        let run = self.lab.watchpost(&self.kube, &with_checkpoint(STDOUT, settings), "run --once").succeeds().await;
        run.outcomes().iter().map(|line| text(line, "/changes").into()).collect()
    }

    /// The event that a queue would get for what has changed since the last one.
    async fn next_event(&self) -> Value {
        let forward = self.lab.watchpost(&self.kube, &with_checkpoint(STDOUT, KEYS), "forward --once");
        forward.succeeds().await.printed().remove(0)
    }
}

#[tokio::test]
async fn a_launch_templates_tag_stays_and_plan_says_that_prune_true_would_remove_it() {
    let site = Site::start(json!({"tier": "gold"})).await;
    let id = &site.vm.id;
    site.ec2.set_tag(&site.vm, "team", "finance").await;
    site.ec2.set_tag(&site.vm, "tier", "silver").await;
    assert_eq!(site.run_once(KEYS).await, [format!(r#"{id} ~tier="gold" (was "silver")"#)]);
    site.label(json!({"tier": "bronze"})).await;
    site.run_once(KEYS).await;
    assert_eq!(site.tags().await, "Name=vm team=finance tier=bronze");
    assert!(site.ec2.calls("DeleteTags").is_empty());

    let plan = async |settings: &str, args: &str| {
        site.lab.watchpost(&site.kube, &with_checkpoint(STDOUT, settings), args).succeeds().await.stdout()
    };
    let listed = format!("With `prune: true`, these would be removed too\n  Node/worker ({id}): team = \"finance\"\n");
    let shown = plan(KEYS, "plan --exit-code").await;
    assert!(shown.contains(&listed), "{shown}");
    let json: Value = serde_json::from_str(&plan(KEYS, "plan -o json").await).unwrap();
    let kept = json!([{"object": "Node/worker", "resource": id, "value": "finance"}]);
    assert_eq!(json["coverage"]["team"]["instance"]["kept"], kept);

    let owning = format!("{KEYS}, prune: true");
    let shown = plan(&owning, "plan").await;
    assert!(shown.contains("- team = \"finance\"") && !shown.contains("Kept"), "{shown}");
    site.label(json!({"tier": "gold"})).await;
    let logged = format!(r#"{id} ~tier="gold" (was "bronze"), {id} -team (was "finance")"#);
    assert_eq!(site.run_once(&owning).await, [logged]);
}

#[tokio::test]
async fn a_label_that_goes_while_the_forwarder_is_stopped_takes_its_tag_unless_that_was_edited() {
    let site = Site::start(json!({"team": "a", "tier": "gold"})).await;
    site.run_once(KEYS).await;
    site.ec2.set_tag(&site.vm, "tier", "by-hand").await;
    site.label(json!({"team": "b"})).await;
    site.label(json!({"team": null, "tier": null})).await;
    let logged = site.run_once(KEYS).await;
    assert!(logged.contains(&format!(r#"{} -team (was "a")"#, site.vm.id)), "{logged:?}");
    assert_eq!(site.tags().await, "Name=vm tier=by-hand");
}

#[tokio::test]
async fn a_batch_removes_the_tag_however_much_of_it_was_handled_before() {
    let site = Site::start(json!({"team": "a"})).await;
    let sqs = Sqs::start(&site.lab).await;
    let mut events = vec![site.next_event().await];
    for team in [json!("b"), json!("c"), Value::Null] {
        site.label(json!({"team": team})).await;
        events.push(site.next_event().await);
    }
    let batch: Vec<_> = events.iter().map(|event| ("worker", event.to_string())).collect();
    let tagger = Lambda::deploy(&site.lab, &sqs, "node-tagger", &config(STDOUT, KEYS), 60).await;

    for (handled_before, tags) in [(1, "Name=vm team=a"), (2, "Name=vm team=b"), (3, "Name=vm team=c"), (4, "Name=vm")]
    {
        assert_eq!(tagger.invoke(&sqs, &batch[..handled_before]).await, [0; 0]);
        assert_eq!(site.tags().await, tags);
        assert_eq!(tagger.invoke(&sqs, &batch).await, [0; 0]);
        assert_eq!(site.tags().await, "Name=vm", "after {handled_before} were handled");
    }

    site.ec2.set_tag(&site.vm, "team", "finance").await;
    tagger.invoke(&sqs, &batch).await;
    assert_eq!(site.tags().await, "Name=vm team=finance");
}

#[tokio::test]
async fn a_dead_letter_that_tells_of_a_removal_removes_the_tag_when_it_is_replayed() {
    let site = Site::start(json!({"team": "a"})).await;
    let sqs = Sqs::start(&site.lab).await;
    let config = with_checkpoint(&sqs.create("tags").await, KEYS);
    let run = async |args| site.lab.watchpost(&site.kube, &config, args).succeeds().await;
    run("forward --once").await;
    site.ec2.set_tag(&site.vm, "team", "a").await;
    sqs.take("tags").await;
    site.label(json!({"team": null, "tier": "old"})).await;
    run("forward --once").await;
    sqs.put("tags-dead", "worker", &sqs.take("tags").await[0]).await;

    site.label(json!({"tier": "new"})).await;
    run("dlq replay node-tagger").await;
    let _tagger = Lambda::behind(&site.lab, &sqs, "tags", "node-tagger", &config).await;
    becomes("Name=vm tier=new", async || site.tags().await).await;
}

/// The release before this default kept no `previous`, which is so under `prune: true` too.
#[tokio::test]
async fn an_upgrade_from_a_checkpoint_without_previous_removes_no_tag_and_then_follows_labels() {
    let site = Site::start(json!({"team": "a"})).await;
    site.run_once(&format!("{KEYS}, prune: true")).await;
    let saved = Saved::in_secrets(&site.kube).await;
    assert!(saved.names_with("accepted").is_empty());
    assert_eq!(saved.routes["0"]["definition"], "da85a3d639553f502859b18b16643797", "as that release wrote it");

    site.ec2.set_tag(&site.vm, "tier", "theirs").await;
    assert!(site.run_once(KEYS).await.is_empty(), "nothing is sent again");
    assert_eq!(site.tags().await, "Name=vm team=a tier=theirs");
    site.label(json!({"team": null})).await;
    site.run_once(KEYS).await;
    assert_eq!(site.tags().await, "Name=vm tier=theirs");
}

#[tokio::test]
async fn an_event_that_was_queued_without_previous_removes_nothing() {
    let site = Site::start(json!({"team": "a"})).await;
    site.next_event().await;
    site.label(json!({"team": null, "tier": "gold"})).await;
    let mut event = site.next_event().await;
    event["data"].as_object_mut().unwrap().remove("previous").unwrap();
    site.ec2.set_tag(&site.vm, "team", "a").await;
    invoke(&site.lab, &config(STDOUT, KEYS), "node-tagger", None, &[&event]).await;
    assert_eq!(site.tags().await, "Name=vm team=a tier=gold");
}

#[tokio::test]
async fn on_compute_engine_a_vm_and_its_disk_lose_only_the_label_that_their_node_gave_them() {
    let lab = Lab::default();
    let (kube, google) = tokio::join!(Kube::start(&lab), Google::start(&lab));
    kube.create_node("worker", &google.launch("vm"), json!({"tier": "Gold.1"})).await;
    google.attach("vm", Some(&google.create_disk(watchpost_lab::google::ZONE, "boot", "")), true);
    google.set_label("vm", "team", "finance");
    let _run = lab.watchpost(&kube, &config(STDOUT, &format!("{KEYS}, also: volumes")), "run");
    let labels = async || [google.labels("vm"), google.labels("boot")];
    becomes(["team=finance tier=gold-1", "tier=gold-1"], labels).await;
    kube.label_node("worker", json!({"tier": null})).await;
    becomes(["team=finance", ""], labels).await;
}
