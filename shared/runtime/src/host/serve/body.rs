//! Reads requests' bodies, within one budget for all of them.

use std::time::Duration;

use axum::{body::Body, http::StatusCode};
use futures::StreamExt;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use super::BadRequest;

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

    pub async fn read(&self, body: Body) -> Result<BufferedBody<'_>, BadRequest> {
        let late = |_| BadRequest::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time");
        timeout(TIMEOUT, self.read_to_end(body)).await.map_err(late)?
    }

    async fn read_to_end(&self, body: Body) -> Result<BufferedBody<'_>, BadRequest> {
        let mut chunks = body.into_data_stream();
        let mut buffered = BufferedBody { bytes: Vec::new(), permits: Vec::new() };
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| BadRequest::new(StatusCode::BAD_REQUEST, "the body was cut short"))?;
            let length = buffered.bytes.len() + chunk.len();
            if length > MAX_BYTES {
                return Err(BadRequest::new(StatusCode::PAYLOAD_TOO_LARGE, "the body is past the limit of 16 MiB"));
            }
            // In whole blocks, so that a body of tiny chunks doesn't make as many permits.
            while length > OWN_BYTES * (buffered.permits.len() + 1) {
                buffered.permits.push(self.reserve_block()?);
            }
            buffered.bytes.extend(chunk);
        }
        Ok(buffered)
    }

    fn reserve_block(&self) -> Result<SemaphorePermit<'_>, BadRequest> {
        let busy = |_| BadRequest::new(StatusCode::SERVICE_UNAVAILABLE, "too many large bodies are in hand; try again");
        self.0.try_acquire().map_err(busy)
    }
}
