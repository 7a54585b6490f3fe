//! The vocabulary that every other module shares: plain data, no behaviour beyond formatting.

mod action;
mod allocation;
mod deployment;
mod evaluation;
mod finding;
mod id;
mod job;
mod node;
mod notification;
mod observation;
mod redaction;
mod rule;
mod schedule;
mod span;
mod step;
mod task;
pub mod text;
mod time;
mod timeline;

pub use action::*;
pub use allocation::*;
pub use deployment::*;
pub use evaluation::*;
pub use finding::*;
pub use id::*;
pub use job::*;
pub use node::*;
pub use notification::*;
pub use observation::*;
pub use rule::*;
pub use schedule::*;
pub use span::*;
pub use step::*;
pub use task::*;
pub use time::*;
pub use timeline::*;
