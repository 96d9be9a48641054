//! The forwarder alone, on a real API server.

mod checkpoint;
mod health;
mod http_sink;
mod leadership;
mod routes;

use crate::support::QUICK;

/// One route to standard output, on the ConfigMaps that tests make.
const CONFIG_MAP_ROUTE: &str =
    "{name: maps, watch: {apiVersion: v1, kind: ConfigMap, labelSelector: test}, fields: [data], sink: out}";

/// `rest` is further top-level YAML.
fn config(routes: &str, tuning: &str, rest: &str) -> String {
    format!("cluster: lab\nsinks: {{out: {{stdout: {{}}}}}}\nroutes: [{routes}]\ntuning: {{{QUICK}, {tuning}}}\n{rest}")
}
