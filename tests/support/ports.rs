//! Ports for servers that cannot be told to pick their own.

use std::{
    net::{Ipv4Addr, TcpListener, UdpSocket},
    ops::{Range, RangeInclusive},
};

/// Below the ports that kernels give to outgoing connections and that Nomad gives to tasks.
const RANGE: Range<u16> = 12_000..20_000;
const BLOCK: u16 = 4;
const TASK_RANGE: Range<u16> = 20_000..32_000;
/// Wide enough that a replacement seldom gets the port of the task before it.
const TASK_BLOCK: u16 = 300;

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

/// Ports for one Nomad client to give to its tasks, claimed likewise. It knows nothing of the other
/// clients on loopback, and would pick ports that their tasks have.
pub struct TaskPorts {
    pub range: RangeInclusive<u16>,
    _claim: TcpListener,
}

impl TaskPorts {
    pub fn reserve() -> Self {
        let mut firsts = Vec::from_iter(TASK_RANGE.step_by(TASK_BLOCK.into()));
        fastrand::shuffle(&mut firsts);
        let claim = |first| {
            let claim = TcpListener::bind((Ipv4Addr::LOCALHOST, first)).ok()?;
            Some(Self { range: first + 1..=first + TASK_BLOCK - 1, _claim: claim })
        };
        firsts.into_iter().find_map(claim).expect("too many Nomad clients at once")
    }
}

fn is_free(port: u16) -> bool {
    let address = (Ipv4Addr::LOCALHOST, port);
    TcpListener::bind(address).is_ok() && UdpSocket::bind(address).is_ok()
}
