//! Reads requests' bodies, within one budget for all of them.

use std::time::Duration;

use axum::{body::Body, http::StatusCode};
use futures::StreamExt;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use super::BadCall;

/// Pub/Sub's largest message, in base64.
const MAX_BYTES: usize = 16 << 20;
const SHARED_BYTES: usize = 2 * MAX_BYTES;
/// This much of each body is outside the budget, so that large ones can't keep ordinary events out.
const OWN_BYTES: usize = 64 << 10;
const TIMEOUT: Duration = Duration::from_secs(30);

/// The memory that all request bodies share, as one permit for each block of `OWN_BYTES`.
pub(super) struct Budget(Semaphore);

/// A whole body, which counts against the budget until it is dropped.
pub(super) struct BufferedBody<'a> {
    pub bytes: Vec<u8>,
    permits: Vec<SemaphorePermit<'a>>,
}

impl Budget {
    pub fn new() -> Self {
        Self(Semaphore::new(SHARED_BYTES / OWN_BYTES))
    }

    pub async fn read(&self, body: Body) -> Result<BufferedBody<'_>, BadCall> {
        let late = |_| BadCall::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time");
        timeout(TIMEOUT, self.read_to_end(body)).await.map_err(late)?
    }

    async fn read_to_end(&self, body: Body) -> Result<BufferedBody<'_>, BadCall> {
        let mut chunks = body.into_data_stream();
        let mut in_hand = BufferedBody { bytes: Vec::new(), permits: Vec::new() };
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| BadCall::new(StatusCode::BAD_REQUEST, "the body was cut short"))?;
            let length = in_hand.bytes.len() + chunk.len();
            if length > MAX_BYTES {
                return Err(BadCall::new(StatusCode::PAYLOAD_TOO_LARGE, "the body is past the limit of 16 MiB"));
            }
            // In whole blocks, so that a body of tiny chunks doesn't make as many permits.
            while length > OWN_BYTES * (in_hand.permits.len() + 1) {
                in_hand.permits.push(self.reserve_block()?);
            }
            in_hand.bytes.extend(chunk);
        }
        Ok(in_hand)
    }

    fn reserve_block(&self) -> Result<SemaphorePermit<'_>, BadCall> {
        let busy = |_| BadCall::new(StatusCode::SERVICE_UNAVAILABLE, "too many large bodies are in hand; try again");
        self.0.try_acquire().map_err(busy)
    }
}
