//! The shipped binaries, on the lab. To show that something does *not* happen, a test makes a later
//! change and waits for that one.
#![cfg(test)]

mod apply;
mod aws_identities;
mod bad_input;
mod commands;
mod conditions;
mod deploy;
mod examples;
mod faults;
mod fleet;
mod flux_install;
mod forwarder;
mod google;
mod jenkins;
mod kubeconfigs;
mod living;
mod manual;
mod namespace_values;
mod ports;
mod protobuf;
mod real_flux;
mod release_report;
mod restart;
mod saved;
mod script;
mod self_check;
mod support;
mod tagging;
mod tools;
mod volumes;
mod webhook;
