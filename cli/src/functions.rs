//! The list of functions.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::MapAccess;
use watchpost_config::did_you_mean;
use watchpost_runtime::{Catalog, Named, Settings};

/// Every function that ships with watchpost.
#[derive(Default)]
pub struct BuiltIn;

macro_rules! catalog {
    ($($settings:ty),+ $(,)?) => {
        impl Catalog for BuiltIn {
            fn admit(name: &str) -> Result<(), String> {
                admit(name, &[$(<$settings>::NAME),+])
            }

            fn read<'de, A: MapAccess<'de>>(name: &str, section: &mut A) -> Result<Option<Box<dyn Settings>>, A::Error> {
                match name {
                    $(<$settings>::NAME => Ok(Some(Box::new(section.next_value::<$settings>()?))),)+
                    _ => unreachable!("it was admitted"),
                }
            }
        }

        impl JsonSchema for BuiltIn {
            fn schema_name() -> Cow<'static, str> {
                "Functions".into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                let properties = serde_json::Value::from_iter([$((<$settings>::NAME, <$settings>::json_schema(generator))),+]);
                json_schema!({"type": "object", "properties": properties, "additionalProperties": false})
            }
        }
    };
}

catalog![
    watchpost_flux_install::Settings,
    watchpost_jenkins_libraries::Settings,
    watchpost_namespace_values::Settings,
    watchpost_node_tagger::Settings,
    watchpost_release_report::Settings,
];

fn admit(name: &str, known: &[&str]) -> Result<(), String> {
    if known.contains(&name) {
        return Ok(());
    }
    let fix = did_you_mean(name, known.iter().copied()).unwrap_or_else(|| format!("there are: {}", known.join(", ")));
    Err(format!("unknown function `{name}`; {fix}"))
}
