//! What keeps the watchdog from doing all of its job, though it may see.

use super::{Name, Time};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Impairment {
    pub kind: ImpairmentKind,
    pub receiver: Option<Name>,
    pub since: Time,
    pub detail: String,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr, strum::VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum ImpairmentKind {
    ReloadRejected,
    LedgerUnsaved,
    HistoryUnsaved,
    ReceiverFailing,
    TokenExpiring,
    ClockSkew,
    NamespaceLost,
    ConsulUnreachable,
}

/// What the other copies of the watchdog do for one that is blind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cover {
    #[default]
    None,
    /// It is for one of them to say so, if nobody sees.
    Speaks,
    Sees,
    /// Nomad is stopping this copy, which is the only one that can end what it has said.
    Leaving,
}
