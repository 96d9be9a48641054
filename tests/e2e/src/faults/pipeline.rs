//! The system under test: one forwarder with two routes on Nodes. One feeds the tagger, and the
//! other an audit queue that the test consumes, because only there do deletions show.

use std::collections::BTreeMap;

use serde_json::Value;
use watchpost_lab::{
    Lab, Watchpost, becomes,
    ec2::{Ec2, numbered},
    kube::Kube,
};

use super::{
    broker::Broker,
    workload::{EndState, Workload},
};
use crate::{
    saved::checkpoint_is_settled,
    support::{QUICK, change, name, sorted, text},
};

pub struct Pipeline<B> {
    pub forwarder: Watchpost,
    pub worker: Watchpost,
    pub workload: Workload,
    /// All that the audit queue has delivered, in order.
    pub audit: Vec<Value>,
    pub config: String,
    pub broker: B,
    pub ec2: Ec2,
    pub kube: Kube,
    pub lab: Lab,
    flags: &'static str,
}

impl<B: Broker> Pipeline<B> {
    /// Returns once the first Nodes are tagged and saved.
    pub async fn start(tuning: &str) -> Self {
        Self::start_with(tuning, "", &[]).await
    }

    pub async fn start_with(tuning: &str, flags: &'static str, api_server_flags: &[&str]) -> Self {
        let lab = Lab::default();
        let (kube, broker, ec2) =
            tokio::join!(Kube::start_with(&lab, api_server_flags), B::start(&lab), Ec2::start(&lab));
        let workload = Workload::start(&kube, ec2.launch().await).await;
        let (tags, audit) = (broker.create("tags").await, broker.create("audit").await);
        // A Node can be re-created with no label while the queue is down. Only `prune` then takes its VM's tag away.
        let config = format!(
            "cluster: lab
checkpoint: {{secret: default/state}}
sinks: {{tags: {tags}, audit: {audit}}}
functions: {{node-tagger: {{sink: tags, labels: [team], prune: true}}}}
tuning: {{{QUICK}, {tuning}}}
routes:
- name: audit
  watch: {{apiVersion: v1, kind: Node, labelSelector: audited}}
  fields: [metadata.labels.team, metadata.annotations]
  sink: audit
"
        );
        let worker = lab.watchpost(&kube, &config, "work node-tagger");
        broker.divert(&lab);
        let forwarder = lab.watchpost(&kube, &config, &format!("forward --listen 127.0.0.1:0 {flags}"));
        let mut pipeline =
            Self { forwarder, worker, workload, audit: Vec::new(), config, broker, ec2, kube, lab, flags };
        pipeline.settle().await;
        pipeline.saved().await;
        pipeline
    }

    pub fn another_forwarder(&self) -> Watchpost {
        self.lab.watchpost(&self.kube, &self.config, &format!("forward --listen 127.0.0.1:0 {}", self.flags))
    }

    pub async fn churn(&mut self, edits: usize) {
        self.workload.churn(&self.kube, edits).await;
    }

    pub async fn set_team(&mut self, node: &'static str, team: &str) {
        self.workload.set_team(&self.kube, node, Some(team)).await;
    }

    pub async fn one_of_each(&mut self) {
        self.workload.one_of_each(&self.kube).await;
    }

    /// Waits until the checkpoint has caught up with a settled pipeline.
    pub async fn saved(&self) {
        let EndState { tags, audited } = self.workload.expected();
        checkpoint_is_settled(&self.kube, tags.len() + audited.len()).await;
    }

    /// Every event that has reached a queue.
    pub fn published(&self, queue: &str) -> Vec<Value> {
        self.broker.proxy().calls(|call| B::publishes_to(queue, call)).iter().flat_map(B::events_in).collect()
    }

    /// The events that the audit queue has delivered since the first Nodes.
    pub fn news(&self) -> &[Value] {
        &self.audit[super::workload::NAMES.len()..]
    }

    async fn observe(&mut self) -> EndState {
        self.audit
            .extend(self.broker.take("audit").await.iter().map(|body| serde_json::from_str::<Value>(body).unwrap()));
        let last_by_uid: BTreeMap<_, _> =
            self.audit.iter().map(|event| (text(event, "/data/metadata/uid"), event)).collect();
        let held = last_by_uid.into_values().filter(|event| change(event) != "deleted");
        let audited =
            sorted(held.map(|event| (name(event).into(), text(event, "/data/metadata/labels/team").into())).collect());

        let mut tags = BTreeMap::new();
        for node in self.workload.live() {
            tags.insert(node.into(), self.ec2.tags(&self.workload.vms[node]).await);
        }
        EndState { tags, audited }
    }

    /// Whether nothing is owed, and the tagger has handled the last event of every object.
    async fn is_quiet(&self) -> bool {
        if self.forwarder.metric("backlog").await > 0.0 {
            return false;
        }
        let (published, outcomes) = (self.published("tags"), self.worker.outcomes());
        let last: BTreeMap<_, _> =
            published.iter().map(|event| (text(event, "/data/metadata/uid"), &event["id"])).collect();
        last.values().all(|id| outcomes.iter().any(|line| line["id"] == **id && line["outcome"] != "failed"))
    }

    /// Waits for quiet in the state that the workload asks for, and then checks the way there.
    pub async fn settle(&mut self) -> EndState {
        eprintln!("the seed is {}", self.workload.seed);
        becomes((true, self.workload.expected()), async || (self.is_quiet().await, self.observe().await)).await;
        self.check_history();
        self.observe().await
    }

    /// A needless deletion can end in the right state, and is a bug all the same.
    fn check_history(&self) {
        let mut holders = BTreeMap::new();
        for event in &self.audit {
            let uid = text(event, "/data/metadata/uid");
            if change(event) == "deleted" {
                assert!(self.workload.ever_left.contains(uid), "a live object was reported deleted: {event}");
                holders.retain(|_, holder| *holder != uid);
            } else {
                let earlier = holders.insert(name(event), uid);
                assert!(
                    earlier.is_none_or(|earlier| earlier == uid),
                    "it came before its namesake's deletion: {event}"
                );
            }
        }
        for write in self.ec2.writes() {
            assert_eq!(numbered(&write, "Tag.", ".Key"), ["team"], "a tag of someone else's was touched");
            let team = numbered(&write, "Tag.", ".Value").pop();
            for (node, _) in self.workload.vms.iter().filter(|(_, vm)| write.mentions(&vm.id)) {
                assert!(self.workload.teams_ever.contains(&(node, team.clone())), "{node} never asked for {team:?}");
            }
        }
        let untouched = &self.workload.vms["untouched"].id;
        assert!(
            self.ec2.writes().iter().filter(|write| write.mentions(untouched)).count() <= 1,
            "an unchanged target was written"
        );
    }
}
