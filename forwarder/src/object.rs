//! Identities and versions, kept small: the outbox and the tracker's indexes may hold one for every object.

use std::{borrow::Borrow, cmp::Ordering, fmt};

use arcstr::ArcStr;
use serde::{Deserialize, Serialize};
use watchpost_event::{Identity, digest};

use crate::ids::RouteId;

/// What a group's id has in place of a uid.
const GROUP: &str = "group";
/// A group's key comes from an object, and a longer one is cut.
const MAX_KEY_BYTES: usize = 320;

/// One object on one route.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    pub route: RouteId,
    pub object: ObjectId,
}

impl Key {
    /// A key below every object's, at which to begin a search.
    pub fn lowest() -> Self {
        Self { route: 0.into(), object: ObjectId::before_all_in(None) }
    }

    /// Another object on the same route.
    pub fn with(&self, object: ObjectId) -> Self {
        Self { route: self.route, object }
    }
}

/// `NAMESPACE/NAME/UID` in one allocation, which the tracker and the outbox share. Sorting by it keeps
/// namespaces and namesakes together. No part can hold a slash. Its pointer is half the size of an `Arc<str>`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ObjectId(ArcStr);

impl ObjectId {
    pub fn of(Identity { namespace, name, uid, .. }: &Identity) -> Self {
        Self([namespace.as_deref().unwrap_or_default(), name, uid].join("/").into())
    }

    /// The id of a group, whose name is its key with each slash escaped.
    pub fn of_group(namespace: Option<&str>, key: &str) -> Self {
        let mut key = key.to_owned();
        if key.len() > MAX_KEY_BYTES {
            let hash = digest([&key]);
            key.replace_range(key.floor_char_boundary(MAX_KEY_BYTES - hash.len()).., &hash);
        }
        let name = key.replace('%', "%25").replace('/', "%2F");
        Self([namespace.unwrap_or_default(), &name, GROUP].join("/").into())
    }

    /// The key of the group that has this id. `None` for an object.
    pub fn group_key(&self) -> Option<String> {
        (self.uid() == GROUP).then(|| self.name().replace("%2F", "/").replace("%25", "%"))
    }

    /// An id with no uid, which stands for whichever object has the name.
    pub fn named(namespace: Option<&str>, name: &str) -> Self {
        Self(format!("{}/{name}/", namespace.unwrap_or_default()).into())
    }

    /// A bound for ranges: it sorts just before the objects of a namespace, or before all.
    pub fn before_all_in(namespace: Option<&str>) -> Self {
        Self(namespace.map(|namespace| format!("{namespace}/")).unwrap_or_default().into())
    }

    /// A bound for ranges, which sorts just before every id with this namespace and name.
    pub fn before_namesakes(&self) -> Self {
        Self(self.without_uid().into())
    }

    fn part(&self, position: usize) -> &str {
        self.0.splitn(3, '/').nth(position).unwrap_or_default()
    }

    pub fn namespace(&self) -> Option<&str> {
        Some(self.part(0)).filter(|namespace| !namespace.is_empty())
    }

    pub fn name(&self) -> &str {
        self.part(1)
    }

    pub fn uid(&self) -> &str {
        self.part(2)
    }

    pub fn identity(&self, api_version: &str, kind: &str, version: &Version) -> Identity {
        Identity {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: self.namespace().map(Into::into),
            name: self.name().into(),
            uid: self.uid().into(),
            resource_version: version.to_string(),
        }
    }

    /// The `NAMESPACE/NAME/` prefix, which all objects with this name share.
    pub fn without_uid(&self) -> &str {
        self.split_uid().0
    }

    /// [`ObjectId::without_uid`] and [`ObjectId::uid`].
    pub fn split_uid(&self) -> (&str, &str) {
        self.0.split_at(self.0.len() - self.uid().len())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<String> for ObjectId {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl Borrow<str> for ObjectId {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// A `resourceVersion`. Those of built-in kinds and CRDs are ordered numbers; an aggregated API's
/// may be anything, and then only equality holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub(crate) enum Version {
    Number(u64),
    Opaque(Box<str>),
}

impl Default for Version {
    fn default() -> Self {
        Self::Number(0)
    }
}

impl From<&str> for Version {
    fn from(text: &str) -> Self {
        match text.parse() {
            // A version goes back to the server exactly as it came, which a number with a leading `0` or `+` would not.
            Ok(number) if !text.starts_with(['0', '+']) => Self::Number(number),
            _ => Self::Opaque(text.into()),
        }
    }
}

impl From<String> for Version {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => Some(a.cmp(b)),
            _ => (self == other).then_some(Ordering::Equal),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Opaque(text) => text.fmt(f),
        }
    }
}
