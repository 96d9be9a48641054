use super::find;

/// What is wrong with a hook that has this line, if anything.
fn problem_with(line: &str) -> Option<String> {
    let text = format!("functions:\n  webhook:\n    hooks:\n      h:\n        {line}\n");
    let diagnostic = find(&text).pop()?;
    let line_number = text[..diagnostic.offset.unwrap()].matches('\n').count() + 1;
    assert_eq!(line_number, 5, "{line}");
    Some(diagnostic.problem)
}

#[test]
fn a_value_that_yaml_would_change_is_refused_with_what_to_write() {
    for (line, fix) in [
        ("when: !has(object.spec) && true", "put it in quotes"),
        ("when: ! has(object.spec)", "put it in quotes"),
        ("watch: {labelSelector: !tier }", "put it in quotes"),
        ("when:", "`when` has no value"),
        ("when: null", "`when` has no value"),
        ("watch: {namespaces: }", "`namespaces` has no value"),
        ("watch: {namespaces: []}", "leave the key out to mean all namespaces"),
        ("fields: ''", "leave the key out to mean the whole object"),
        ("body: {account: 012345678901}", "put it in quotes to send it as it is typed"),
        ("body: {versions: [1.10]}", "`1.10` would be sent as the number 1.1"),
        ("slack: see #ops", "put it in quotes"),
        ("slack: &more to come", "put it in quotes"),
        ("headers: {Authorization: 'Bearer ${TOKEN}'}", "secrets: {token: {env: TOKEN}}"),
        ("url: https://example.org/$TOKEN", "{env: TOKEN}"),
        ("url: 'https://example.org/${{ secrets.key }}'", "remove it"),
    ] {
        let problem = problem_with(line).unwrap_or_else(|| panic!("{line} was accepted"));
        assert!(problem.contains(fix), "{line}: {problem}");
    }
}

#[test]
fn a_value_that_is_read_as_it_was_typed_passes() {
    for line in [
        "when: '!has(object.spec)'",
        "body: {account: '012345678901', count: 10, share: 0.5, none: null, text: no, forced: !!str 1.10}",
        "slack: done  # a remark",
        "slack: 'costs ${PRICE}'",
        "url: https://example.org/items?$filter=a",
    ] {
        assert_eq!(problem_with(line), None, "{line}");
    }
}

#[test]
fn the_charts_own_values_are_not_judged() {
    assert!(find("nodeSelector:\ntolerations: []\nconfig: {cluster: c}").is_empty());
    assert_eq!(find("config: {routes: [{when: }]}").len(), 1);
}
