//! The list of functions.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::MapAccess;
use watchpost_config::{Diagnostic, Located, Route, did_you_mean};
use watchpost_runtime::{Catalog, Function, Settings};

/// Every function that ships with watchpost.
#[derive(Default)]
pub struct BuiltIn;

/// The same functions as [`BuiltIn`], reduced to their routes, for a program that sends events but runs no function.
pub struct RoutesOnly;

/// All that a forwarder needs of a function that runs elsewhere.
struct Remote {
    sink: Option<Located<String>>,
    routes: Vec<Route>,
    diagnostics: Vec<Diagnostic>,
    warnings: Vec<String>,
}

impl Remote {
    /// Copies out what the forwarder needs. Boxing the real settings as `dyn Settings` would link all of the function's
    /// code into the program.
    #[allow(dead_code, clippy::needless_pass_by_value, reason = "it stands in for `Box::new`, if there is a function")]
    fn boxed(settings: impl Settings) -> Box<dyn Settings> {
        Box::new(Self {
            sink: settings.sink().cloned(),
            routes: settings.routes(),
            diagnostics: settings.diagnostics(),
            warnings: settings.warnings(),
        })
    }
}

impl Settings for Remote {
    fn sink(&self) -> Option<&Located<String>> {
        self.sink.as_ref()
    }

    fn routes(&self) -> Vec<Route> {
        self.routes.clone()
    }

    fn diagnostics(&self) -> Vec<Diagnostic> {
        self.diagnostics.clone()
    }

    fn warnings(&self) -> Vec<String> {
        self.warnings.clone()
    }

    fn start(&self) -> Box<dyn Function> {
        unreachable!("watchpost-forward refuses a function that is local")
    }
}

/// Implements `Catalog` for a type. It parses each function's settings and passes them to `keep`, which boxes them.
macro_rules! catalog {
    ($catalog:ty, $keep:expr, $($name:literal => $settings:ty),+) => {
        #[allow(unused_variables, reason = "in a build with no function")]
        impl Catalog for $catalog {
            fn admit(name: &str) -> Result<(), String> {
                admit(name, NAMES)
            }

            fn read<'de, A: MapAccess<'de>>(name: &str, section: &mut A) -> Result<Option<Box<dyn Settings>>, A::Error> {
                $(
                    #[cfg(feature = $name)]
                    if name == <$settings as watchpost_runtime::Named>::NAME {
                        return Ok(Some($keep(section.next_value::<$settings>()?)));
                    }
                )+
                unreachable!("{name} was admitted")
            }
        }
    };
}

/// Registers the functions. Each is given as its name, which is also its cargo feature, and its settings type.
macro_rules! functions {
    ($($name:literal => $settings:ty),+ $(,)?) => {
        /// Each function's name, and whether this program was built with that function.
        pub const NAMES: &[(&str, bool)] = &[$(($name, cfg!(feature = $name))),+];

        catalog!(BuiltIn, Box::new, $($name => $settings),+);
        catalog!(RoutesOnly, Remote::boxed, $($name => $settings),+);

        #[allow(unused_mut, unused_variables, reason = "in a build with no function")]
        impl JsonSchema for BuiltIn {
            fn schema_name() -> Cow<'static, str> {
                "Functions".into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                let mut properties = serde_json::Map::new();
                $(
                    #[cfg(feature = $name)]
                    properties.insert($name.into(), <$settings>::json_schema(generator).into());
                )+
                json_schema!({"type": "object", "properties": properties, "additionalProperties": false})
            }
        }
    };
}

functions! {
    "apply" => watchpost_apply::Settings,
    "flux-install" => watchpost_flux_install::Settings,
    "jenkins-libraries" => watchpost_jenkins_libraries::Settings,
    "namespace-values" => watchpost_namespace_values::Settings,
    "node-tagger" => watchpost_node_tagger::Settings,
    "release-report" => watchpost_release_report::Settings,
    "restart" => watchpost_restart::Settings,
    "script" => watchpost_script::Settings,
    "volume-tagger" => watchpost_volume_tagger::Settings,
    "webhook" => watchpost_webhook::Settings,
}

fn admit(name: &str, names: &[(&str, bool)]) -> Result<(), String> {
    match names.iter().find(|(known, _)| *known == name) {
        Some((_, true)) => Ok(()),
        Some((_, false)) => {
            Err(format!("this program was built without the feature `{name}`; the full install has it"))
        }
        None => {
            let known: Vec<_> = names.iter().map(|(known, _)| *known).collect();
            let fix = did_you_mean(name, known.iter().copied());
            let fix = fix.unwrap_or_else(|| format!("there are: {}", known.join(", ")));
            Err(format!("unknown function `{name}`; {fix}"))
        }
    }
}
