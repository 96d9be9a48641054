//! The replay server's protobuf. Kubernetes' own encoder makes each template, and this fills in its placeholders.

use std::{
    io::Write,
    process::{Command, Stdio},
};

use serde_json::Value;
use watchpost_lab::binary;

use crate::objects::{Kind, PLACEHOLDER, Template, Values};

/// A part of a message. Lengths come before their fields, so they are known only once the placeholders are filled.
enum Part {
    /// Fields that hold no placeholder, already encoded.
    Fixed(Vec<u8>),
    Text {
        number: u64,
        template: Template,
    },
    Message {
        number: u64,
        parts: Vec<Part>,
    },
}

pub struct ProtobufTemplate(Vec<Part>);

impl ProtobufTemplate {
    pub fn of(kind: Kind) -> Self {
        let object = kind.object();
        let mut command = Command::new(binary("to-protobuf"));
        let mut encoder = command.arg(kind.name()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        encoder.stdin.take().unwrap().write_all(object.to_string().as_bytes()).unwrap();
        let output = encoder.wait_with_output().unwrap();
        assert!(output.status.success(), "the template is no {}", kind.name());
        Self(parts(&output.stdout, &object))
    }

    pub fn fill(&self, values: &Values) -> Vec<u8> {
        fill(&self.0, values)
    }
}

/// On the wire a text looks like a message, so `object`, the same template as JSON, tells them apart.
fn parts(mut message: &[u8], object: &Value) -> Vec<Part> {
    let mut parts = Vec::new();
    while !message.is_empty() {
        let start = message;
        let tag = take_varint(&mut message);
        let number_or_length = take_varint(&mut message);
        let has_length = tag & 0b111 == 2;
        let length = if has_length { number_or_length.try_into().unwrap() } else { 0 };
        let content = message.split_off(..length).unwrap();

        let number = tag >> 3;
        let text = String::from_utf8_lossy(content);
        parts.push(if !text.contains(PLACEHOLDER) {
            Part::Fixed(start[..start.len() - message.len()].into())
        } else if has_text(object, &text) {
            Part::Text { number, template: Template::of_text(&text) }
        } else {
            Part::Message { number, parts: self::parts(content, object) }
        });
    }
    parts
}

fn has_text(value: &Value, text: &str) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(|field| has_text(field, text)),
        Value::Array(items) => items.iter().any(|item| has_text(item, text)),
        _ => value == text,
    }
}

fn fill(parts: &[Part], values: &Values) -> Vec<u8> {
    let mut message = Vec::new();
    for part in parts {
        match part {
            Part::Fixed(bytes) => message.extend_from_slice(bytes),
            Part::Text { number, template } => message.append(&mut field(*number, template.fill(values))),
            Part::Message { number, parts } => message.append(&mut field(*number, fill(parts, values))),
        }
    }
    message
}

/// A field that holds a text or a message.
pub fn field(number: u64, content: impl AsRef<[u8]>) -> Vec<u8> {
    let content = content.as_ref();
    [&varint(number << 3 | 2), &varint(content.len() as u64), content].concat()
}

/// A message as it stands alone, with its type.
pub fn wrapped(kind: &str, message: &[u8]) -> Vec<u8> {
    let of_type = [field(1, "v1"), field(2, kind)].concat();
    [b"k8s\0".to_vec(), field(1, of_type), field(2, message), field(3, ""), field(4, "")].concat()
}

/// One event of a watch, after its length.
pub fn frame(event_type: &str, wrapped: &[u8]) -> Vec<u8> {
    let event = [field(1, event_type), field(2, field(1, wrapped))].concat();
    [&u32::try_from(event.len()).unwrap().to_be_bytes()[..], &event].concat()
}

pub fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number.to_le_bytes()[0] | 0x80);
        number >>= 7;
    }
    bytes.push(number.to_le_bytes()[0]);
    bytes
}

fn take_varint(bytes: &mut &[u8]) -> u64 {
    let length = bytes.iter().position(|byte| *byte < 0x80).unwrap() + 1;
    bytes.split_off(..length).unwrap().iter().rfold(0, |number, byte| number << 7 | u64::from(byte & 0x7f))
}
