//! Puts each expression of `expressions.txt` to us, and to the API server as a ValidatingAdmissionPolicy.

use futures::future::join_all;
use serde_json::{Value, json};
use watchpost_event::View;
use watchpost_expression::{Condition, RouteKey};
use watchpost_lab::{
    Lab, eventually,
    kube::{Kube, Method, crd},
};

const WIDGETS: &str = "/apis/example.org/v1/namespaces/default/widgets";
const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";

/// One expression. Each answer is a letter for each object: `t`, `f`, `m` for a missing field, or `e` for another error.
struct Case<'a> {
    heading: &'a str,
    source: &'a str,
    /// Where we mean to differ: our answers.
    ours: Option<&'a str>,
}

const REFUSED: &str = "refused";

fn cases(table: &str) -> Vec<Case<'_>> {
    let (mut cases, mut heading) = (Vec::new(), "");
    for line in table.lines().filter(|line| !line.is_empty() && !line.starts_with("//")) {
        match (line.strip_prefix("# "), line.split_once("  => ")) {
            (Some(text), _) => heading = text,
            (None, Some((source, ours))) => cases.push(Case { heading, source, ours: Some(ours) }),
            (None, None) => cases.push(Case { heading, source: line, ours: None }),
        }
    }
    cases
}

fn our_answers(source: &str, objects: &[Value]) -> String {
    let Ok(condition) = Condition::compile(RouteKey::When, source) else { return REFUSED.into() };
    let view = View::new("example.org/v1", "Widget", condition.paths(), false);
    let answer = |object: &Value| match condition.holds(&view.apply(object.to_string().as_bytes()).unwrap()) {
        Ok(true) => 't',
        Ok(false) => 'f',
        Err(_) => 'e',
    };
    objects.iter().map(answer).collect()
}

/// The policy judges only the requests whose field manager has its name. False if the server refuses it.
async fn install(kube: &Kube, name: &str, source: &str) -> bool {
    let rule = json!({"apiGroups": ["example.org"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["widgets"]});
    // The server wants a bool, and knows the type of no field.
    let policy = json!({"metadata": {"name": name}, "spec": {
        "matchConstraints": {"resourceRules": [rule]},
        "matchConditions": [{"name": "its-own", "expression": format!("request.options.fieldManager == '{name}'")}],
        "validations": [{"expression": format!("({source}) == true")}],
    }});
    let created = kube.call(Method::POST, &format!("{ADMISSION}/validatingadmissionpolicies"), Some(policy)).await;
    if let Err(status) = created {
        assert!(status["message"].as_str().unwrap().contains("compilation failed"), "{status}");
        return false;
    }
    let binding = json!({"metadata": {"name": name}, "spec": {"policyName": name, "validationActions": ["Deny"]}});
    kube.create(&format!("{ADMISSION}/validatingadmissionpolicybindings"), binding).await;
    true
}

async fn servers_answer(kube: &Kube, policy: &str, object: &Value) -> char {
    let path = format!("{WIDGETS}?dryRun=All&fieldManager={policy}");
    let Err(status) = kube.call(Method::POST, &path, Some(object.clone())).await else { return 't' };
    let message = status["message"].as_str().unwrap();
    match message.rsplit_once("resulted in error: ") {
        Some((_, error)) if error.starts_with("no such key") || error.starts_with("index out of bounds") => 'm',
        Some(_) => 'e',
        None if message.contains("failed expression") => 'f',
        None => panic!("{status}"),
    }
}

#[tokio::test]
async fn we_give_the_api_servers_answer_or_refuse_what_it_refuses_but_where_the_manual_says() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let mut widgets = crd("example.org", &["v1"], "Widget", "widgets");
    // With a subresource for it, a new object would lose its `status`.
    widgets["spec"]["versions"][0]["subresources"] = json!({});
    kube.install(widgets).await;
    let objects: Vec<Value> = serde_saphyr::from_str(include_str!("objects.yaml")).unwrap();
    let cases = cases(include_str!("expressions.txt"));
    assert!(cases.iter().filter(|case| case.ours.is_none()).count() >= 100);

    let mut is_installed = Vec::new();
    for (number, case) in cases.iter().enumerate() {
        is_installed.push(install(&kube, &format!("case-{number}"), case.source).await);
    }
    // Policies come into force in the order that they were made.
    assert!(install(&kube, "last", "false").await);
    eventually("the policies", async || (servers_answer(&kube, "last", &objects[0]).await == 'f').then_some(())).await;

    let manual = include_str!("../../../../docs/configuration.md");
    let mut faults = Vec::new();
    for (number, Case { heading, source, ours: meant }) in cases.into_iter().enumerate() {
        let policy = format!("case-{number}");
        let theirs: String = if is_installed[number] {
            join_all(objects.iter().map(|object| servers_answer(&kube, &policy, object))).await.into_iter().collect()
        } else {
            REFUSED.into()
        };
        let ours = our_answers(source, &objects);
        // A missing field is an error there, and makes a condition false here.
        let agrees = ours == theirs.replace('m', "f");
        let is_right = match meant {
            Some(meant) => ours == meant && !agrees && manual.contains(heading),
            None if heading == "Refused" => agrees && ours == REFUSED,
            None => agrees && theirs.contains(['t', 'e']) && theirs != REFUSED,
        };
        if !is_right {
            faults.push(format!("{heading}: {source}\n    ours: {ours}, the server's: {theirs}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
