//! Bad input. The end-to-end tests compare good input with Kubernetes' own fixtures, and with a real server.

use proptest::{prelude::*, sample::Index};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use watchpost_event::FieldPath;

use crate::{Error, Reader};

fn varint(mut number: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number.to_le_bytes()[0] | 0x80);
        number >>= 7;
    }
    bytes.push(number.to_le_bytes()[0]);
    bytes
}

fn field(number: usize, content: impl AsRef<[u8]>) -> Vec<u8> {
    let content = content.as_ref();
    [&varint(number << 3 | 2), &varint(content.len()), content].concat()
}

fn wrapped(kind: &str, message: &[u8]) -> Vec<u8> {
    [b"k8s\0".to_vec(), field(1, field(2, kind)), field(2, message)].concat()
}

fn pod(more_metadata: &[u8]) -> Vec<u8> {
    let time = [0x08, 0x80, 0xe1, 0xeb, 0x17, 0x10, 0x00];
    let label = [field(1, "team"), field(2, "blue")].concat();
    let metadata = [field(1, "web"), field(3, ""), field(8, time), field(11, label), more_metadata.to_vec()].concat();
    let container = [field(1, "app"), field(2, "web:1"), field(3, "sh"), field(8, "")].concat();
    [field(1, metadata), field(2, field(2, container))].concat()
}

fn frame(object: &[u8]) -> Vec<u8> {
    [field(1, "MODIFIED"), field(2, field(1, wrapped("Pod", object)))].concat()
}

fn list(objects: &[Vec<u8>]) -> Vec<u8> {
    let items = objects.iter().flat_map(|object| field(2, object));
    wrapped("PodList", &field(1, field(2, "7")).into_iter().chain(items).collect::<Vec<_>>())
}

fn reader(paths: &str) -> Result<Reader, Error> {
    Reader::new("v1", "Pod", 34, &paths.split(' ').map(|path| path.parse().unwrap()).collect::<Vec<FieldPath>>())
}

fn read(paths: &str, object: &[u8]) -> Result<Value, Error> {
    let mut json = Vec::new();
    reader(paths)?.object(&wrapped("Pod", object), &mut json)?;
    Ok(serde_json::from_slice(&json).unwrap())
}

#[test]
fn an_unknown_field_matters_only_where_a_path_might_reach_it() {
    let newer = pod(&field(99, "new"));
    let unknown = Err(Error::UnknownField { message: "meta.k8s.io/v1/ObjectMeta", number: 99 });
    assert_eq!(read("metadata.name", &newer), Ok(json!({"metadata": {"name": "web"}})));
    assert_eq!(read("metadata", &newer), unknown);
    assert_eq!(read("metadata.novelty", &newer), unknown);
    assert_eq!(read("metadata.novelty", &pod(&[])), Ok(json!({"metadata": {}})));
}

#[test]
fn what_protobuf_lacks_is_refused_before_any_request() {
    let refusal = |api_version, kind, minor, path: &[&str]| {
        Reader::new(api_version, kind, minor, &[FieldPath::of(path.iter().copied())]).unwrap_err()
    };
    assert_eq!(refusal("example.org/v1", "Widget", 34, &["spec"]), Error::UnknownKind);
    assert_eq!(refusal("v1", "Pod", 99, &["spec"]), Error::UnknownKind);
    assert_eq!(refusal("resource.k8s.io/v1", "DeviceClass", 30, &["spec"]), Error::UnknownKind);
    assert_eq!(refusal("v1", "Pod", 34, &[]), Error::OnlyInJson("apiVersion"));
    // The server gives each of a StatefulSet's claim templates a type, in JSON alone.
    assert_eq!(refusal("apps/v1", "StatefulSet", 34, &["spec"]), Error::OnlyInJson("apiVersion"));
}

#[test]
fn text_that_is_not_utf8_reads_as_in_go_and_raw_json_stays_in_its_place() {
    let read_metadata = |more: &[u8]| read("metadata", &pod(more)).map(|mut pod| pod["metadata"].take());
    assert_eq!(read_metadata(&field(14, b"a\xe2\x82\"")).unwrap()["finalizers"][0], "a\u{fffd}\u{fffd}\"");
    let with_raw = |raw: &str| read_metadata(&field(17, field(7, field(1, raw))));
    assert_eq!(with_raw(r#"{"f:a":{}}"#).unwrap()["managedFields"][0]["fieldsV1"], json!({"f:a": {}}));
    assert_eq!(with_raw(r#"{}}],"name":"other","x":[{"y":0"#), Err(Error::Malformed("a raw value is not JSON")));
}

#[test]
fn nothing_that_is_cut_short_or_of_another_kind_is_a_list_or_an_event() {
    let reader = reader("metadata.name").unwrap();
    let (list, frame) = (list(&[pod(&[]), pod(&[])]), frame(&pod(&[])));
    assert_eq!((reader.list(&list, &mut Vec::new()), reader.watch_event(&frame, &mut Vec::new())), (Ok(()), Ok(())));
    assert!((0..list.len()).all(|length| reader.list(&list[..length], &mut Vec::new()).is_err()));
    assert!((0..frame.len()).all(|length| reader.watch_event(&frame[..length], &mut Vec::new()).is_err()));
    assert!(reader.list(&wrapped("Status", &field(1, "")), &mut Vec::new()).is_err());
}

#[test]
fn a_small_message_cannot_become_a_huge_text() {
    let mut json = Vec::new();
    let many = pod(&field(14, [1_u8; 100]).repeat(30_000));
    assert_eq!(reader("metadata").unwrap().watch_event(&frame(&many), &mut json), Err(Error::TooLong));
    assert!(json.len() < crate::MAX_JSON_BYTES + 1000);
}

fn damaged(sample: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    let damage = (any::<Index>(), any::<u8>(), 0..4_usize);
    prop::collection::vec(damage, 1..4).prop_map(move |damages| {
        let mut bytes = sample.clone();
        for (place, byte, how) in damages {
            let place = place.index(bytes.len());
            // Most damage keeps the lengths right, so that it reaches the innermost messages.
            if how == 0 { bytes.insert(place, byte) } else { bytes[place] = byte }
        }
        bytes
    })
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn fuzz_protobuf_gives_json_or_an_error(
        object in damaged(pod(&field(17, field(7, field(1, "{}"))))),
        envelope in damaged(frame(&pod(&[]))),
    ) {
        static READER: std::sync::LazyLock<Reader> = std::sync::LazyLock::new(|| reader("metadata spec status").unwrap());
        let mut texts = [const { Vec::new() }; 3];
        let results = [
            READER.watch_event(&frame(&object), &mut texts[0]),
            READER.watch_event(&envelope, &mut texts[1]),
            READER.list(&list(&[object]), &mut texts[2]),
        ];
        for (text, _) in texts.iter().zip(results).filter(|(_, result)| result.is_ok()) {
            prop_assert!(serde_json::from_slice::<IgnoredAny>(text).is_ok());
        }
    }
}
