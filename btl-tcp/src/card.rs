//! Where a process listens, and which of those addresses a given peer should dial.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use btl::CARD_BYTES;
use sha2::{Digest, Sha256};

/// Equal in exactly those processes that share a loopback interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Host([u8; 16]);

impl Host {
    fn this() -> Self {
        let digest = Sha256::digest(base::host_identity());
        Self(*digest.first_chunk().expect("a digest has 32 bytes"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Card {
    host: Host,
    pub port: u16,
    /// For other hosts, best first.
    addresses: Vec<IpAddr>,
}

impl Card {
    /// `addresses` are those of the host that may be used.
    pub fn new(bound: SocketAddr, mut addresses: Vec<IpAddr>) -> Self {
        addresses.retain(|address| address.is_ipv4() || bound.is_ipv6());
        Self { host: Host::this(), port: bound.port(), addresses }
    }

    /// What the owner of `dialer` should try, likeliest first.
    pub fn routes_from(&self, dialer: &Card) -> Vec<SocketAddr> {
        let mut addresses = self.addresses.clone();
        if dialer.host == self.host {
            addresses = vec![Ipv4Addr::LOCALHOST.into()];
        } else if addresses.iter().any(|address| !dialer.addresses.contains(address)) {
            // An address that both hosts own, such as Docker's, leads back to the dialer's.
            addresses.retain(|address| !dialer.addresses.contains(address));
        }
        addresses.into_iter().map(|address| SocketAddr::new(address, self.port)).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    fn card(addresses: &[&str]) -> Card {
        let addresses = addresses.iter().map(|text| text.parse().unwrap()).collect();
        Card { host: Host([1; 16]), port: 4000, addresses }
    }

    #[test]
    fn a_neighbour_dials_loopback_and_a_stranger_the_other_addresses() {
        let theirs = card(&["172.17.0.1", "10.0.0.1", "fd00::1"]);
        let theirs = Card::decode(&theirs.encode()).unwrap();
        let routes = |host| {
            let dialer = Card { host: Host([host; 16]), ..card(&["172.17.0.1", "10.0.0.2"]) };
            format!("{:?}", theirs.routes_from(&dialer))
        };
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
