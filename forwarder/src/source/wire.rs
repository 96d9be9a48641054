//! The API server's watch lines and pages, cut into objects without reading what is in them.

mod cursor;
#[cfg(test)]
mod tests;

use serde::{Deserialize, de::Error as _};
use serde_json::Error;

use crate::object::Version;
use cursor::Cursor;

/// One line of a watch.
#[derive(Debug, PartialEq)]
pub(crate) enum Frame<'a> {
    Added(&'a [u8]),
    Modified(&'a [u8]),
    Deleted(&'a [u8]),
    Bookmark {
        version: Version,
        ends_list: bool,
    },
    /// With a `Status`.
    Error(&'a [u8]),
}

impl<'a> Frame<'a> {
    pub fn parse(line: &'a [u8]) -> Result<Self, Error> {
        // Fast path for the API server's exact formatting. It avoids scanning for the object's end, which takes as long
        // as parsing the object.
        let object_after = |start: &[u8]| line.strip_prefix(start)?.strip_suffix(b"}\n");
        if let Some(object) = object_after(br#"{"type":"MODIFIED","object":"#) {
            return Ok(Self::Modified(object));
        }
        if let Some(object) = object_after(br#"{"type":"ADDED","object":"#) {
            return Ok(Self::Added(object));
        }

        let mut frame_type: Option<String> = None;
        let mut object = None;
        Cursor::read_fields(line, |key, cursor| {
            let value = cursor.value()?;
            match key {
                "type" => frame_type = serde_json::from_slice(value)?,
                "object" => object = Some(value),
                _ => {}
            }
            Ok(())
        })?;
        let object = object.ok_or_else(|| Error::missing_field("object"))?;
        match frame_type.as_deref() {
            Some("ADDED") => Ok(Self::Added(object)),
            Some("MODIFIED") => Ok(Self::Modified(object)),
            Some("DELETED") => Ok(Self::Deleted(object)),
            Some("BOOKMARK") => Self::bookmark(object),
            Some("ERROR") => Ok(Self::Error(object)),
            _ => Err(Error::custom("a watch event of no known type")),
        }
    }

    fn bookmark(object: &[u8]) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Bookmark {
            metadata: ListMeta,
        }
        let Bookmark { metadata } = serde_json::from_slice(object)?;
        let ends_list = metadata.annotations["k8s.io/initial-events-end"] == "true";
        Ok(Self::Bookmark { version: metadata.resource_version, ends_list })
    }
}

/// One page of a list.
#[derive(Debug)]
pub(crate) struct Page<'a> {
    pub version: Version,
    /// The `continue` token for the next page, if there is one. A page may be empty with more to come.
    pub next: Option<String>,
    pub items: Vec<&'a [u8]>,
}

impl<'a> Page<'a> {
    pub fn parse(json: &'a [u8]) -> Result<Self, Error> {
        let mut metadata: Option<ListMeta> = None;
        let mut items = None;
        Cursor::read_fields(json, |key, cursor| {
            match key {
                "metadata" => metadata = serde_json::from_slice(cursor.value()?)?,
                "items" => items = Some(cursor.elements()?),
                _ => _ = cursor.value()?,
            }
            Ok(())
        })?;
        // Both are required, so that some other JSON is never taken for an empty list.
        let metadata = metadata.ok_or_else(|| Error::missing_field("metadata"))?;
        let items = items.ok_or_else(|| Error::missing_field("items"))?;
        let next = Some(metadata.r#continue).filter(|token| !token.is_empty());
        Ok(Self { version: metadata.resource_version, next, items })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListMeta {
    resource_version: Version,
    #[serde(default)]
    r#continue: String,
    #[serde(default)]
    annotations: serde_json::Value,
}
