//! Runs every signature in the library on sample values.

use cel::Value;

use crate::{
    budget::Budget,
    evaluate::evaluate,
    library::{Overload, Pattern, all_overloads},
    parse::parse,
    syntax::{Call, Node},
    types::Type,
};

/// Each type's everyday values, and those at its edges.
const SAMPLES: &str = r#"
    0; 1; -1; 64; 9223372036854775807; -9223372036854775807 - 1; 1u; 18446744073709551615u;
    1.0; -0.5; 1e308; 0.0 / 0.0; true; b"a"; b"\xff"; null;
    ""; "1"; "true"; "é%s%"; "1h"; "-2d"; "UTC"; "+99:99"; "YQ=="; "1.2.3"; "10.0.0.1"; "10.0.0.0/8"; "https://a/?b=c";
    "2026-01-01T00:00:00Z"; "9999999999999999999999999999999999999999h"; "1e999999999d"; "1e-2147483648"; "(";
    []; [1]; ["a"]; [1, "a", null]; [0.0 / 0.0, 1.0]; [9223372036854775807, 1]; [duration("1s")]; [optional.of(1)]; {"a": 1};
    timestamp(0); timestamp("9999-12-31T23:59:59Z"); timestamp("0001-01-01T00:00:00Z"); duration("1s"); duration("-2500000h");
    optional.of(1); optional.none(); quantity("1"); quantity("170000000000E"); quantity("-1n");
    semver("1.2.3"); url("/a"); ip("::1"); cidr("10.0.0.0/8")
"#;

/// Each sample's value, with its type as the checker finds it.
fn samples() -> Vec<(Value, Type)> {
    let value_of = |source: &str| {
        let mut tree = parse(source.trim(), super::TEMPLATE).unwrap();
        crate::check::check(&mut tree, super::TEMPLATE).unwrap();
        let budget = &mut Budget::default();
        evaluate(&tree, &[], budget).unwrap().into_value(budget).unwrap()
    };
    let values = SAMPLES.split(';').map(value_of).chain([Pattern::literal("a*").unwrap()]);
    values.map(|value| (value.clone(), Type::of(&value))).collect()
}

/// Every mix of samples that fits, with fewer of them for each parameter past the second.
fn mixes(overload: &Overload, samples: &[(Value, Type)]) -> Vec<Vec<Value>> {
    let mut mixes = vec![Vec::new()];
    for (place, parameter) in overload.parameters.iter().enumerate() {
        let fitting = samples.iter().filter(|(_, its_type)| parameter.accepts(its_type));
        let fitting: Vec<_> = fitting.take(if place < 2 { usize::MAX } else { 6 }).collect();
        let extended =
            |mix: Vec<Value>| fitting.iter().map(move |(value, _)| [&mix[..], std::slice::from_ref(value)].concat());
        mixes = mixes.into_iter().flat_map(extended).collect();
    }
    mixes
}

#[test]
fn every_signature_works_on_some_values_gives_its_type_and_panics_on_none() {
    let samples = samples();
    for overload in all_overloads() {
        let mut has_worked = false;
        for mix in mixes(overload, &samples) {
            let types: Vec<_> = mix.iter().map(Type::of).collect();
            let args = mix.into_iter().map(Node::Literal).collect();
            let call = Node::Call(Call { name: overload.name.into(), args, overloads: vec![overload] });
            let Ok(result) = evaluate(&call, &[], &mut Budget::default()) else { continue };
            has_worked = true;
            let (promised, found) = (overload.result_for(&types), result.get_type());
            // A type is given as its name, and the sum of no durations is the number 0.
            let is_loose = matches!(overload.name, "type" | ".sum");
            assert!(is_loose || promised.accepts(&found), "{call} gives {found}, and not {promised}");
        }
        assert!(has_worked, "{} works on no sample of {:?}", overload.name, overload.parameters);
    }
}
