//! What an expression that uses its whole limit costs. Run it with `cargo bench --package watchpost-expression`.
#![expect(clippy::unwrap_used, reason = "its inputs are its own")]

use std::time::Instant;

use serde_json::{Value, json};
use watchpost_expression::{Expression, OBJECT, Scope};

/// About the most that the API server stores.
const OBJECT_BYTES: usize = 1_500_000;
const RUNS: usize = 5;

/// Each of these expressions is repeated in a loop until it reaches the step limit.
const WORK: [&str; 40] = [
    "true",
    "n + 1",
    "n < 1",
    "object.absent",
    "has(object.absent.a)",
    "int(object.word)",
    "object.?word.orValue('')",
    "[n, n]",
    "{'a': n}",
    "-1 in object.numbers",
    "object.numbers",
    "object.maps",
    "object.maps == object.maps",
    "object.keys.map(k, k)",
    "object.keys.transformMap(k, v, v)",
    "object.keys.map(k, k).slice(0, 5000).sort()",
    "object.few.sortBy(x, -x)",
    "object.few.distinct()",
    "object.few.sum()",
    "sets.equivalent(object.few, object.few)",
    "object.few.map(x, [x, x, x, x]).map(x, [x, x, x, x])",
    "object.text + object.text",
    "object.text.reverse()",
    "object.text.lowerAscii()",
    "object.text.replace('a', '')",
    "object.line.replace('a', object.line)",
    "object.line.split('')",
    "object.text.indexOf('aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaab')",
    "'%.100f'.format([1e308 + double(n)])",
    "base64.encode(bytes(object.text))",
    "timestamp(n).getHours('Europe/Berlin')",
    "quantity(object.amount).add(n)",
    "url(object.link).getQuery()",
    r"object.word.matches('^[\\w.-]{1,63}$')",
    "object.noise.matches('[ab]*c')",
    "object.line.matches('a[ab]{40}c')",
    "object.noise.substring(0, 30000).matches('a[ab]{40}c')",
    "object.line.findAll('.*c|a')",
    "object.word.matches(object.word)",
    "object.word.matches(object.pattern)",
];

fn object() -> Value {
    let noise = |length| (0..length).map(|_| if fastrand::bool() { 'a' } else { 'b' }).collect::<String>();
    json!({
        "numbers": vec![0; OBJECT_BYTES / 2],
        "few": (0..300).collect::<Vec<_>>(),
        "maps": vec![json!({"a": 0}); 10_000],
        "keys": (0..20_000).map(|number| (format!("key-{number}"), 0)).collect::<Value>(),
        "text": "a".repeat(OBJECT_BYTES),
        "noise": noise(OBJECT_BYTES),
        "line": noise(2000),
        "word": "never",
        "amount": "1500Mi",
        "link": format!("https://example.org/?{}", "a=b&".repeat(1000)),
        "pattern": r"(?i)[\x00-\x{10FFFF}]",
    })
}

fn main() {
    let object = object();
    let scope = Scope { subject: "a template", variables: &[OBJECT], is_test: false };
    let mut rows = Vec::new();
    for work in WORK {
        // `map` keeps each result, and `exists` goes on after a failure.
        for source in
            [format!("object.numbers.map(n, {work})"), format!("object.numbers.exists(n, [{work}].size() == 0)")]
        {
            let expression = Expression::compile(&source, scope).unwrap();
            let evaluate = || drop(expression.value(&[(OBJECT, &object)]));
            let mut times: Vec<_> = (0..RUNS).map(|_| time(evaluate)).collect();
            times.sort_by(f64::total_cmp);
            rows.push((times[RUNS / 2], allocation_counter::measure(evaluate).bytes_max >> 10, source));
        }
    }
    rows.sort_by(|one, other| other.0.total_cmp(&one.0));
    println!("| Median ms (bar: 50) | Peak KiB (bar: 16,384) | Expression |\n| --- | --- | --- |");
    for (milliseconds, memory, source) in rows {
        println!("| {milliseconds:.1} | {memory} | `{source}` |");
    }
}

fn time(work: impl Fn()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1000.0
}
