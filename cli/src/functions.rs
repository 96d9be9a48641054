//! The list of functions.

use serde::de::{Error, MapAccess};
use watchpost_config::did_you_mean;
use watchpost_runtime::{Catalog, Named, Settings};

/// Every function that ships with watchpost.
pub struct BuiltIn;

macro_rules! catalog {
    ($($settings:ty),+ $(,)?) => {
        impl Catalog for BuiltIn {
            fn read<'de, A: MapAccess<'de>>(name: &str, section: &mut A) -> Result<Option<Box<dyn Settings>>, A::Error> {
                match name {
                    $(<$settings>::NAME => Ok(Some(Box::new(section.next_value::<$settings>()?))),)+
                    _ => Err(A::Error::custom(unknown(name, &[$(<$settings>::NAME),+]))),
                }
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

fn unknown(name: &str, known: &[&str]) -> String {
    let fix = did_you_mean(name, known.iter().copied()).unwrap_or_else(|| format!("there are: {}", known.join(", ")));
    format!("unknown function `{name}`; {fix}")
}
