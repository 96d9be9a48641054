/// A call to a cloud that did not succeed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The service said no.
    #[error("{message} (HTTP {code})")]
    Refused {
        /// The HTTP status.
        code: u16,
        /// The service's own words.
        message: String,
    },
    /// Any other failure, with its chain of causes. Worth retrying.
    #[error(transparent)]
    Failed(#[from] anyhow::Error),
}
