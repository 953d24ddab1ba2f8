//! Where a process listens, and which of those addresses a given peer should dial.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use base::{OsContext, Result};
use btl::CARD_BYTES;
use nix::ifaddrs::{InterfaceAddress, getifaddrs};
use nix::net::if_::InterfaceFlags;
use sha2::{Digest, Sha256};

/// Equal in exactly those processes that share a loopback interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Host([u8; 16]);

impl Host {
    fn this() -> Self {
        let boot = std::fs::read("/proc/sys/kernel/random/boot_id")
            .unwrap_or_else(|_| base::hostname().into_bytes());
        let namespace = std::fs::read_link("/proc/thread-self/ns/net").unwrap_or_default();
        let digest =
            Sha256::new_with_prefix(boot).chain_update(namespace.as_os_str().as_encoded_bytes());
        Self(*digest.finalize().first_chunk().expect("a digest has 32 bytes"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Card {
    pub host: Host,
    pub port: u16,
    /// For other hosts, best first.
    addresses: Vec<IpAddr>,
}

impl Card {
    pub fn of_listener(bound: SocketAddr) -> Result<Self> {
        let mut addresses = Vec::new();
        if bound.ip().is_unspecified() {
            let interfaces = getifaddrs().cannot("list the network interfaces")?;
            addresses.extend(interfaces.filter_map(outward_address));
            addresses.retain(|address| address.is_ipv4() || bound.is_ipv6());
            addresses.sort_by_key(IpAddr::is_ipv6);
        }
        Ok(Self { host: Host::this(), port: bound.port(), addresses })
    }

    /// What a process on `dialer` should try, in order.
    pub fn routes_from(&self, dialer: Host) -> Vec<SocketAddr> {
        let loopback = [Ipv4Addr::LOCALHOST.into()];
        let addresses = if dialer == self.host { &loopback[..] } else { &self.addresses };
        addresses.iter().map(|&address| SocketAddr::new(address, self.port)).collect()
    }

    pub fn encode(&self) -> Vec<u8> {
        self.encode_in(CARD_BYTES)
    }

    /// The host, the port, then as many addresses as fit, each after its length.
    pub fn encode_in(&self, room_bytes: usize) -> Vec<u8> {
        let mut bytes = [&self.host.0[..], &self.port.to_le_bytes()].concat();
        for address in &self.addresses {
            let octets = match address {
                IpAddr::V4(address) => &address.octets()[..],
                IpAddr::V6(address) => &address.octets()[..],
            };
            if bytes.len() + 1 + octets.len() <= room_bytes {
                bytes.push(octets.len() as u8);
                bytes.extend(octets);
            }
        }
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (host, rest) = bytes.split_first_chunk()?;
        let (port, mut rest) = rest.split_first_chunk()?;
        let mut addresses = Vec::new();
        while let Some((&len, tail)) = rest.split_first() {
            let octets;
            (octets, rest) = tail.split_at_checked(len.into())?;
            let v4 = <[u8; 4]>::try_from(octets).map(IpAddr::from);
            addresses.push(v4.or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from)).ok()?);
        }
        Some(Self { host: Host(*host), port: u16::from_le_bytes(*port), addresses })
    }
}

fn outward_address(interface: InterfaceAddress) -> Option<IpAddr> {
    let address = interface.address?;
    let address = match address.as_sockaddr_in() {
        Some(v4) => IpAddr::V4(v4.ip()),
        // A link-local address needs the dialer's own interface number.
        None => IpAddr::V6(
            Some(address.as_sockaddr_in6()?.ip()).filter(|v6| !v6.is_unicast_link_local())?,
        ),
    };
    (interface.flags.contains(InterfaceFlags::IFF_UP) && !address.is_loopback()).then_some(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn card(addresses: &[&str]) -> Card {
        let addresses = addresses.iter().map(|text| text.parse().unwrap()).collect();
        Card { host: Host([1; 16]), port: 4000, addresses }
    }

    #[test]
    fn a_neighbour_dials_loopback_and_a_stranger_the_other_addresses() {
        let card = Card::decode(&card(&["10.0.0.1", "fd00::1"]).encode()).unwrap();
        let routes = |host| format!("{:?}", card.routes_from(Host([host; 16])));
        assert_eq!(routes(1), "[127.0.0.1:4000]");
        assert_eq!(routes(2), "[10.0.0.1:4000, [fd00::1]:4000]");
    }

    #[test]
    fn addresses_that_do_not_fit_are_left_out() {
        let bytes = card(&["fd00::1"; 40]).encode();
        assert!(bytes.len() <= CARD_BYTES);
        assert_eq!(Card::decode(&bytes), Some(card(&["fd00::1"; 10])));
    }

    #[test]
    fn a_cut_card_is_refused() {
        let bytes = card(&["10.0.0.1"]).encode();
        assert_eq!(Card::decode(&bytes[..bytes.len() - 1]), None);
        assert_eq!(Card::decode(&bytes[..5]), None);
    }
}
