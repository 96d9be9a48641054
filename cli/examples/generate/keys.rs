//! Lists the keys that settings may have, such as `pace` and `pace.per`, because Terraform can't read a JSON Schema.
//! Terraform checks two levels, and leaves any deeper key to `watchpost check`.

use std::collections::BTreeSet;

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::Value;
use watchpost_config::{Config, Route};

use watchpost::functions::BuiltIn;

pub fn of_function(name: &str) -> Vec<String> {
    two_levels(&inlined_schema::<BuiltIn>()["properties"][name])
}

/// The keys of one entry in a setting that is a map of routes. An entry has a route's keys and the function's own.
pub fn of_routes_in(function: &str, setting: &str) -> Vec<String> {
    let keys =
        two_levels(&inlined_schema::<BuiltIn>()["properties"][function]["properties"][setting]["additionalProperties"]);
    let lacking: Vec<_> = of_route().into_iter().filter(|key| !keys.contains(key)).collect();
    assert_eq!(lacking, ["name", "sink"], "{function}.{setting} must take every other key of a route");
    keys
}

pub fn of_route() -> Vec<String> {
    two_levels(&inlined_schema::<Route>())
}

/// The keys that take a number or a boolean. A number or boolean under any other key is probably a string that Helm or
/// Terraform has converted.
pub fn typed() -> BTreeSet<String> {
    let mut keys = BTreeSet::new();
    collect_typed(&inlined_schema::<Config<BuiltIn>>(), &mut keys);
    keys
}

fn collect_typed(schema: &Value, keys: &mut BTreeSet<String>) {
    let typed = properties(schema).into_iter().filter(|(_, setting)| is_number_or_boolean(setting));
    keys.extend(typed.map(|(key, _)| key.clone()));
    match schema {
        Value::Object(parts) => parts.values().for_each(|part| collect_typed(part, keys)),
        Value::Array(parts) => parts.iter().for_each(|part| collect_typed(part, keys)),
        _ => {}
    }
}

fn is_number_or_boolean(schema: &Value) -> bool {
    let types = &schema["type"];
    let allows = |name: &str| types == name || types.as_array().is_some_and(|names| names.contains(&name.into()));
    !allows("string") && ["boolean", "integer", "number"].into_iter().any(allows)
}

fn inlined_schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().into()
}

fn two_levels(schema: &Value) -> Vec<String> {
    let mut keys = Vec::new();
    for (outer, section) in properties(schema) {
        keys.push(outer.clone());
        keys.extend(properties(section).into_iter().map(|(inner, _)| format!("{outer}.{inner}")));
    }
    keys
}

/// A schema's properties, including those of its `anyOf` and `oneOf` alternatives.
fn properties(schema: &Value) -> Vec<(&String, &Value)> {
    let own = schema["properties"].as_object().into_iter().flatten();
    let alternatives = ["anyOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    own.chain(alternatives.flat_map(properties)).collect()
}
