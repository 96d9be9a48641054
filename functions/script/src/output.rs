//! Copies what a program prints to our log, bounded, and without the secrets that we gave it.

use std::{cmp::Reverse, mem};

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tracing::{info, warn};

/// The most that a program may print on each stream. A program that prints more is stopped.
pub(crate) const MAX_MIB: u64 = 4;
const MAX_LOGGED_LINES: usize = 200;
const MAX_LOGGED_BYTES_OF_A_LINE: usize = 2000;
/// Shorter secrets are not hidden, because that would hide ordinary words too.
const MIN_HIDDEN_BYTES: usize = 6;

/// A stream passed [`MAX_MIB`].
#[derive(Clone)]
pub(crate) struct TooMuchOutput;

/// Where the output of one run goes.
pub(crate) struct Log<'a> {
    script: &'a str,
    event_id: &'a str,
    /// The secrets to hide, longest first, since one may contain another.
    hidden: Vec<String>,
}

impl<'a> Log<'a> {
    pub fn new(script: &'a str, event_id: &'a str) -> Self {
        Self { script, event_id, hidden: Vec::new() }
    }

    /// Output is logged a line at a time, so each line of a secret is hidden on its own.
    pub fn hide(&mut self, secret: &str) {
        let lines = secret.lines().map(str::trim).filter(|line| line.len() >= MIN_HIDDEN_BYTES);
        self.hidden.extend(lines.map(Into::into));
        self.hidden.sort_by_key(|line| Reverse(line.len()));
    }

    pub fn hide_credentials_in(&mut self, kubeconfig: &str) {
        let kubeconfig: Value = serde_json::from_str(kubeconfig).unwrap_or_default();
        for key in ["client-key-data", "password", "token"] {
            self.hide(kubeconfig["users"][0]["user"][key].as_str().unwrap_or_default());
        }
    }

    /// Prepares a line for the log. Secrets are hidden before it is truncated, since half a secret would not be
    /// matched.
    pub fn presentable(&self, line: &[u8]) -> String {
        let mut text = String::from_utf8_lossy(line.trim_ascii_end()).into_owned();
        for secret in &self.hidden {
            text = text.replace(secret, "HIDDEN");
        }
        if text.len() > MAX_LOGGED_BYTES_OF_A_LINE {
            text.truncate(text.floor_char_boundary(MAX_LOGGED_BYTES_OF_A_LINE));
            text.push('…');
        }
        text
    }

    /// Logs a stream until it ends, and keeps its latest non-blank line in `last_line`.
    pub async fn follow(
        &self,
        stream: &str,
        pipe: impl AsyncRead + Unpin,
        last_line: &mut Vec<u8>,
    ) -> Result<(), TooMuchOutput> {
        let Self { script, event_id: id, .. } = self;
        let mut reader = BufReader::new(pipe.take((MAX_MIB << 20) + 1));
        let mut line = Vec::new();
        let mut count = 0;
        while let Ok(1..) = reader.read_until(b'\n', &mut line).await {
            if !line.trim_ascii().is_empty() {
                count += 1;
                if count <= MAX_LOGGED_LINES {
                    info!(script, id, stream, line = self.presentable(&line), "printed");
                } else if count == MAX_LOGGED_LINES + 1 {
                    warn!(script, id, stream, "the lines after the first {MAX_LOGGED_LINES} are not logged");
                }
                mem::swap(&mut line, last_line);
            }
            line.clear();
        }
        if reader.get_ref().limit() == 0 { Err(TooMuchOutput) } else { Ok(()) }
    }
}
