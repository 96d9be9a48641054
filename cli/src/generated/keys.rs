//! The keys that settings may have, as in `pace` and `pace.per`. Terraform can't read a JSON Schema.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::Value;
use watchpost_config::Route;

use crate::functions::BuiltIn;

pub fn of_function(name: &str) -> Vec<String> {
    two_levels(&inlined_schema::<BuiltIn>()["properties"][name])
}

pub fn of_route() -> Vec<String> {
    two_levels(&inlined_schema::<Route>())
}

fn inlined_schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().into()
}

fn two_levels(schema: &Value) -> Vec<String> {
    let mut keys = Vec::new();
    for (outer, section) in properties(schema) {
        keys.push(outer.clone());
        for (inner, value) in properties(section) {
            assert!(properties(value).is_empty(), "Terraform checks two levels, and {outer}.{inner} has a third");
            keys.push(format!("{outer}.{inner}"));
        }
    }
    keys
}

/// A schema's own, and those of its alternatives.
fn properties(schema: &Value) -> Vec<(&String, &Value)> {
    let own = schema["properties"].as_object().into_iter().flatten();
    let alternatives = ["anyOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    own.chain(alternatives.flat_map(properties)).collect()
}
