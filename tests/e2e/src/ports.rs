//! Callers that never finish their requests can't grow our memory, or keep anyone else out.

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use watchpost_lab::{Lab, Watchpost, becomes, http_client, kube::Kube};

use crate::support::event_for;

const TAGGER: &str = "{cluster: lab, functions: {node-tagger: {labels: team}}}";

fn serve(lab: &Lab) -> Watchpost {
    lab.start(&mut lab.watchpost_command(TAGGER, "serve node-tagger --auth none --listen 127.0.0.1:0"))
}

/// Opens connections that each send these bytes and then nothing.
async fn unfinished(server: &Watchpost, count: usize, start: &[u8]) -> Vec<TcpStream> {
    let (address, mut callers) = (server.address().await, Vec::new());
    for _ in 0..count {
        let mut caller = TcpStream::connect(&address).await.unwrap();
        // The server may hang up before it has read it all.
        caller.write_all(start).await.ok();
        callers.push(caller);
    }
    callers
}

/// How many have had neither an answer nor the end of their connection.
fn still_held(callers: &[TcpStream]) -> usize {
    let is_waiting = |caller: &&TcpStream| {
        caller.try_read(&mut [0]).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
    };
    callers.iter().filter(is_waiting).count()
}

async fn post_an_event(server: &Watchpost) -> u16 {
    let request = http_client().build().unwrap().post(format!("http://{}/", server.address().await));
    let request = request.header("content-type", "application/cloudevents+json");
    request.body(event_for("Node", None, "new").to_string()).send().await.unwrap().status().into()
}

#[tokio::test]
async fn headers_are_limited_in_size_and_time_and_connections_in_number() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let forwarder = lab.watchpost(&kube, TAGGER, "run --listen 127.0.0.1:0");
    let function = serve(&lab);
    let header = |bytes| format!("GET /healthz HTTP/1.1\r\nHost: a\r\nLong: {}", "x".repeat(bytes));

    let mut last = Vec::new();
    for (server, limit) in [(&forwarder, 64), (&function, 512)] {
        for mut caller in unfinished(server, 5, header(40_000).as_bytes()).await {
            let mut answer = Vec::new();
            caller.read_to_end(&mut answer).await.ok();
            assert!(answer.is_empty() || answer.starts_with(b"HTTP/1.1 431"));
        }
        let mut callers = unfinished(server, 700, header(100).as_bytes()).await;
        assert_eq!([forwarder.get("/healthz").await.0, post_an_event(&function).await], [200, 204]);
        // The oldest made way for the probe, well before their time was up.
        assert!(callers[0].read(&mut [0]).await.is_ok_and(|read| read == 0));
        assert!((1..=limit).contains(&still_held(&callers)), "{} are held", still_held(&callers));
        last.extend(callers.pop());
    }
    becomes(0, async || still_held(&last)).await;
}

#[tokio::test]
async fn unfinished_bodies_share_one_budget_and_leave_room_for_ordinary_events() {
    let lab = Lab::default();
    let function = serve(&lab);
    let start = format!("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: {}\r\n\r\n{}", 16 << 20, " ".repeat(15 << 20));
    let callers = unfinished(&function, 30, start.as_bytes()).await;
    becomes(true, async || function.stderr().matches("too many large bodies").count() >= 28).await;
    assert_eq!(post_an_event(&function).await, 204);
    drop(callers);
}
