//! Keeps the ledger, in a file or in Nomad's variables, and makes sure that one process writes it.

mod default_directory;
mod directory;
mod election;
pub mod format;
mod lease;
mod variable_store;
mod version_1;

pub use self::default_directory::find_elsewhere;
pub use self::directory::{OpenError, StateDirectory};
pub use self::election::{Election, HaSettings};
pub use self::lease::{ClockReading, Lease};
pub use self::variable_store::{Fenced, VariableStore, WRITE_INTERVAL};
