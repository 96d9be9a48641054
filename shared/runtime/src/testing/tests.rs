use std::sync::mpsc;

use super::*;
use crate::{
    Edit, Failure, Status, async_trait,
    k8s_openapi::api::core::v1::Namespace,
    kube::{
        ResourceExt,
        api::{Patch, PatchParams},
    },
};

/// Gives every Namespace an owner.
struct Adopt;

#[async_trait]
impl Function for Adopt {
    async fn handle(&self, event: &Event, context: &Context) -> Result<Outcome, Failure> {
        let namespaces = kube::Api::<Namespace>::all(context.client(event).await?);
        let Some(namespace) = namespaces.get_opt(&event.object.name).await? else {
            return Ok(Outcome::skipped("it is gone"));
        };
        if !context.dry_run {
            let patch = Patch::Merge(json!({"metadata": {"labels": {"owner": "nobody"}}}));
            namespaces.patch(&event.object.name, &PatchParams::default(), &patch).await?;
        }
        let before = namespace.labels().get("owner").cloned();
        Ok(Outcome::done(vec![Edit::new(&event.object.name, "owner", before, Some("nobody"))]))
    }
}

fn shop() -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}})
}

#[tokio::test]
async fn a_function_reads_and_writes_through_the_mock() {
    let (record, calls) = mpsc::channel();
    let client = mock_client(move |call, body| {
        record.send(format!("{call} {body}")).unwrap();
        Ok(shop())
    });
    let added = event(Change::Added, shop());
    let read = "GET /api/v1/namespaces/shop null";

    assert_eq!(plan_with(client.clone(), Adopt, &added).await.changes.len(), 1);
    assert_eq!(calls.try_iter().collect::<Vec<_>>(), [read]);

    assert_eq!(handle_with(client, Adopt, &added).await.status, Status::Changed);
    let write = r#"PATCH /api/v1/namespaces/shop {"metadata":{"labels":{"owner":"nobody"}}}"#;
    assert_eq!(calls.try_iter().collect::<Vec<_>>(), [read, write]);
}

#[tokio::test]
async fn a_refusal_through_kube_says_whether_to_retry() {
    let added = event(Change::Added, shop());
    for (code, status) in [(404, Status::Skipped), (403, Status::Failed), (422, Status::Rejected)] {
        let outcome = handle_with(mock_client(move |_, _| Err(code)), Adopt, &added).await;
        assert_eq!(outcome.status, status, "{code}: {}", outcome.reason);
    }
}
