//! The event stream as Nomad 1.11 serves it: unchunked, never waiting for its reader, and dropping
//! one that falls too far behind.

use std::{
    collections::VecDeque,
    io::{ErrorKind, Write},
    net::TcpStream,
};

const WRITES_BUFFERED: usize = 100;
const HEARTBEAT: &[u8] = b"{}\n";

#[derive(Default)]
pub struct Stream {
    reader: Option<TcpStream>,
    /// The frames that the socket has not taken, the first of them perhaps in part.
    backlog: VecDeque<Vec<u8>>,
    pub drops: usize,
}

impl Stream {
    /// It starts at the next write, so a reader that comes back sees a gap.
    pub fn subscribe(&mut self, mut reader: TcpStream) {
        let head = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n";
        _ = reader.write_all(head.as_bytes());
        reader.set_nonblocking(true).unwrap();
        (self.reader, self.backlog) = (Some(reader), VecDeque::new());
        self.beat();
    }

    pub fn beat(&mut self) {
        self.publish(HEARTBEAT.into());
    }

    pub fn publish(&mut self, frame: Vec<u8>) {
        self.backlog.push_back(frame);
        if self.flush() > WRITES_BUFFERED {
            (self.reader, self.drops) = (None, self.drops + 1);
        }
    }

    /// Returns how many writes the reader is behind.
    pub fn flush(&mut self) -> usize {
        while let Some((reader, frame)) = self.reader.as_mut().zip(self.backlog.front_mut()) {
            match reader.write(frame) {
                Ok(length) if length == frame.len() => _ = self.backlog.pop_front(),
                Ok(length) => _ = frame.drain(..length),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return self.backlog.len(),
                Err(_) => self.reader = None,
            }
        }
        self.backlog.clear();
        0
    }
}
