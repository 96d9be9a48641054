use super::*;

/// Valid to the API server, which keeps some fields as the bytes that it was given.
const ODD_OBJECTS: [&[u8]; 4] =
    [br#"{"a":{"$serde_json::private::RawValue":"x"}}"#, br#"{"a":"\ud800"}"#, br#"{"a":1e999}"#, b"{\"a\":\"\xff\"}"];

#[test]
fn no_content_of_an_object_spoils_its_page_or_its_line() {
    let page = [br#"{"metadata":{"resourceVersion":"7"},"items":["#, &ODD_OBJECTS.join(&b',')[..], b"]}"].concat();
    assert_eq!(Page::parse(&page).unwrap().items, ODD_OBJECTS);
    for object in ODD_OBJECTS {
        let line = [br#"{"type":"DELETED","object":"#, object, b"}\n"].concat();
        assert_eq!(Frame::parse(&line).unwrap(), Frame::Deleted(object));
    }
}

#[test]
fn only_a_whole_list_is_a_page() {
    let empty = br#" { "items" : null , "metadata" : {"resourceVersion": "7", "continue": "more"} } "#;
    let page = Page::parse(empty).unwrap();
    assert_eq!((page.items.len(), page.next.as_deref()), (0, Some("more")));

    let metadata = r#""metadata":{"resourceVersion":"7"}"#;
    for other in
        ["", "{}", "[]", r#"{"items":[]}"#, &format!("{{{metadata}}}"), &format!(r#"{{{metadata},"items":[{{}}"#)]
    {
        assert!(Page::parse(other.as_bytes()).is_err(), "{other}");
    }
}
