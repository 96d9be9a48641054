//! The memory that all lists share.

use tokio::sync::Semaphore;

/// The most that one watch line or one page may hold. etcd stores no object above about 1.5 MiB.
pub(crate) const MAX_BYTES: usize = 16 << 20;
pub(crate) const SMALL_PAGE_BYTES: usize = 256 << 10;
const SMALL_PAGES: usize = 32;

/// Room for 32 small pages, one of which may grow to [`MAX_BYTES`]: 24 MiB in all.
///
/// A page's size shows only as it arrives. The page that may grow waits for nothing more, so none waits for ever.
pub(crate) struct PageBudget {
    pub small: Semaphore,
    pub large: Semaphore,
}

impl Default for PageBudget {
    fn default() -> Self {
        Self { small: Semaphore::new(SMALL_PAGES), large: Semaphore::new(1) }
    }
}
