//! Follows what the rules need beside the feed: the servers' health, and Consul's checks.

use tokio::sync::mpsc;

use crate::consul::{self, Consul};
use crate::model::Observation;
use crate::nomad::{self, Client};

/// Runs until dropped.
pub async fn watch(client: Client, consul: Option<Consul>, engine: mpsc::Sender<Vec<Observation>>) {
    tokio::join!(nomad::watch_servers(client, engine.clone()), consul::watch(consul, engine));
}
