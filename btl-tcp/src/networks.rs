//! This host's addresses, and those of them that `KEEL_TCP_IF` allows.

use std::net::IpAddr;

use base::settings::Selection;
use base::{OsContext, Result, error, fail};
use nix::ifaddrs::{InterfaceAddress, getifaddrs};
use nix::net::if_::InterfaceFlags;

#[derive(Debug)]
struct Interface {
    name: String,
    address: IpAddr,
    has_carrier: bool,
}

/// Those that are up, loopback included, likeliest to lead anywhere first.
fn interfaces() -> Result<Vec<Interface>> {
    let read = |each: InterfaceAddress| {
        let address = each.address.filter(|_| each.flags.contains(InterfaceFlags::IFF_UP))?;
        let address = match address.as_sockaddr_in() {
            Some(v4) => IpAddr::V4(v4.ip()),
            // A link-local address needs the dialer's own interface number.
            None => IpAddr::V6(
                Some(address.as_sockaddr_in6()?.ip()).filter(|v6| !v6.is_unicast_link_local())?,
            ),
        };
        let has_carrier = each.flags.contains(InterfaceFlags::IFF_RUNNING);
        Some(Interface { name: each.interface_name, address, has_carrier })
    };
    let mut all: Vec<_> =
        getifaddrs().cannot("list the network interfaces")?.filter_map(read).collect();
    all.sort_by_key(|each| (!each.has_carrier, each.address.is_ipv6()));
    Ok(all)
}

pub fn is_own_address(address: IpAddr) -> bool {
    let is_listed = |all: Vec<Interface>| all.iter().any(|each| each.address == address);
    address.is_loopback() || interfaces().is_ok_and(is_listed)
}

/// The addresses to give other hosts, best first.
pub fn chosen(selection: &Selection) -> Result<Vec<IpAddr>> {
    choose(interfaces()?, selection)
}

fn choose(all: Vec<Interface>, selection: &Selection) -> Result<Vec<IpAddr>> {
    let patterns = selection.names.iter().map(|name| Pattern::parse(name));
    let patterns = patterns.collect::<Result<Vec<_>>>()?;
    let place = |each: &Interface| patterns.iter().position(|pattern| pattern.matches(each));
    let mut allowed: Vec<_> =
        all.iter().filter(|each| place(each).is_none() == selection.exclude).collect();
    if allowed.is_empty() && !patterns.is_empty() {
        let all: Vec<_> =
            all.iter().map(|each| format!("{} {}", each.name, each.address)).collect();
        fail!(Arg, "it allows none of the networks of {} ({})", base::hostname(), all.join(", "));
    }
    allowed.sort_by_key(|each| place(each));
    Ok(allowed.iter().map(|each| each.address).filter(|address| !address.is_loopback()).collect())
}

enum Pattern<'a> {
    Name(&'a str),
    Subnet(IpAddr, u32),
}

impl<'a> Pattern<'a> {
    fn parse(text: &'a str) -> Result<Self> {
        let width = |address: IpAddr| if address.is_ipv4() { 32 } else { 128 };
        let Some((address, bits)) = text.split_once('/') else {
            return Ok(text.parse().map_or(Self::Name(text), |one| Self::Subnet(one, width(one))));
        };
        let subnet = address.parse().ok().zip(bits.parse().ok());
        let subnet = subnet.filter(|&(address, bits)| bits <= width(address));
        let refusal = || error!(Arg, "{text} is no subnet such as 10.1.0.0/16");
        subnet.map(|(address, bits)| Self::Subnet(address, bits)).ok_or_else(refusal)
    }

    fn matches(&self, interface: &Interface) -> bool {
        match *self {
            // `eth0:1` is another address of `eth0`.
            Self::Name(name) => {
                interface.name == name || interface.name.split(':').next() == Some(name)
            }
            Self::Subnet(network, bits) => common_bits(network, interface.address) >= Some(bits),
        }
    }
}

/// How many leading bits two addresses share, if they are of one family.
pub fn common_bits(a: IpAddr, b: IpAddr) -> Option<u32> {
    match (a, b) {
        (IpAddr::V4(a), IpAddr::V4(b)) => Some((a.to_bits() ^ b.to_bits()).leading_zeros()),
        (IpAddr::V6(a), IpAddr::V6(b)) => Some((a.to_bits() ^ b.to_bits()).leading_zeros()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use base::settings::Value;

    use super::*;

    fn under(text: &str) -> Result<String> {
        let all =
            [("lo", "127.0.0.1"), ("eth0", "10.0.0.1"), ("ib0:1", "10.1.2.3"), ("eth0", "fd00::1")];
        let all = all.map(|(name, address)| Interface {
            name: name.into(),
            address: address.parse().unwrap(),
            has_carrier: true,
        });
        Ok(format!("{:?}", choose(all.into(), &Selection::parse(text).unwrap())?))
    }

    #[test]
    fn names_and_subnets_choose_in_the_order_given() {
        for (text, expected) in [
            ("", "[10.0.0.1, 10.1.2.3, fd00::1]"),
            ("ib0,eth0", "[10.1.2.3, 10.0.0.1, fd00::1]"),
            ("10.1.0.0/16,absent0", "[10.1.2.3]"),
            ("fd00::/8,10.0.0.1", "[fd00::1, 10.0.0.1]"),
            ("^0.0.0.0/0", "[fd00::1]"),
            ("lo", "[]"),
        ] {
            assert_eq!(under(text).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn a_choice_of_nothing_lists_what_there_is() {
        assert!(under("eth9").unwrap_err().message().contains("eth0 10.0.0.1, ib0:1 10.1.2.3"));
        assert!(
            under("10.0.0.0/33").unwrap_err().message().starts_with("10.0.0.0/33 is no subnet")
        );
    }
}
