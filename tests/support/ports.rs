//! Ports for servers that cannot be told to pick their own.

use std::{
    net::{Ipv4Addr, TcpListener, UdpSocket},
    ops::Range,
};

/// Below the ports that kernels give to outgoing connections and that Nomad gives to tasks.
const RANGE: Range<u16> = 12_000..20_000;
const BLOCK: u16 = 4;

/// Three free ports that no other test, in any process, takes while this value lives.
///
/// The claim is a listener on a fourth port, so it also holds while their server restarts.
pub struct Ports {
    pub http: u16,
    pub rpc: u16,
    pub serf: u16,
    _claim: TcpListener,
}

impl Ports {
    pub fn reserve() -> Self {
        (0..1000)
            .map(|_| fastrand::u16(RANGE) / BLOCK * BLOCK)
            .find_map(Self::claim)
            .expect("no free ports on loopback")
    }

    fn claim(first: u16) -> Option<Self> {
        let claim = TcpListener::bind((Ipv4Addr::LOCALHOST, first)).ok()?;
        let [http, rpc, serf] = [first + 1, first + 2, first + 3];
        [http, rpc, serf].into_iter().all(is_free).then_some(Self {
            http,
            rpc,
            serf,
            _claim: claim,
        })
    }
}

fn is_free(port: u16) -> bool {
    let address = (Ipv4Addr::LOCALHOST, port);
    TcpListener::bind(address).is_ok() && UdpSocket::bind(address).is_ok()
}
