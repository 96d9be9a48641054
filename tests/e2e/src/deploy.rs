//! Terraform, SAM and the chart deploy a working pipeline, with exactly the permissions that
//! `watchpost iam` and `watchpost rbac` print. Each function's own tests run it under the chart.

mod aws;
mod chart;
mod gcp;
mod image;

use serde_json::Value;
use watchpost_lab::Lab;

/// The items of a list, or one that stands alone.
fn each(value: &Value) -> Vec<&Value> {
    value.as_array().map_or_else(|| vec![value], |items| items.iter().collect())
}

fn texts(value: &Value) -> Vec<&str> {
    each(value).into_iter().map(|item| item.as_str().unwrap_or("*")).collect()
}

fn config_in(helm_values: &str) -> String {
    serde_saphyr::from_str::<Value>(helm_values).unwrap()["config"].to_string()
}

async fn iam(lab: &Lab, config: &str, args: &str) -> Value {
    serde_json::from_str(&lab.run(&mut lab.watchpost_command(config, &format!("iam {args}"))).await).unwrap()
}
