//! The engine against a simulated cluster, under a clock that jumps from deadline to deadline.

mod deployments;
mod merging;
mod replacements;
mod restarts;
mod world;
