//! Everything that knows how Nomad talks: the transport, its JSON, and list-then-watch.

mod actions;
pub mod admin;
mod capture;
mod checks;
mod client;
mod clock;
mod connection;
mod error;
mod examination;
mod feed;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod lines;
mod logs;
mod lookups;
mod one_job;
mod recording;
mod retry;
mod servers;
mod service;
mod variables;
mod wire;

pub use actions::{look, perform};
pub use capture::{Capture, CaptureEntry};
pub use checks::read_checks;
pub use client::Client;
pub use clock::{clock_offset, now};
pub use connection::{Address, Connection, Token};
pub use error::Error;
pub use examination::{Checkup, Status, examine};
pub use feed::{Feed, FeedCounts, FeedSettings, FeedStats, ListingObserver, ListingTimes};
pub use logs::{examine_logs, read_log};
pub use lookups::{has_node, token_life};
pub use one_job::{JobReading, jobs_named, read_job};
pub use recording::{Batch, Header, Redactor};
pub use servers::{read_servers, watch_servers};
pub use service::{OwnJob, Registration, SERVICE, copies_left_behind, copies_of, registrations};
pub use variables::{Items, LockStatus, Variable, VariablePath};
