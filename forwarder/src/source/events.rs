//! The events of one watch request, read one at a time and in bounded memory.

use std::time::Duration;

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt},
    time::timeout,
};
use watchpost_kubernetes::Error;

use super::{
    WatchError,
    collection::{Body, Reply},
    page_budget::MAX_BYTES,
    wire::Frame,
};

/// A buffer that grew past this for one large object is given back.
const KEPT_BUFFER_BYTES: usize = 256 << 10;

pub(super) struct Events<'a> {
    reply: Reply<'a>,
    read_timeout: Duration,
    /// The latest event as protobuf, and as JSON.
    frame: Vec<u8>,
    line: Vec<u8>,
}

impl<'a> Events<'a> {
    pub fn of(reply: Reply<'a>, read_timeout: Duration) -> Self {
        Self { reply, read_timeout, frame: Vec::new(), line: Vec::new() }
    }

    pub fn are_protobuf(&self) -> bool {
        self.reply.decoder.is_some()
    }

    /// The next event, or `None` when the server ends the request.
    pub async fn next(&mut self) -> Result<Option<Frame<'_>>, WatchError> {
        for buffer in [&mut self.frame, &mut self.line] {
            buffer.clear();
            buffer.shrink_to(KEPT_BUFFER_BYTES);
        }
        let has_event = timeout(self.read_timeout, self.read()).await.map_err(|_| WatchError::Silent)??;
        Ok(if has_event { Some(Frame::parse(&self.line)?) } else { None })
    }

    /// Fills `line`. False at the end of the request.
    async fn read(&mut self) -> Result<bool, WatchError> {
        let Reply { body, decoder } = &mut self.reply;
        if body.fill_buf().await.map_err(Error::unreachable)?.is_empty() {
            return Ok(false);
        }
        match decoder {
            None => read_line(body, &mut self.line).await?,
            Some(decoder) => {
                read_frame(body, &mut self.frame).await?;
                decoder.watch_event(&self.frame, &mut self.line)?;
            }
        }
        Ok(true)
    }
}

async fn read_line(body: &mut Body, line: &mut Vec<u8>) -> Result<(), WatchError> {
    match body.take(MAX_BYTES as u64 + 1).read_until(b'\n', line).await.map_err(Error::unreachable)? {
        length if length > MAX_BYTES => Err(WatchError::TooLong),
        _ if !line.ends_with(b"\n") => Err(WatchError::CutShort),
        _ => Ok(()),
    }
}

/// A frame begins with its length, in four bytes.
async fn read_frame(body: &mut Body, frame: &mut Vec<u8>) -> Result<(), WatchError> {
    let length = body.read_u32().await.map_err(|_| WatchError::CutShort)? as usize;
    if length > MAX_BYTES {
        return Err(WatchError::TooLong);
    }
    frame.reserve(length);
    let read = body.take(length as u64).read_to_end(frame).await.map_err(Error::unreachable)?;
    if read < length { Err(WatchError::CutShort) } else { Ok(()) }
}
