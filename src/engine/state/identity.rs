//! What tells a ledger's cluster from another of the same name.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Cluster;
use crate::model::{Id, Ledger, Name, Table};

const NODES_KEPT: usize = 8;

#[derive(Debug, Serialize, Deserialize)]
pub struct Identity {
    /// The oldest, which are the likeliest to stay.
    pub nodes: Vec<Id>,
    pub namespaces: Option<BTreeSet<Name>>,
}

impl Identity {
    pub fn of(ledger: &Ledger) -> Option<Self> {
        ledger.reader().one(Table::Identity)
    }
}

impl Cluster {
    pub(super) fn identity(&self) -> Identity {
        let mut nodes =
            Vec::from_iter(self.nodes.iter().map(|(id, it)| (it.report.create_index, id)));
        nodes.sort();
        let nodes = nodes.into_iter().take(NODES_KEPT).map(|(_, id)| id.clone()).collect();
        Identity { nodes, namespaces: self.namespaces.clone() }
    }
}
