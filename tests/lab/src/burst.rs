//! A load test: many Nodes, each with a different tag, go through SQS to four workers that share EC2's rate limits.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::{Lab, Watchpost, ec2::Ec2, sqs::Sqs};

const WORKERS: usize = 4;
/// The timeout for the queue to empty, which is far longer than 1,000 Nodes take.
const TIMEOUT: Duration = Duration::from_mins(10);

pub struct Burst {
    /// From the workers' start until the queue is empty.
    pub took: Duration,
    pub failed_events: usize,
    pub dead_letters: usize,
    pub wrong_tags: usize,
}

impl Burst {
    /// `before_the_workers` runs once the queue is full.
    pub async fn of<const NODES: usize>(lab: &Lab, sqs: &Sqs, ec2: &Ec2, before_the_workers: impl FnOnce()) -> Self {
        let sink = sqs.create("burst").await;
        sqs.set("burst", json!({"VisibilityTimeout": "20"})).await;
        let vms = Vec::from(ec2.launch::<NODES>().await);
        for vm in &vms {
            let metadata = json!({"name": vm.id, "labels": {"team": vm.id}});
            let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": {"providerID": vm.provider_id()}});
            let event = json!({"specversion": "1.0", "id": vm.id, "source": "/clusters/lab", "type": "watchpost.object.added", "data": node});
            sqs.put("burst", &vm.id, &event.to_string()).await;
        }

        before_the_workers();
        let config = format!("{{sinks: {{out: {sink}}}, functions: {{node-tagger: {{sink: out, labels: [team]}}}}}}");
        let start = Instant::now();
        let workers = [(); WORKERS].map(|()| lab.start(&mut lab.watchpost_command(&config, "work node-tagger")));
        while sqs.depth("burst").await > 0 {
            assert!(start.elapsed() < TIMEOUT, "gave up waiting for the queue to empty");
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
        let took = start.elapsed();

        let mut wrong_tags = 0;
        for vm in &vms {
            wrong_tags += usize::from(ec2.tags(vm).await != format!("Name=vm team={}", vm.id));
        }
        let failed_events = workers.iter().flat_map(Watchpost::outcomes).filter(|line| line["outcome"] == "failed");
        Self { took, failed_events: failed_events.count(), dead_letters: sqs.depth("burst-dead").await, wrong_tags }
    }
}
