//! Keeps the ledger, and makes sure that only one process writes it.

mod directory;
mod format;

pub use self::directory::{OpenError, StateDirectory};
