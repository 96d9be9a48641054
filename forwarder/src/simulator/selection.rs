//! The part of a selection that the API server would make.

use std::collections::BTreeMap;

use serde_json::Value;
use watchpost_config::{FieldSelector, LabelSelector};

use crate::plan::Selection;

pub(super) struct Filter {
    selection: Selection,
    labels: LabelSelector,
    fields: FieldSelector,
}

impl Filter {
    pub fn of(selection: &Selection) -> Self {
        Self {
            labels: selection.labels.parse().expect("it was parsed when the file was read"),
            fields: selection.fields.parse().expect("it was parsed when the file was read"),
            selection: selection.clone(),
        }
    }

    pub fn selects(&self, object: &Value) -> bool {
        let Selection { api_version, kind, namespace, .. } = &self.selection;
        object["kind"] == **kind
            && object["apiVersion"] == **api_version
            && namespace.as_ref().is_none_or(|namespace| object["metadata"]["namespace"] == **namespace)
            && self.labels.matches(&labels_of(object))
            && self.fields.matches(|field| field_of(object, field))
    }
}

pub fn labels_of(object: &Value) -> BTreeMap<String, String> {
    serde_json::from_value(object["metadata"]["labels"].clone()).unwrap_or_default()
}

/// The text that a field selector sees for one of an object's fields.
pub fn field_of(object: &Value, field: &str) -> String {
    // The API server gives a few fields another name, and gives a missing number or boolean its zero.
    let (path, if_missing) = match field {
        "source" => ("source.component", ""),
        "status.successful" => ("status.succeeded", "0"),
        "status.replicas" => (field, "0"),
        "spec.unschedulable" | "spec.hostNetwork" => (field, "false"),
        _ => (field, ""),
    };
    match path.split('.').fold(object, |value, key| &value[key]) {
        Value::Null => if_missing.into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
