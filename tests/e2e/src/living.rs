//! Tests on the living cluster, whose controllers are real.

mod cluster;
