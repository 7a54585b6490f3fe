//! The class that Nomad means to compute for a node. Its own tells no two nodes alike: it takes in
//! `os.signals`, which each agent lists in an order of its own, and from 1.5.6 to 1.9.6 the node's
//! addresses too (hashicorp/nomad#24942).

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::json::{Decode, Optional, Reader, Result, Text, wire_struct};
use super::names::WireMeta;

/// How the names of those attributes end.
pub const NODE_ADDRESSES: [&str; 2] = ["nomad.advertise.address", ".dns.addr"];

/// A hash of those that like nodes share. Every update of an allocation sends them all again.
#[derive(Default)]
pub struct Attributes(Option<u64>);

impl Decode<'_> for Attributes {
    fn decode(&mut self, reader: &mut Reader<'_>) -> Result {
        reader.object(|reader, key| {
            if key == "os.signals" || NODE_ADDRESSES.iter().any(|it| key.ends_with(it)) {
                return reader.skip();
            }
            let entry = entry("attribute", key, &reader.value::<Text<'_>>()?);
            self.0 = Some(self.0.unwrap_or_default().wrapping_add(entry));
            Ok(())
        })
    }
}

wire_struct! {
    pub struct Resources<'a> {
        "Devices" => devices: Optional<Vec<Device<'a>>>,
    }
}

wire_struct! {
    struct Device<'a> {
        "Vendor" => vendor: Text<'a>,
        "Name" => name: Text<'a>,
    }
}

/// Entries are added up, because their order varies between deliveries.
fn entry(table: &str, key: &str, value: &str) -> u64 {
    if key.starts_with("unique.") {
        return 0;
    }
    let seed = xxh3_64_with_seed(key.as_bytes(), xxh3_64(table.as_bytes()));
    xxh3_64_with_seed(value.as_bytes(), seed)
}

/// Empty for a node whose attributes are not known. `place` has its datacenter, pool and class.
pub fn compute(
    place: [(&str, &str); 3],
    attributes: &Attributes,
    meta: &WireMeta<'_>,
    resources: &Resources<'_>,
) -> String {
    let place = place.into_iter().map(|(key, value)| entry("node", key, value));
    let meta = meta.iter().map(|(key, value)| entry("meta", key, value));
    let devices = resources.devices.0.iter().map(|it| entry("device", &it.vendor, &it.name));
    let entries = place.chain(meta).chain(devices);
    attributes
        .0
        .map(|sum| format!("{:016x}", entries.fold(sum, u64::wrapping_add)))
        .unwrap_or_default()
}
