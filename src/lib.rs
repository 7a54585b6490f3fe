//! Says when a HashiCorp Nomad cluster fails quietly, and why.
//!
//! The supported interfaces are the command line, the configuration file, the HTTP routes and
//! the metrics. The library exposes only the command's entry point, [`main`].
//!
//! To learn the code, start with `engine::Engine`, which decides everything and touches nothing,
//! and `nomad::Feed`, which tells it what happens. Each module below imports only from those
//! listed before it.

mod model;

mod engine;

mod setting;

mod http;

mod nomad;

mod consul;

mod store;

mod history;

mod notify;

mod telemetry;

mod api;

mod config;

mod runtime;

mod install;

mod cli;

#[cfg(any(fuzzing, test))]
#[doc(hidden)]
pub mod fuzzing;

pub use cli::main;
