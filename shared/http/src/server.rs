//! An HTTP server whose memory no caller can grow, for the forwarder's probes and for `serve`.
//!
//! `axum::serve` has no limit on the size of a header, on the time to send it, or on connections. This server limits
//! all three. At the connection limit it closes the oldest connection that has no request being handled, so that
//! callers who never finish can't keep a probe out.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use axum::Router;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::{GracefulShutdown, Watcher},
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    task::{JoinHandle, yield_now},
    time::sleep,
};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

/// Several times the largest legitimate header: a signed token, and an event's attributes.
const MAX_HEADER_BYTES: usize = 32 << 10;
/// This timeout also closes a connection that stays idle.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
/// The wait before another try, when there is no room or no file descriptor for a connection.
const PAUSE: Duration = Duration::from_millis(50);

/// Serves until `stop`, and then finishes the requests in hand.
pub async fn serve(listener: TcpListener, routes: Router, max_connections: usize, stop: &CancellationToken) {
    let shutdown = GracefulShutdown::new();
    let mut open = VecDeque::new();
    let accepting = async {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    make_room(&mut open, max_connections).await;
                    open.push_back(Connection::spawn(stream, routes.clone(), shutdown.watcher()));
                    // Lets this connection's request be read before a flood of newer ones makes it the oldest, which is
                    // closed first.
                    yield_now().await;
                }
                Err(error) => {
                    tracing::debug!(%error, "can't accept a connection");
                    sleep(PAUSE).await;
                }
            }
        }
    };
    stop.run_until_cancelled(accepting).await;
    drop(listener);
    shutdown.shutdown().await;
}

/// Closes idle connections, oldest first, until there is room for one more. Waits if all of them are busy.
async fn make_room(open: &mut VecDeque<Connection>, max_connections: usize) {
    loop {
        open.retain(|connection| !connection.task.is_finished());
        if open.len() < max_connections {
            return;
        }
        match open.iter().position(Connection::is_idle) {
            Some(oldest) => drop(open.remove(oldest)),
            None => sleep(PAUSE).await,
        }
    }
}

/// An open connection, which is closed when this value is dropped.
struct Connection {
    task: JoinHandle<()>,
    /// Has one permit, which is taken while a request is being handled.
    idle: Arc<Semaphore>,
}

impl Connection {
    fn spawn(stream: TcpStream, routes: Router, shutdown: Watcher) -> Self {
        let idle = Arc::new(Semaphore::new(1));
        let turns = idle.clone();
        let service = service_fn(move |request| {
            let busy = turns.clone().try_acquire_owned();
            let answer = routes.clone().oneshot(request);
            async move {
                let response = answer.await;
                drop(busy);
                response
            }
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(MAX_HEADER_BYTES);
        let served = shutdown.watch(http.serve_connection(TokioIo::new(stream), service));
        // A failed connection is the client's problem, so its error is ignored.
        let task = tokio::spawn(async move { served.await.unwrap_or_default() });
        Self { task, idle }
    }

    fn is_idle(&self) -> bool {
        self.idle.available_permits() > 0
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}
