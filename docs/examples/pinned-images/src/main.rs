//! Objects to Pods whose images can change under them. With a connection, the Pod gets a Warning Event.

use serde_json::Value;
use watchpost_runtime::{Change, Context, Event, Failure, Function, Outcome, async_trait, program};

struct PinnedImages;

#[async_trait]
impl Function for PinnedImages {
    async fn handle(&self, event: &Event, _: &Context) -> Result<Outcome, Failure> {
        if event.change == Change::Deleted || event.truncated {
            return Ok(Outcome::skipped("there are no images to look at"));
        }
        let pod: Value = event.decode()?;
        let containers = pod["spec"]["containers"].as_array().into_iter().flatten();
        let images = containers.filter_map(|container| container["image"].as_str());
        let loose: Vec<_> = images.filter(|image| !image.contains("@sha256:")).collect();
        if loose.is_empty() {
            Ok(Outcome::done(Vec::new()))
        } else {
            Err(Failure::reject(format!("not pinned by digest: {}", loose.join(", "))))
        }
    }
}

fn main() -> std::process::ExitCode {
    program::main("pinned-images", PinnedImages)
}

#[test]
fn only_an_image_without_a_digest_is_named() {
    use watchpost_runtime::{Status, testing};

    let pod = serde_json::json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "shop", "name": "web"},
        "spec": {"containers": [{"image": "web:latest"}, {"image": "proxy@sha256:9f2c"}]},
    });
    let outcome = testing::handle(PinnedImages, &testing::event(Change::Added, &pod));
    assert_eq!((outcome.status, outcome.reason.as_str()), (Status::Rejected, "not pinned by digest: web:latest"));
    assert_eq!(testing::handle(PinnedImages, &testing::event(Change::Deleted, &pod)).status, Status::Skipped);
}
