//! The choice of a device, a port and a GID. Hosts that are built alike choose alike.

use std::cmp::Reverse;
use std::ffi::CString;
use std::fmt;
use std::net::Ipv6Addr;
use std::path::Path;

use base::{Class, Error, OsContext, Result, Settings, error, fail};
use ibverbs::{Gid, GidEntry};
use ibverbs_sys::gid_type::{IBV_GID_TYPE_IB, IBV_GID_TYPE_ROCE_V2};
use ibverbs_sys::{ibv_port_attr, ibv_port_state, link_layer, port_flags};
use serde::{Deserialize, Serialize};

use crate::verbs::Context;

const DEVICE_FILES: &str = "/dev/infiniband";

/// Two ports reach each other only if theirs are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Fabric {
    RoceV1,
    RoceLinkLocal,
    RoceIpv6,
    RoceIpv4,
    InfiniBand { subnet: u64 },
}

#[derive(Clone, Debug)]
pub struct Port {
    pub device: String,
    pub number: u8,
    pub fabric: Fabric,
    pub gid_index: u8,
    pub gid: Gid,
    pub lid: u16,
    /// The place of its partition key in the port's table.
    pub partition_index: u16,
    /// Whether packets are routed by GID.
    pub is_global: bool,
    /// In the code of verbs.
    pub mtu: u32,
    pub longest_message_bytes: usize,
    /// In 100 Mbit/s.
    rate: u32,
}

fn as_address(gid: Gid) -> Ipv6Addr {
    Ipv6Addr::from(u128::from(gid.subnet_prefix()) << 64 | u128::from(gid.interface_id()))
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { device, number, gid_index, .. } = self;
        let kind = match self.fabric {
            Fabric::InfiniBand { .. } => "InfiniBand",
            Fabric::RoceV1 => "RoCE v1",
            _ => "RoCE v2",
        };
        write!(f, "{device}:{number}, {kind}, GID {gid_index} ({})", as_address(self.gid))
    }
}

fn fabric_of(entry: &GidEntry) -> Fabric {
    let address = as_address(entry.gid);
    match entry.gid_type {
        IBV_GID_TYPE_IB => Fabric::InfiniBand { subnet: entry.gid.subnet_prefix() },
        IBV_GID_TYPE_ROCE_V2 if address.to_ipv4_mapped().is_some() => Fabric::RoceIpv4,
        IBV_GID_TYPE_ROCE_V2 if address.is_unicast_link_local() => Fabric::RoceLinkLocal,
        IBV_GID_TYPE_ROCE_V2 => Fabric::RoceIpv6,
        _ => Fabric::RoceV1,
    }
}

impl Port {
    fn new(
        (device, number): (&str, u8),
        attributes: &ibv_port_attr,
        gids: &[GidEntry],
        settings: &Settings,
    ) -> Result<Self> {
        if attributes.state != ibv_port_state::IBV_PORT_ACTIVE {
            fail!(Other, "port {number} of {device} is down");
        }
        let gids =
            gids.iter().filter(|each| each.port_num == number.into() && each.gid_index < 256);
        let wanted =
            |each: &&GidEntry| settings.ib_gid.is_none_or(|it| each.gid_index == it.into());
        // On InfiniBand the first is the port's own.
        let merit = |each: &&GidEntry| {
            ((each.gid_type != IBV_GID_TYPE_IB).then(|| fabric_of(each)), Reverse(each.gid_index))
        };
        let Some(entry) = gids.clone().filter(wanted).max_by_key(merit) else {
            let known = Vec::from_iter(gids.map(|each| each.gid_index.to_string())).join(", ");
            if known.is_empty() {
                fail!(Other, "port {number} of {device} has no GID");
            }
            let source = settings.source("KEEL_IB_GID");
            fail!(Arg, "{source} is no GID of port {number} of {device}; choose from {known}");
        };
        // Both are sets of one bit.
        let pick = |table: &[u32], bit: u8| table.get(bit.trailing_zeros() as usize).copied();
        let lanes = pick(&[1, 4, 8, 12, 2], attributes.active_width);
        let lane_rate = pick(&[25, 50, 100, 100, 140, 250, 500, 1000], attributes.active_speed);
        Ok(Self {
            device: device.into(),
            number,
            fabric: fabric_of(entry),
            gid_index: entry.gid_index as u8,
            gid: entry.gid,
            lid: attributes.lid,
            partition_index: 0,
            is_global: u32::from(attributes.link_layer) == link_layer::IBV_LINK_LAYER_ETHERNET
                || u32::from(attributes.flags) & port_flags::IBV_QPF_GRH_REQUIRED != 0,
            mtu: attributes.active_mtu,
            longest_message_bytes: attributes.max_msg_sz as usize,
            rate: lanes.unwrap_or(1) * lane_rate.unwrap_or(0),
        })
    }

