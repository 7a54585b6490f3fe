//! The class that Nomad means to compute for a node. From 1.5.6 to 1.9.6 it hashes the node's own
//! addresses in, so that no two nodes are alike (hashicorp/nomad#24942).

use std::hash::{Hash, Hasher};

use xxhash_rust::xxh3::Xxh3;

use super::json::{self, Optional, Text, wire_struct};
use super::names::WireMeta;
use crate::model::Name;

/// How the names of those attributes end.
pub const NODE_ADDRESSES: [&str; 2] = ["nomad.advertise.address", ".dns.addr"];

wire_struct! {
    struct Resources<'a> {
        "Devices" => devices: Optional<Vec<Device<'a>>>,
    }
}

wire_struct! {
    struct Device<'a> {
        "Vendor" => vendor: Text<'a>,
        "Type" => kind: Text<'a>,
        "Name" => name: Text<'a>,
    }
}

/// `None` where Nomad's own class will do. `attributes` and `resources` are JSON.
pub fn without_addresses(
    datacenter_pool_and_class: [&str; 3],
    meta: &WireMeta<'_>,
    attributes: &str,
    resources: &str,
) -> Option<Name> {
    attributes.contains(NODE_ADDRESSES[0]).then_some(())?;
    let mut hasher = Xxh3::new();
    datacenter_pool_and_class.hash(&mut hasher);
    for table in [&json::read::<WireMeta<'_>>(attributes)?, meta] {
        let shared = table.iter().filter(|(key, _)| {
            !key.starts_with("unique.") && !NODE_ADDRESSES.iter().any(|it| key.ends_with(it))
        });
        shared.map(|(key, value)| [&**key, value]).collect::<Vec<_>>().hash(&mut hasher);
    }
    let devices = json::read::<Resources<'_>>(resources).unwrap_or_default().devices.0;
    let mut devices: Vec<_> = devices.iter().map(|it| [&*it.vendor, &it.kind, &it.name]).collect();
    devices.sort_unstable();
    devices.hash(&mut hasher);
    Some(format!("{:016x}", hasher.finish()).into())
}
