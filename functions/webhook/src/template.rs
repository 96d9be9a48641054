//! Templates as a hook has them.

pub(crate) use watchpost_expression::{Part, as_text};
use watchpost_expression::{Scope, Site};

use crate::variables::TEMPLATE;

pub(crate) type Template = watchpost_expression::Template<InHook>;
pub(crate) type Body = watchpost_expression::Body<InHook>;

#[derive(Clone)]
pub(crate) struct InHook;

impl Site for InHook {
    const SCOPE: Scope = TEMPLATE;
}
