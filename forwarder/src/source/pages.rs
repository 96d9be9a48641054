//! Lists, read a page at a time within one memory budget for the whole process.

use std::time::Duration;

use tokio::{
    io::AsyncReadExt,
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};
use watchpost_kubernetes::Error;

use super::{
    WatchError,
    collection::{Body, Collection, Reply},
    page_budget::{MAX_BYTES, PageBudget, SMALL_PAGE_BYTES},
    wire::Page,
};
use crate::object::Version;

/// A page's bytes, with its share of the budget.
#[derive(Default)]
struct Buffer<'a> {
    bytes: Vec<u8>,
    permits: Vec<SemaphorePermit<'a>>,
}

impl<'a> Buffer<'a> {
    async fn reserve(&mut self, room: &'a Semaphore) {
        self.permits.push(room.acquire().await.expect("the budget is never closed"));
    }

    /// Reads on, up to `limit` bytes in all. True if the body ended within it.
    async fn read(&mut self, body: &mut Body, limit: usize, read_timeout: Duration) -> Result<bool, WatchError> {
        let mut allowed = body.take((limit + 1 - self.bytes.len()) as u64);
        let read = timeout(read_timeout, allowed.read_to_end(&mut self.bytes)).await;
        read.map_err(|_| WatchError::Silent)?.map_err(Error::unreachable)?;
        Ok(self.bytes.len() <= limit)
    }
}

/// One snapshot of a collection.
pub(super) struct Pages<'a> {
    collection: &'a Collection<'a>,
    budget: &'a PageBudget,
    size: u32,
    /// The `continue` token of the current page, which is empty for the first.
    current: String,
    /// `None` after the last page.
    next: Option<String>,
    buffer: Buffer<'a>,
}

impl<'a> Pages<'a> {
    pub fn of(collection: &'a Collection<'a>) -> Self {
        Self::with_size(collection, collection.shared.tuning.page_size.get())
    }

    fn with_size(collection: &'a Collection<'a>, size: u32) -> Self {
        let budget = &collection.shared.page_budget;
        Self { collection, budget, size, current: String::new(), next: Some(String::new()), buffer: Buffer::default() }
    }

    pub async fn next(&mut self) -> Result<Option<Page<'_>>, WatchError> {
        let Some(token) = self.next.take() else { return Ok(None) };
        self.current = token;
        while !self.fetch().await? {
            if self.size == 1 {
                return Err(WatchError::TooLong);
            }
            self.size = self.size.div_ceil(4);
        }
        let page = Page::parse(&self.buffer.bytes)?;
        self.next.clone_from(&page.next);
        Ok(Some(page))
    }

    /// Frees the page in hand, which [`Pages::next`] then asks for again.
    pub fn put_back(&mut self) {
        self.buffer = Buffer::default();
        self.next = Some(self.current.clone());
    }

    /// Reads the current page into the buffer. False if it is larger than [`MAX_BYTES`].
    async fn fetch(&mut self) -> Result<bool, WatchError> {
        let read_timeout = self.collection.read_timeout();
        self.buffer = Buffer::default();
        self.buffer.reserve(&self.budget.small).await;
        let Reply { mut body, decoder } = self.collection.page(self.size, &self.current).await?;
        let mut fits = self.buffer.read(&mut body, SMALL_PAGE_BYTES, read_timeout).await?;
        if !fits {
            self.buffer.reserve(&self.budget.large).await;
            fits = self.buffer.read(&mut body, MAX_BYTES, read_timeout).await?;
        }
        if let Some(decoder) = decoder.filter(|_| fits) {
            self.buffer.bytes = decoder.list(&self.buffer.bytes)?;
        }
        Ok(fits)
    }
}

/// The server's present version, for the price of one object's metadata.
pub(super) async fn current_version(collection: &Collection<'_>) -> Result<Version, WatchError> {
    let cheap = collection.cheapest();
    let mut pages = Pages::with_size(&cheap, 1);
    let first = pages.next().await?.ok_or(WatchError::CutShort)?;
    Ok(first.version)
}
