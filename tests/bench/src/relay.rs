//! A TCP relay that adds up how long its server keeps callers waiting, and how much it sends them.

use std::{
    io,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};
use tokio_util::task::AbortOnDropHandle;

/// All connections share one stopwatch, so that overlapping waits count once.
#[derive(Default)]
struct Stopwatch {
    asked: Option<Instant>,
    waited: Duration,
    bytes_answered: usize,
}

pub struct Relay {
    pub url: String,
    stopwatch: Arc<Mutex<Stopwatch>>,
    _task: AbortOnDropHandle<()>,
}

impl Relay {
    pub async fn to(url: &str) -> Self {
        let (scheme, server) = url.split_once("://").unwrap();
        let (listener, stopwatch) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Mutex<_>>::default());
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let (server, shared) = (server.to_owned(), stopwatch.clone());
        let task = tokio::spawn(async move {
            while let Ok((caller, _)) = listener.accept().await {
                tokio::spawn(pass(caller, TcpStream::connect(&server).await.unwrap(), shared.clone()));
            }
        });
        Self { url, stopwatch, _task: AbortOnDropHandle::new(task) }
    }

    /// The bytes that the server has sent since the last call of [`Relay::waited`].
    pub fn bytes_answered(&self) -> usize {
        self.stopwatch.lock().unwrap().bytes_answered
    }

    /// Returns the total time that callers waited, and resets the counts. Each wait runs from the last byte of a
    /// request to the first byte of its response.
    pub fn waited(&self) -> Duration {
        std::mem::take(&mut *self.stopwatch.lock().unwrap()).waited
    }
}

async fn pass(mut caller: TcpStream, mut server: TcpStream, stopwatch: Arc<Mutex<Stopwatch>>) -> io::Result<()> {
    caller.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut question, mut answer) = (vec![0; 1 << 14], vec![0; 1 << 14]);
    loop {
        tokio::select! {
            length = caller.read(&mut question) => {
                let length @ 1.. = length? else { return Ok(()) };
                stopwatch.lock().unwrap().asked = Some(Instant::now());
                server.write_all(&question[..length]).await?;
            }
            length = server.read(&mut answer) => {
                let length @ 1.. = length? else { return Ok(()) };
                stopwatch.lock().unwrap().answered(length);
                caller.write_all(&answer[..length]).await?;
            }
        }
    }
}

impl Stopwatch {
    fn answered(&mut self, bytes: usize) {
        self.bytes_answered += bytes;
        self.waited += self.asked.take().map_or(Duration::ZERO, |asked| asked.elapsed());
    }
}
