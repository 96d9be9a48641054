//! What expressions know of Kubernetes. Each helper answers a question that would be a riddle in plain CEL.

mod failure;
mod images;
mod rollout;
mod workload;

use serde_json::{Value as Json, json};
use watchpost_event::{FieldPath, Step};

use crate::{Fault, types::Type};
pub use failure::Failure;
pub use workload::Reference;

/// The helpers that are written as variables. Each describes `object`.
pub(crate) const VARIABLES: [(&str, Helper); 2] = [("workload", Helper::Workload), ("failure", Helper::Failure)];

/// The helpers that are written as functions, each with an example of its use.
pub(crate) const FUNCTIONS: [(&str, &str); 3] = [
    ("condition", r#"condition(object, "Ready")"#),
    ("imageChanges", "imageChanges(previous, object)"),
    ("rollout", "rollout(object)"),
];

const CONDITION_KEYS: [&str; 5] = ["type", "status", "reason", "message", "lastTransitionTime"];

#[derive(Clone, PartialEq)]
pub(crate) enum Helper {
    Workload,
    Failure,
    /// The entry of `status.conditions` that has this type.
    Condition(String),
    ImageChanges,
    Rollout,
}

impl Helper {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Workload => "workload",
            Self::Failure => "failure",
            Self::Condition(_) => "condition(…)",
            Self::ImageChanges => "imageChanges(…)",
            Self::Rollout => "rollout(…)",
        }
    }

    pub fn result(&self) -> Type {
        match self {
            Self::Workload | Self::Condition(_) => Type::Map(Type::STRING.into()),
            Self::Failure => Type::Map(Type::Dyn.into()),
            Self::ImageChanges => Type::List(Type::STRING.into()),
            Self::Rollout => Type::STRING,
        }
    }

    /// Every key of the result if that is a map, or every text that it can be. A typo in one is refused.
    pub fn words(&self) -> &'static [&'static str] {
        match self {
            Self::Workload => &workload::KEYS,
            Self::Failure => &failure::KEYS,
            Self::Condition(_) => &CONDITION_KEYS,
            Self::ImageChanges => &[],
            Self::Rollout => &rollout::STATES,
        }
    }

    /// What the helper reads of each object that it is given.
    pub fn paths(&self) -> Vec<FieldPath> {
        match self {
            Self::Workload => workload::paths(),
            Self::Failure => failure::paths(),
            Self::Condition(kind) => CONDITION_KEYS.iter().map(|key| path_in_condition(kind, key)).collect(),
            Self::ImageChanges => images::paths(),
            Self::Rollout => rollout::paths(),
        }
    }

    pub fn apply(&self, objects: &[&Json]) -> Result<Json, Fault> {
        match (self, objects) {
            _ if !objects.iter().all(|object| object.is_object()) => {
                Err(Fault::Missing(format!("`{}` was given no object", self.name())))
            }
            (Self::Workload, [object]) => Ok(Reference::workload_of(object).described()),
            (Self::Failure, [pod]) => Ok(Failure::of(pod).unwrap_or_default().described()),
            (Self::Condition(kind), [object]) => {
                let found = condition(object, kind);
                let found = found.ok_or_else(|| Fault::Missing(format!("there is no condition `{kind}`")))?;
                Ok(CONDITION_KEYS.iter().map(|&key| (key, json!(text(&found[key])))).collect())
            }
            (Self::ImageChanges, [before, after]) => Ok(images::changes(before, after).into()),
            (Self::Rollout, [object]) => rollout::state(object).map(Json::from),
            _ => unreachable!("the parser has counted the arguments"),
        }
    }
}

fn condition<'a>(object: &'a Json, kind: &str) -> Option<&'a Json> {
    items(&object["status"]["conditions"]).iter().find(|condition| condition["type"] == kind)
}

fn path_in_condition(kind: &str, key: &str) -> FieldPath {
    let chosen = Step::Where { key: "type".into(), value: kind.into() };
    FieldPath::from_steps(vec![
        Step::Key("status".into()),
        Step::Key("conditions".into()),
        chosen,
        Step::Key(key.into()),
    ])
}

/// Each of the space-separated `leaves` under each of the `parents`.
fn paths_under(parents: &[&str], leaves: &str) -> Vec<FieldPath> {
    let joined =
        parents.iter().flat_map(|parent| leaves.split_whitespace().map(move |leaf| format!("{parent}.{leaf}")));
    joined.map(|path| path.parse().expect("a helper's own path is valid")).collect()
}

fn text(value: &Json) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Json) -> &[Json] {
    value.as_array().map_or(&[], Vec::as_slice)
}
