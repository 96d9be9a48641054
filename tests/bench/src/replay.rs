//! A fake API server that generates objects of one kind, since the real one takes only about 200 writes a second. Other
//! requests, such as those for the checkpoint's Secrets, are passed on to the real server.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    body::{Body, to_bytes},
    extract::{Path, Request, State},
    http::Method,
    response::{IntoResponse, Response},
    routing::get,
};
use futures::{Stream, StreamExt, stream};
use tokio::{
    net::TcpListener,
    sync::{mpsc, watch},
    time::{Instant, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use watchpost_lab::{
    Lab, http_client,
    kube::{Kube, kubeconfig},
};

use crate::{
    encodings::{Encoder, Encoding},
    objects::{Kind, Values},
};

/// What the open watch is to send next.
#[derive(Clone, Copy)]
pub enum Action {
    /// This many updates, to each object in turn, which change only the resource version.
    VersionBumps(usize),
    /// This many updates, to each object in turn, which change the `team` label.
    Changes(usize),
    /// The first object's team becomes `probe`.
    Probe,
    /// The object at this index gets a new `team` label.
    Change(usize),
    /// A new object is added.
    Birth,
    /// The watch gets a 410 error, which makes the client list again.
    Expire,
}

pub struct Replay {
    pub kubeconfig: String,
    actions: mpsc::UnboundedSender<Action>,
    server: Arc<Server>,
    _task: AbortOnDropHandle<()>,
}

struct Server {
    kind: Kind,
    encoder: Encoder,
    objects: Mutex<Objects>,
    actions: Arc<tokio::sync::Mutex<mpsc::UnboundedReceiver<Action>>>,
    /// The number of watches that have started from a resource version, which a client does once it has listed.
    resumed: watch::Sender<usize>,
    real: (reqwest::Client, String),
    writes: Mutex<Vec<Write>>,
}

/// One write that went on to the real server.
#[derive(Clone)]
pub struct Write {
    pub method: Method,
    pub bytes: usize,
    pub took: Duration,
}

struct Objects {
    version: u64,
    /// Each object's resource version and `team` label.
    each: Vec<(u64, String)>,
}

impl Replay {
    pub async fn start(lab: &Lab, kube: &Kube, kind: Kind, count: usize) -> Self {
        let (actions, waiting) = mpsc::unbounded_channel();
        let each = (1..=count as u64).map(|version| (version, format!("team-{}", version % 5))).collect();
        let root = reqwest::Certificate::from_pem(kube.certificate.as_bytes()).unwrap();
        let server = Arc::new(Server {
            kind,
            encoder: Encoder::of(kind),
            objects: Mutex::new(Objects { version: count as u64, each }),
            actions: Arc::new(waiting.into()),
            resumed: watch::Sender::new(0),
            real: (http_client().tls_certs_only([root]).build().unwrap(), kube.url.clone()),
            writes: Mutex::default(),
        });
        let routes = Router::new().route("/api/v1/nodes", get(objects)).route("/api/v1/pods", get(objects));
        let routes = routes.route("/api/v1/namespaces/{namespace}/pods", get(in_namespace));
        let (url, task) = serve(routes.fallback(pass_on).with_state(server.clone())).await;
        Self {
            kubeconfig: lab.write("kubeconfig", kubeconfig(&url, None, &kube.admin_token)),
            actions,
            server,
            _task: task,
        }
    }

    pub fn play(&self, action: Action) {
        self.actions.send(action).unwrap();
    }

    pub async fn resumed(&self, times: usize) {
        let mut count = self.server.resumed.subscribe();
        timeout(Duration::from_mins(5), count.wait_for(|count| *count >= times)).await.unwrap().unwrap();
    }

    /// Returns the writes that were passed on to the real server since the last call.
    pub fn take_writes(&self) -> Vec<Write> {
        std::mem::take(&mut self.server.writes.lock().unwrap())
    }

    /// How many updates have been sent.
    pub fn updates(&self) -> u64 {
        let objects = self.server.objects.lock().unwrap();
        objects.version - objects.each.len() as u64
    }
}

impl Server {
    fn values(&self, index: usize) -> Values {
        let (version, team) = &self.objects.lock().unwrap().each[index];
        self.kind.values(index, *version, team)
    }

    fn event(&self, encoding: Encoding, event_type: &str, index: usize) -> Vec<u8> {
        self.encoder.event(encoding, event_type, &self.values(index))
    }

    fn step(&self, encoding: Encoding, action: Action, number: usize) -> Vec<u8> {
        let mut objects = self.objects.lock().unwrap();
        let version = objects.version + 1;
        let index = match action {
            Action::Change(index) => index,
            Action::Birth => objects.each.len(),
            _ => number % objects.each.len(),
        };
        match action {
            Action::Expire => return Encoder::expired(encoding),
            Action::VersionBumps(_) => {}
            Action::Changes(_) | Action::Change(_) => objects.each[index].1 = format!("team-{version}"),
            Action::Birth => objects.each.push((version, "newborn".into())),
            Action::Probe => objects.each[index].1 = "probe".into(),
        }
        (objects.version, objects.each[index].0) = (version, version);
        drop(objects);
        self.event(encoding, if matches!(action, Action::Birth) { "ADDED" } else { "MODIFIED" }, index)
    }

    fn play_actions(self: Arc<Self>, encoding: Encoding) -> impl Stream<Item = Vec<u8>> {
        let actions = stream::once(self.actions.clone().lock_owned());
        let actions =
            actions.flat_map(|held| stream::unfold(held, |mut held| async { Some((held.recv().await?, held)) }));
        actions.flat_map(move |action| {
            let server = self.clone();
            let events = if let Action::VersionBumps(events) | Action::Changes(events) = action { events } else { 1 };
            stream::iter((0..events).map(move |number| server.step(encoding, action, number)))
        })
    }

    fn page(&self, encoding: Encoding, query: &HashMap<String, String>, count: usize, version: u64) -> Vec<u8> {
        let number = |name| query.get(name).map(|text| text.parse().unwrap());
        let only = query.get("fieldSelector").and_then(|selector| selector.strip_prefix("metadata.name="));
        let mut rest = (number("continue").unwrap_or(0)..count)
            .filter(|index| only.is_none_or(|name| name == self.kind.name_of(*index)));
        let objects: Vec<_> = rest.by_ref().take(number("limit").unwrap()).map(|index| self.values(index)).collect();
        let next = rest.next().map(|index| index.to_string()).unwrap_or_default();
        self.encoder.page(encoding, version, &next, &objects)
    }
}

async fn objects(State(server): State<Arc<Server>>, request: Request) -> Response {
    let encoding = Encoding::asked_for(request.headers());
    let query = request.uri().query().unwrap_or_default().as_bytes();
    let query: HashMap<_, _> = url::form_urlencoded::parse(query).into_owned().collect();
    let (count, version) = {
        let objects = server.objects.lock().unwrap();
        (objects.each.len(), objects.version)
    };
    let lister = server.clone();
    let all = stream::iter((0..count).map(move |index| lister.event(encoding, "ADDED", index)));
    let events = if !query.contains_key("watch") {
        return answer(encoding, server.page(encoding, &query, count, version).into());
    } else if query.contains_key("sendInitialEvents") {
        all.chain(stream::iter([server.encoder.end_of_list(encoding, version)])).boxed()
    } else if query.contains_key("resourceVersion") {
        server.resumed.send_modify(|count| *count += 1);
        server.play_actions(encoding).boxed()
    } else {
        all.chain(server.play_actions(encoding)).boxed()
    };
    answer(encoding, Body::from_stream(events.map(Ok::<_, Infallible>)))
}

/// The first namespace's watch has every object. The others' are empty, and stay quiet.
async fn in_namespace(State(server): State<Arc<Server>>, Path(namespace): Path<String>, request: Request) -> Response {
    let is_read_by_name = request.uri().query().unwrap_or_default().contains("metadata.name");
    if namespace == "tenant-000" || is_read_by_name {
        return objects(State(server), request).await;
    }
    let encoding = Encoding::asked_for(request.headers());
    let is_list = request.uri().query().unwrap_or_default().contains("sendInitialEvents");
    if !is_list {
        server.resumed.send_modify(|count| *count += 1);
    }
    let events = stream::iter(is_list.then(|| server.encoder.end_of_list(encoding, 1))).chain(stream::pending());
    answer(encoding, Body::from_stream(events.map(Ok::<_, Infallible>)))
}

fn answer(encoding: Encoding, body: Body) -> Response {
    ([("content-type", encoding.media_type())], body).into_response()
}

/// Serves on a free port of loopback, until the handle is dropped.
async fn serve(router: Router) -> (String, AbortOnDropHandle<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let listener = axum::serve::ListenerExt::tap_io(listener, |stream| stream.set_nodelay(true).unwrap());
    (url, AbortOnDropHandle::new(tokio::spawn(async { axum::serve(listener, router).await.unwrap() })))
}

async fn pass_on(State(server): State<Arc<Server>>, request: Request) -> Response {
    let ((client, real), (head, body)) = (&server.real, request.into_parts());
    let body = to_bytes(body, usize::MAX).await.unwrap();
    let (bytes, began) = (body.len(), Instant::now());
    let request = client.request(head.method.clone(), format!("{real}{}", head.uri)).headers(head.headers);
    let reply = request.body(body).send().await.unwrap();
    if head.method != Method::GET {
        server.writes.lock().unwrap().push(Write { method: head.method, bytes, took: began.elapsed() });
    }
    (reply.status(), reply.headers().clone(), reply.bytes().await.unwrap()).into_response()
}
