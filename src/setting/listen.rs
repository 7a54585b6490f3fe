//! Where to listen: an IP address or a host name, and a port.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;
use std::{fmt, io};

use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "toml::Value")]
pub enum Listen {
    Address(SocketAddr),
    Name(String, u16),
}

const EXPECTED: &str = "expected HOST:PORT, such as localhost:9646, 0.0.0.0:9646 or [::1]:9646";

impl FromStr for Listen {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let named = || {
            let (name, port) = text.split_once(':')?;
            let is_name = name.contains(|it: char| it.is_ascii_alphabetic())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
            is_name.then_some(Self::Name(name.to_ascii_lowercase(), port.parse().ok()?))
        };
        text.parse().map(Self::Address).ok().or_else(named).ok_or(EXPECTED)
    }
}

/// So that a port alone is also told what is expected.
impl TryFrom<toml::Value> for Listen {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        value.as_str().ok_or(EXPECTED)?.parse()
    }
}

impl fmt::Display for Listen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(address) => address.fmt(f),
            Self::Name(name, port) => write!(f, "{name}:{port}"),
        }
    }
}

impl Listen {
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Address(_) => None,
            Self::Name(name, _) => Some(name),
        }
    }

    /// In the order in which to try them. IPv4 comes first, since every client can reach that.
    pub fn addresses(&self) -> io::Result<Vec<SocketAddr>> {
        let mut addresses: Vec<_> = match self {
            Self::Address(address) => vec![*address],
            Self::Name(name, port) => (&**name, *port).to_socket_addrs()?.collect(),
        };
        addresses.sort_by_key(SocketAddr::is_ipv6);
        Ok(addresses)
    }

    pub fn is_on_loopback(&self) -> bool {
        self.addresses().is_ok_and(|all| all.iter().all(|address| address.ip().is_loopback()))
    }

    /// Where a client on the same machine finds it.
    pub fn local(self) -> Self {
        match self {
            Self::Address(address) if address.ip().is_unspecified() => {
                Self::Address((IpAddr::from([127, 0, 0, 1]), address.port()).into())
            }
            other => other,
        }
    }
}
