use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::sync::Notify;
use watchpost_event::{Change, Identity};

use super::*;
use crate::{Status::*, async_trait};

/// Does what an object's name says, and records what it was given.
#[derive(Default)]
struct Obedient {
    batch_size: usize,
    seen: Arc<Mutex<Vec<String>>>,
    signal: Notify,
}

#[async_trait]
impl Function for Obedient {
    fn batch_size(&self) -> usize {
        self.batch_size
    }

    async fn handle(&self, event: &Event, _: &Context) -> Result<Outcome, Failure> {
        self.seen.lock().unwrap().push(format!("{} {}", event.id, event.change.as_str()));
        match event.object.name.as_str() {
            "fail" => return Err(Failure::retry("down")),
            "reject" => return Err(Failure::reject("impossible")),
            "panic" => panic!("as asked"),
            "hang" => std::future::pending().await,
            "wait" => self.signal.notified().await,
            "signal" => self.signal.notify_one(),
            _ => {}
        }
        Ok(Outcome::done(Vec::new()))
    }
}

fn changed(id: &str, group: &str, name: &str) -> Delivery {
    delivery(id, group, name, Change::Changed)
}

fn delivery(id: &str, group: &str, name: &str, change: Change) -> Delivery {
    let object = Identity { name: name.into(), uid: name.into(), ..Identity::default() };
    let mut delivery = Delivery::new(id, Event::new(id.into(), "c".into(), change, object).to_json());
    delivery.group = Some(group.into());
    delivery
}

async fn run_within(time: Duration, batch_size: usize, batch: &[Delivery]) -> (Vec<Status>, Vec<String>) {
    let function = Obedient { batch_size, ..Obedient::default() };
    let seen = function.seen.clone();
    let outcomes = Runner::new("test", Box::new(function), Context::default()).run(batch, Instant::now() + time).await;
    (outcomes.iter().map(|outcome| outcome.status).collect(), seen.lock().unwrap().clone())
}

async fn run(batch_size: usize, batch: &[Delivery]) -> (Vec<Status>, Vec<String>) {
    run_within(Duration::from_mins(1), batch_size, batch).await
}

#[tokio::test]
async fn a_failure_holds_back_the_rest_of_its_group_only() {
    let batch =
        [changed("1", "a", "reject"), changed("2", "a", "fail"), changed("3", "b", "y"), changed("4", "a", "z")];
    for batch_size in [1, 10] {
        let (statuses, seen) = run(batch_size, &batch).await;
        assert_eq!(statuses, [Rejected, Failed, Unchanged, Failed]);
        assert!(!seen.contains(&"4 changed".into()));
    }
}

#[tokio::test]
async fn one_objects_events_merge_and_share_the_outcome() {
    let batch = [
        changed("1", "a", "x"),
        delivery("2", "a", "x", Change::Resynced),
        changed("3", "b", "fail"),
        changed("4", "b", "fail"),
    ];
    let (statuses, seen) = run(1, &batch).await;
    assert_eq!(statuses, [Unchanged, Unchanged, Failed, Failed]);
    assert_eq!(seen, ["2 changed", "4 changed"]);
}

#[tokio::test]
async fn a_panic_fails_one_group() {
    for batch_size in [1, 10] {
        let (statuses, _) =
            run(batch_size, &[changed("1", "a", "x"), changed("2", "b", "panic"), changed("3", "c", "y")]).await;
        assert_eq!(statuses, [Unchanged, Failed, Unchanged]);
    }
}

#[tokio::test]
async fn groups_run_side_by_side() {
    let (statuses, _) = run(1, &[changed("1", "a", "wait"), changed("2", "b", "x"), changed("3", "b", "signal")]).await;
    assert_eq!(statuses, [Unchanged; 3]);
}

#[tokio::test]
async fn the_deadline_keeps_what_is_finished_and_hands_back_the_rest() {
    let batch = [changed("1", "a", "x"), changed("2", "a", "hang"), changed("3", "a", "y")];
    assert_eq!(run_within(Duration::from_secs(1), 1, &batch).await.0, [Unchanged, Failed, Failed]);
    assert_eq!(run_within(Duration::ZERO, 1, &batch).await, (vec![Failed; 3], Vec::new()));
}

#[tokio::test]
async fn an_unreadable_message_holds_back_its_group_once_and_then_fails_alone() {
    let mut batch = [changed("1", "a", "x"), changed("2", "a", "y"), changed("3", "a", "z"), changed("4", "b", "w")];
    batch[1].body = b"{not json".into();
    assert_eq!(run(1, &batch).await.0, [Unchanged, Failed, Failed, Unchanged]);
    batch[1].redelivered = true;
    assert_eq!(run(1, &batch).await.0, [Unchanged, Failed, Unchanged, Unchanged]);
}

#[tokio::test]
async fn a_message_that_fails_or_hangs_again_goes_alone() {
    for poison in ["fail", "panic", "hang"] {
        let mut batch = [changed("1", "a", poison), changed("2", "a", "y"), changed("3", "a", "z")];
        assert_eq!(run_within(Duration::from_secs(2), 1, &batch).await.0, [Failed; 3], "{poison}");
        for delivery in &mut batch {
            delivery.redelivered = true;
        }
        assert_eq!(run_within(Duration::from_secs(2), 1, &batch).await.0, [Failed, Unchanged, Unchanged], "{poison}");
    }
}

#[tokio::test]
async fn a_queues_host_fails_the_events_of_other_routes() {
    let of_route = |route: &str| {
        let mut event = Event::parse(&changed("1", "a", "x").body).unwrap();
        (event.route, event.partition_key) = (route.into(), route.into());
        Delivery::new(route, event.to_json())
    };
    let runner = Runner::new("test", Box::<Obedient>::default(), Context::default()).only_for_routes(["test".into()]);
    let batch = ["test", "test.pods", "", "tester", "other"].map(of_route);
    let outcomes = runner.run(&batch, Instant::now() + Duration::from_mins(1)).await;
    let statuses: Vec<_> = outcomes.iter().map(|outcome| outcome.status).collect();
    assert_eq!(statuses, [Unchanged, Unchanged, Unchanged, Failed, Failed]);
}
