//! The baseline for a watch's cost: parses two fields from each Node, keeps nothing and sends nothing.
//!
//! The argument is the number of Nodes. The program prints `synced` after that many events, and from then on prints
//! each `team` label that begins with `probe`.

use anyhow::Context;
use futures::TryStreamExt;
use http_body_util::BodyExt;
use serde::Deserialize;
use tokio::io::AsyncBufReadExt;
use tokio_util::io::StreamReader;

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    object: Node<'a>,
}

#[derive(Deserialize)]
struct Node<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    spec: Spec<'a>,
}

#[derive(Deserialize)]
struct Metadata<'a> {
    #[serde(borrow)]
    labels: Labels<'a>,
}

#[derive(Deserialize)]
struct Labels<'a> {
    team: &'a str,
}

#[derive(Deserialize)]
struct Spec<'a> {
    #[serde(rename = "providerID")]
    provider_id: &'a str,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let nodes: usize = std::env::args().nth(1).context("give the number of Nodes")?.parse()?;
    let request = http::Request::get("/api/v1/nodes?watch=true").body(kube::client::Body::empty())?;
    let reply = kube::Client::try_default().await?.send(request).await?;
    let mut lines = StreamReader::new(reply.into_body().into_data_stream().map_err(std::io::Error::other));
    let (mut line, mut seen) = (Vec::new(), 0);
    while lines.read_until(b'\n', &mut line).await? > 0 {
        let Line { object: Node { metadata, spec } } = serde_json::from_slice(&line)?;
        std::hint::black_box(spec.provider_id);
        seen += 1;
        if seen == nodes {
            println!("synced");
        } else if seen > nodes && metadata.labels.team.starts_with("probe") {
            println!("{}", metadata.labels.team);
        }
        line.clear();
    }
    Ok(())
}
