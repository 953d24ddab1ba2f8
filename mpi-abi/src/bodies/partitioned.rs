//! Partitioned point-to-point.

use mpi_core::partitioned::{self, Side};

use super::prelude::*;

macro_rules! inits {
    ($($name:ident: $side:ident;)*) => {$(
        pub fn $name(buf: Address, partitions: c_int, count: i64, datatype: &Datatype, peer: Peer, tag: Tag, comm: &Comm, _: Hints, request: NewRequest) -> Result<()> {
            let partitions = non_negative(partitions, "partitions", Class::Arg)?;
            let buffer = buf.items(Count(count).get()?.saturating_mul(partitions), datatype)?;
            request.give(partitioned::init(comm, Side::$side, buffer, partitions, peer, tag)?)
        }
    )*};
}

inits! {
    psend_init: Send;
    precv_init: Receive;
}

pub fn pready(partition: c_int, request: Request) -> Result<(), Failure> {
    pready_list(&[partition], request)
}

pub fn pready_range(low: c_int, high: c_int, request: Request) -> Result<(), Failure> {
    partitioned::mark_ready(request, (low..=high).map(i64::from))
}

pub fn pready_list(partitions: &[c_int], request: Request) -> Result<(), Failure> {
    partitioned::mark_ready(request, partitions.iter().map(|&partition| partition.into()))
}

pub fn parrived(
    request: Handle<Request>,
    partition: c_int,
    flag: Out<c_int>,
) -> Result<(), Failure> {
    let arrived = request
        .request()?
        .map_or(Ok(true), |request| partitioned::has_arrived(request, partition.into()))?;
    Ok(flag.give(arrived)?)
}
