//! The forwarder alone, on a real API server.

mod checkpoint;
mod crds;
mod health;
mod holds;
pub mod http_sink;
mod leadership;
mod lean;
mod lists;
mod ownership;
mod reload;
mod restores;
mod room;
mod routes;
mod upgrade;

use crate::support::QUICK;

const IN_A_SECRET: &str = "checkpoint: {secret: default/state}";

/// One route to standard output, on the ConfigMaps that tests make.
const CONFIG_MAP_ROUTE: &str =
    "{name: maps, watch: {apiVersion: v1, kind: ConfigMap, labelSelector: test}, fields: [data], sink: out}";

/// `rest` is further top-level YAML.
fn config(routes: &str, tuning: &str, rest: &str) -> String {
    untuned(routes, &format!("tuning: {{{QUICK}, {tuning}}}\n{rest}"))
}

/// With the default tuning.
fn untuned(routes: &str, rest: &str) -> String {
    format!("cluster: lab\nsinks: {{out: {{stdout: {{}}}}}}\nroutes: [{routes}]\n{rest}")
}
