//! What the API server wraps objects in: watch events, lists and statuses.

use watchpost_event::{FieldPath, Step};

use crate::{
    Error,
    json::Writer,
    selection::Message,
    table::{self, releases},
    wire::Fields,
};

/// The first bytes of every object that stands alone.
const MAGIC: &[u8] = b"k8s\0";
const METADATA_ONLY: &str = "meta.k8s.io/v1/PartialObjectMetadata";

/// Reads the objects of one kind, from one release of Kubernetes.
#[derive(Debug)]
pub struct Reader {
    object: Message,
    /// What a `BOOKMARK` event needs of its object.
    bookmark: Message,
}

impl Reader {
    /// `minor` is the server's minor version, such as 34.
    pub fn new(api_version: &str, kind: &str, minor: u32, paths: &[FieldPath]) -> Result<Self, Error> {
        Self::compile(&format!("{api_version}/{kind}"), minor, paths)
    }

    /// Reads the `PartialObjectMetadata` that the server can give for any kind. Paths outside `metadata` are ignored.
    pub fn of_metadata(minor: u32, paths: &[FieldPath]) -> Result<Self, Error> {
        let in_metadata: Vec<_> = paths.iter().filter(|path| path.starts_with(&["metadata"])).cloned().collect();
        Self::compile(METADATA_ONLY, minor, &in_metadata)
    }

    fn compile(name: &str, minor: u32, paths: &[FieldPath]) -> Result<Self, Error> {
        let is_in_release = table::message(name, minor).is_some_and(|(_, rows)| !rows.is_empty());
        if !is_in_release || !releases().contains(&minor) {
            return Err(Error::UnknownKind);
        }
        // An object's own type is in its envelope, and the caller knows it anyway.
        let is_in_object = |path: &&FieldPath| !path.starts_with(&["apiVersion"]) && !path.starts_with(&["kind"]);
        let paths = paths.iter().filter(is_in_object).map(|path| path.steps().to_vec()).collect();
        let of_bookmark = ["resourceVersion", "annotations"].map(|key| keys(&["metadata", key]));
        Ok(Self {
            object: Message::compile(name, minor, &paths)?,
            bookmark: Message::compile(name, minor, &of_bookmark.into())?,
        })
    }

    /// Appends one object.
    pub fn object(&self, wrapped: &[u8], json: &mut Vec<u8>) -> Result<(), Error> {
        Writer(json).message(&self.object, unwrap(wrapped)?)
    }

    /// Appends the line that a JSON watch would have for a frame. The frame comes without its four bytes of length.
    pub fn watch_event(&self, frame: &[u8], json: &mut Vec<u8>) -> Result<(), Error> {
        let mut event = Fields::of(frame)?;
        let event_type = event.bytes(1)?;
        let object = unwrap(Fields::of(event.bytes(2)?)?.bytes(1)?)?;

        let mut writer = Writer(json);
        writer.push(r#"{"type":"#);
        writer.text(event_type);
        writer.push(r#","object":"#);
        match event_type {
            b"BOOKMARK" => writer.message(&self.bookmark, object)?,
            b"ERROR" => writer.message(&status()?, object)?,
            _ => writer.message(&self.object, object)?,
        }
        writer.push("}\n");
        Ok(())
    }

    /// Appends one page of a list.
    pub fn list(&self, wrapped: &[u8], json: &mut Vec<u8>) -> Result<(), Error> {
        // Any other message might pass for a list with no items.
        let kind = Fields::of(Fields::of(envelope(wrapped)?)?.bytes(1)?)?.bytes(2)?;
        let item_kind = self.object.name.rsplit('/').next().unwrap_or_default();
        if kind.strip_suffix(b"List") != Some(item_kind.as_bytes()) {
            return Err(Error::Malformed("it is no list of the expected kind"));
        }
        let mut list = Fields::of(unwrap(wrapped)?)?;
        let mut metadata = Fields::of(list.bytes(1)?)?;

        let mut writer = Writer(json);
        writer.push(r#"{"metadata":{"resourceVersion":"#);
        writer.text(metadata.bytes(2)?);
        writer.push(r#","continue":"#);
        writer.text(metadata.bytes(3)?);
        writer.push(r#"},"items":["#);
        while let Some(item) = list.take(2)? {
            writer.separate()?;
            writer.message(&self.object, item.bytes()?)?;
        }
        writer.push("]}");
        Ok(())
    }
}

/// The message and the code of a refusal, or `None` if the body is no protobuf.
pub fn status_as_json(wrapped: &[u8]) -> Option<Vec<u8>> {
    let mut json = Vec::new();
    Writer(&mut json).message(&status().ok()?, unwrap(wrapped).ok()?).ok()?;
    Some(json)
}

fn status() -> Result<Message, Error> {
    Message::compile("meta.k8s.io/v1/Status", *releases().end(), &vec![keys(&["message"]), keys(&["code"])])
}

fn keys(names: &[&str]) -> Vec<Step> {
    names.iter().map(|name| Step::Key((*name).into())).collect()
}

/// A `runtime.Unknown`, which has an object's type and then its bytes.
fn envelope(wrapped: &[u8]) -> Result<&[u8], Error> {
    wrapped.strip_prefix(MAGIC).ok_or(Error::Malformed("it does not begin as Kubernetes' protobuf does"))
}

fn unwrap(wrapped: &[u8]) -> Result<&[u8], Error> {
    let object = Fields::of(envelope(wrapped)?)?.find(2)?;
    object.ok_or(Error::Malformed("its envelope is empty"))?.bytes()
}