    /// Two limited members of a partition cannot talk, and sites put such keys first.
    fn join_partition(mut self, keys: &[u16], settings: &Settings) -> Result<Self> {
        const FULL_MEMBER: u16 = 0x8000;
        let mut usable = keys.iter().enumerate().filter(|(_, key)| **key > FULL_MEMBER);
        let known = Vec::from_iter(usable.clone().map(|(_, key)| format!("{key:#x}"))).join(", ");
        let (source, Self { device, number, .. }) = (settings.source("KEEL_IB_PKEY"), &self);
        let wanted = u16::from_str_radix(settings.ib_pkey.trim_start_matches("0x"), 16).ok();
        let is_wanted =
            |key| settings.ib_pkey.is_empty() || wanted.is_some_and(|it| it | FULL_MEMBER == key);
        match usable.find(|(_, key)| is_wanted(**key)) {
            Some((index, _)) => self.partition_index = index as u16,
            None if known.is_empty() => {
                fail!(Other, "port {number} of {device} is a full member of no partition")
            }
            None => fail!(
                Arg,
                "{source} is no partition of port {number} of {device}; choose from {known}"
            ),
        }
        Ok(self)
    }

    /// Where a host has both, its Ethernet is seldom meant for messages.
    fn merit(&self) -> impl Ord + use<> {
        let is_infiniband = matches!(self.fabric, Fabric::InfiniBand { .. });
        (is_infiniband, self.rate, Reverse((self.device.clone(), self.number)))
    }
}

/// A first test, which spares most machines the loading of a library.
pub fn has_device_files() -> Result<()> {
    if !Path::new(DEVICE_FILES).exists() {
        fail!(Other, "this host has no RDMA device ({DEVICE_FILES} does not exist)");
    }
    Ok(())
}

fn device_names(settings: &Settings) -> Result<Vec<String>> {
    let path = CString::new(&*settings.ib_library).unwrap_or_default();
    ibverbs_sys::load(&path).map_err(|cause| error!(Other, "cannot load libibverbs: {cause}"))?;
    // Before Linux 5.12 a fork would leave the adapter with the child's copy of a registered page.
    // The cure keeps such pages from the child, and libibverbs applies it even where needless.
    // SAFETY: it may be called at any time. It fails if the program has used verbs without it.
    if !ibverbs_sys::kernel_copies_on_fork() && unsafe { ibverbs_sys::ibv_fork_init() } != 0 {
        fail!(
            Other,
            "memory was registered before libibverbs was readied for fork; set RDMAV_FORK_SAFE=1"
        );
    }
    let devices = ibverbs::devices().cannot("list the RDMA devices")?;
    let names = devices.iter().filter_map(|device| Some(device.name()?.to_str().ok()?.to_owned()));
    Ok(names.collect())
}

/// The best port that the settings allow, and its device.
pub fn choose(settings: &Settings) -> Result<(Context, Port)> {
    let (names, source) = (device_names(settings)?, settings.source("KEEL_IB_DEVICE"));
    let (wanted, wanted_port) =
        settings.ib_device.split_once(':').unwrap_or((&settings.ib_device, ""));
    if names.is_empty() {
        fail!(Other, "libibverbs finds no RDMA device; is its driver for the adapter installed?");
    } else if !wanted.is_empty() && !names.iter().any(|name| name == wanted) {
        fail!(Arg, "{source} names no device; choose from {}", names.join(", "));
    }
    let mut reasons = Vec::new();
    let mut best_of = |name: &String| {
        let context = Context::open(name)?;
        let (gids, count) = (context.gids()?, context.attributes.phys_port_cnt);
        let numbers =
            (1..=count).filter(|it| wanted_port.is_empty() || wanted_port.parse() == Ok(*it));
        if context.attributes.max_srq == 0 {
            fail!(Other, "{name} has no shared receive queues");
        } else if numbers.clone().next().is_none() {
            fail!(Arg, "{source} names no port; {name} has {count}");
        }
        let ports = numbers.map(|it| {
            let port = Port::new((name, it), &context.port(it)?, &gids, settings)?;
            port.join_partition(&context.partition_keys(it)?, settings)
        });
        let ports = ports.filter_map(|port| port.map_err(|why| reasons.push(why)).ok());
        let best = ports.max_by_key(Port::merit);
        Ok(best.map(|port| (context, port)))
    };
    let tried = names.iter().filter(|name| wanted.is_empty() || *name == wanted).map(&mut best_of);
    let tried: Vec<Result<_>> = tried.collect();
    let usable = tried.into_iter().filter_map(|it| it.map_err(|why| reasons.push(why)).ok()?);
    let best = usable.max_by_key(|(_, port)| port.merit());
    let is_mistake = reasons.iter().any(|why| why.class() == Class::Arg);
    let class = if is_mistake { Class::Arg } else { Class::Other };
    best.ok_or_else(|| {
        Error::new(class, Vec::from_iter(reasons.iter().map(Error::message)).join("; "))
    })
}

