//! A DNS server that gives every name the address 127.0.0.1. Only root can start one.

use std::net::Ipv4Addr;

use tokio::{net::UdpSocket, runtime::Runtime};

use super::http::background_runtime;

const HEADER: usize = 12;
const TYPE_A: [u8; 2] = [0, 1];
/// The name that was asked for, type A, class IN, a TTL of a minute, and the address.
const RECORD: [u8; 16] = [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, 127, 0, 0, 1];

pub struct NameServer {
    /// `resolv.conf` cannot name a port, so each has an address of its own on loopback.
    pub address: Ipv4Addr,
    _runtime: Runtime,
}

impl NameServer {
    pub fn start() -> Self {
        let runtime = background_runtime();
        let address = Ipv4Addr::new(127, 53, fastrand::u8(1..255), fastrand::u8(1..255));
        let socket = runtime.block_on(UdpSocket::bind((address, 53))).unwrap();
        runtime.spawn(async move {
            let mut query = [0; 512];
            while let Ok((length, client)) = socket.recv_from(&mut query).await {
                if let Some(answer) = answer(&query[..length]) {
                    _ = socket.send_to(&answer, client).await;
                }
            }
        });
        Self { address, _runtime: runtime }
    }
}

fn answer(query: &[u8]) -> Option<Vec<u8>> {
    let name_end = HEADER + query.get(HEADER..)?.iter().position(|&byte| byte == 0)? + 1;
    let mut answer = query.get(..name_end + 4)?.to_vec();
    let has_record = answer[name_end..name_end + 2] == TYPE_A;
    answer[2..HEADER].copy_from_slice(&[0x81, 0x80, 0, 1, 0, has_record.into(), 0, 0, 0, 0]);
    answer.extend(if has_record { &RECORD[..] } else { &[] });
    Some(answer)
}
