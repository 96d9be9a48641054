//! Tests on the living cluster, whose controllers are real.

mod alerts;
mod cluster;
mod recipes;
mod recording;
mod writing;