#[cfg(test)]
mod tests {
    use ibverbs_sys::gid_type::IBV_GID_TYPE_ROCE_V1;
    use ibverbs_sys::{ibv_gid, ibv_gid_entry};

    use super::*;

    fn port(device: &str, speed: u8, gids: &[(u32, &str)], wanted: Option<u8>) -> Result<Port> {
        let entry = |(&(gid_type, address), gid_index): (&(u32, &str), u32)| {
            let gid = ibv_gid { raw: address.parse::<Ipv6Addr>().unwrap().octets() };
            ibv_gid_entry { gid, gid_index, port_num: 1, gid_type, ndev_ifindex: 0 }.into()
        };
        let gids = Vec::from_iter(gids.iter().zip(0..).map(entry));
        let attributes =
            ibv_port_attr { state: 4, active_width: 2, active_speed: speed, ..Default::default() };
        let mut settings = Settings::default();
        settings.ib_gid = wanted;
        Port::new((device, 1), &attributes, &gids, &settings)
    }

    const ROCE: &[(u32, &str)] = &[
        (IBV_GID_TYPE_ROCE_V1, "fe80::1"),
        (IBV_GID_TYPE_ROCE_V2, "fe80::1"),
        (IBV_GID_TYPE_ROCE_V2, "fd00::1"),
        (IBV_GID_TYPE_ROCE_V1, "::ffff:10.0.0.1"),
        (IBV_GID_TYPE_ROCE_V2, "::ffff:10.0.0.1"),
        (IBV_GID_TYPE_ROCE_V2, "::ffff:10.0.0.2"),
    ];
    const INFINIBAND: &[(u32, &str)] =
        &[(IBV_GID_TYPE_IB, "fe80::7"), (IBV_GID_TYPE_IB, "fec0::8")];

    #[test]
    fn the_gid_that_routes_furthest_is_chosen_unless_one_is_named() {
        let chosen = |gids, wanted| port("a", 1, gids, wanted).unwrap().gid_index;
        assert_eq!([1, 2, 3, 4, 6].map(|count| chosen(&ROCE[..count], None)), [0, 1, 2, 2, 4]);
        assert_eq!([chosen(ROCE, Some(3)), chosen(INFINIBAND, None)], [3, 0]);
        let refusal = port("a", 1, INFINIBAND, Some(9)).unwrap_err();
        assert!(refusal.message().ends_with("of port 1 of a; choose from 0, 1"), "{refusal}");
    }

    #[test]
    fn the_partition_is_the_first_with_full_membership_unless_one_is_named() {
        let index = |wanted: &str| {
            let mut settings = Settings::default();
            settings.ib_pkey = wanted.into();
            let keys = [0x7fff, 0x8000, 0x8012, 0x8034];
            port("a", 1, INFINIBAND, None)?
                .join_partition(&keys, &settings)
                .map(|it| it.partition_index)
        };
        assert_eq!(["", "0x8034", "34"].map(index), [Ok(2), Ok(3), Ok(3)]);
        assert!(index("0x7fff").unwrap_err().message().ends_with("choose from 0x8012, 0x8034"));
    }

    #[test]
    fn infiniband_comes_first_then_the_faster_port_then_the_first_name() {
        let ranked =
            [("c", 64, INFINIBAND), ("a", 32, INFINIBAND), ("b", 32, INFINIBAND), ("a", 128, ROCE)];
        let merits =
            ranked.map(|(name, speed, gids)| port(name, speed, gids, None).unwrap().merit());
        assert!(merits.is_sorted_by(|better, worse| better > worse));
    }
}
