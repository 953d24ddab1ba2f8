//! The queue pair of one reliable connection.

use std::io;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use base::{OsContext, Result, random_bytes};
use ibverbs::Gid;
use ibverbs_sys::ibv_qp_attr_mask as Mask;
use ibverbs_sys::ibv_qp_state::*;
use ibverbs_sys::ibv_wr_opcode::*;
use ibverbs_sys::*;
use serde::{Deserialize, Serialize};

use super::{Aperture, Completion, Owned, Queues, Span, check, refusal};
use crate::port::Port;

/// The requests that a pair can have outstanding.
pub const SEND_DEPTH: usize = 64;

/// A guess at what a hardware adapter pins for a pair, which no query tells.
const PINNED_BYTES: usize = 32 << 10;

/// Seven would be the most, but Soft-RoCE takes that to mean for ever.
const RETRIES: u8 = 6;
/// For a receiver that has no buffer, which is alive.
const FOR_EVER: u8 = 7;
/// The code for 0.64 ms.
const WAIT_FOR_BUFFER: u8 = 12;

/// What the other end needs to connect to a pair.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Address {
    pub number: u32,
    first_sequence: u32,
    lid: u16,
    gid: Gid,
    is_global: bool,
    mtu: u32,
    /// How many reads it serves at once.
    reads: u8,
}

#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// How long a packet is sent again before the connection fails.
    pub patience: Duration,
    pub service_level: u8,
    pub traffic_class: u8,
}

impl Tuning {
    /// Each try waits 4.096 µs times two to this power.
    fn exponent(&self) -> u8 {
        let total = |exponent| Duration::from_nanos((u64::from(RETRIES) + 1) << (12 + exponent));
        (14..31).find(|&exponent| total(exponent) >= self.patience).unwrap_or(31)
    }
}

/// A place in a peer's memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Remote {
    pub address: u64,
    pub key: u32,
}

#[derive(Clone, Copy)]
pub enum Work<'a> {
    Send {
        immediate: u32,
    },
    Read(Remote),
    Write(Remote),
    /// Lets the peer read the bytes at an address.
    Bind(&'a Aperture, u64, usize),
}

pub struct Pair {
    raw: Owned<ibv_qp>,
    pub address: Address,
    /// Up to so many bytes can be copied into a request, and need no region.
    pub inline_bytes: usize,
    queues: Arc<Queues>,
}

impl Pair {
    /// A hardware adapter pins the send queue, which `is_frugal` keeps small.
    pub fn new(queues: &Arc<Queues>, port: &Port, is_frugal: bool) -> Result<Self> {
        let allowance = &queues.device.allowance;
        let charge = |left: usize| if is_frugal { left } else { left.saturating_sub(PINNED_BYTES) };
        allowance.update(Relaxed, Relaxed, charge);
        // No query tells how much a device takes inline.
        let mut outcome = Self::create(queues, if is_frugal { 28 } else { 220 });
        for inline_bytes in [64, 0] {
            outcome = outcome.or_else(|_| Self::create(queues, inline_bytes));
        }
        let (raw, inline_bytes) = outcome.map_err(|cause| refusal("make a queue pair", cause))?;
        let address = Address {
            number: raw.qp_num,
            first_sequence: u32::from_le_bytes(random_bytes()?) >> 8,
            lid: port.lid,
            gid: port.gid,
            is_global: port.is_global,
            mtu: port.mtu,
            reads: queues.device.context.attributes.max_qp_rd_atom.clamp(1, 16) as u8,
        };
        let pair = Self { raw, address, inline_bytes, queues: queues.clone() };
        let rights =
            ibv_access_flags::IBV_ACCESS_REMOTE_READ | ibv_access_flags::IBV_ACCESS_REMOTE_WRITE;
        let attr = ibv_qp_attr {
            port_num: port.number,
            pkey_index: port.partition_index,
            qp_access_flags: rights.0,
            ..Default::default()
        };
        let mask = Mask::IBV_QP_PKEY_INDEX | Mask::IBV_QP_PORT | Mask::IBV_QP_ACCESS_FLAGS;
        pair.enter(IBV_QPS_INIT, attr, mask).cannot("set a queue pair up")?;
        Ok(pair)
    }

    fn create(queues: &Queues, inline_bytes: u32) -> io::Result<(Owned<ibv_qp>, usize)> {
        let mut wish = ibv_qp_init_attr {
            send_cq: queues.completions.raw(),
            recv_cq: queues.completions.raw(),
            srq: queues.receives.raw(),
            cap: ibv_qp_cap {
                max_send_wr: SEND_DEPTH as u32,
                max_send_sge: 1,
                max_inline_data: inline_bytes,
                ..Default::default()
            },
            qp_type: ibv_qp_type::IBV_QPT_RC,
            ..Default::default()
        };
        let domain = queues.device.domain.raw();
        // SAFETY: a `Pair` drops it before the queues.
        let raw = unsafe { Owned::new(ibv_create_qp(domain, &raw mut wish), ibv_destroy_qp) }?;
        Ok((raw, wish.cap.max_inline_data as usize))
    }

    fn enter(&self, qp_state: u32, attr: ibv_qp_attr, mask: Mask) -> io::Result<()> {
        let (mut attr, mask) = (ibv_qp_attr { qp_state, ..attr }, mask | Mask::IBV_QP_STATE);
        base::fd::retry(|| {
            // SAFETY: it only reads the attributes.
            check(unsafe { ibv_modify_qp(self.raw.raw(), &raw mut attr, mask.0 as i32) })
        })
    }

    /// Afterwards it receives. It may send once the other end has connected too.
    pub fn connect(&self, to: &Address, port: &Port, tuning: Tuning) -> io::Result<()> {
        let own = &self.address;
        let grh = ibv_global_route {
            dgid: to.gid.into(),
            sgid_index: port.gid_index,
            hop_limit: 64,
            traffic_class: tuning.traffic_class,
            ..Default::default()
        };
        let most_reads = self.queues.device.context.attributes.max_qp_init_rd_atom;
        let attr = ibv_qp_attr {
            ah_attr: ibv_ah_attr {
                grh,
                dlid: to.lid,
                sl: tuning.service_level,
                is_global: (own.is_global || to.is_global).into(),
                port_num: port.number,
                ..Default::default()
            },
            path_mtu: own.mtu.min(to.mtu),
            dest_qp_num: to.number,
            rq_psn: to.first_sequence,
            max_dest_rd_atomic: own.reads,
            min_rnr_timer: WAIT_FOR_BUFFER,
            sq_psn: own.first_sequence,
            max_rd_atomic: most_reads.clamp(1, to.reads.max(1).into()) as u8,
            timeout: tuning.exponent(),
            retry_cnt: RETRIES,
            rnr_retry: FOR_EVER,
            ..Default::default()
        };
        let path = Mask::IBV_QP_AV | Mask::IBV_QP_PATH_MTU | Mask::IBV_QP_DEST_QPN;
        let receiving =
            Mask::IBV_QP_RQ_PSN | Mask::IBV_QP_MAX_DEST_RD_ATOMIC | Mask::IBV_QP_MIN_RNR_TIMER;
        self.enter(IBV_QPS_RTR, attr, path | receiving)?;
        let retries = Mask::IBV_QP_TIMEOUT | Mask::IBV_QP_RETRY_CNT | Mask::IBV_QP_RNR_RETRY;
        self.enter(IBV_QPS_RTS, attr, retries | Mask::IBV_QP_SQ_PSN | Mask::IBV_QP_MAX_QP_RD_ATOMIC)
    }

    /// Afterwards the adapter touches no memory for it. Unlike destroying it, this keeps the
    /// completions of what has arrived.
    pub fn stop(&self) {
        // It fails only if the device has stopped as a whole.
        let _ = self.enter(IBV_QPS_ERR, ibv_qp_attr::default(), Mask(0));
    }

    /// With a `tag`, its success is reported. An `inline` span is copied into the request.
    ///
    /// # Safety
    /// The span is valid for the work until that is complete, or only now if it is `inline`.
    #[inline(always)]
    pub unsafe fn post(
        &self,
        work: Work,
        mut span: Span,
        inline: bool,
        tag: Option<u64>,
    ) -> io::Result<()> {
        let flag = |wanted: bool, flag: ibv_send_flags| if wanted { flag.0 } else { 0 };
        let mut request = ibv_send_wr {
            wr_id: Completion::id_for(tag.unwrap_or(0)),
            sg_list: &raw mut span,
            // A span of no length would mean one of 2 GiB.
            num_sge: (span.length > 0).into(),
            send_flags: flag(tag.is_some(), ibv_send_flags::IBV_SEND_SIGNALED)
                | flag(inline, ibv_send_flags::IBV_SEND_INLINE),
            ..Default::default()
        };
        request.opcode = match work {
            Work::Send { immediate } => {
                request.__bindgen_anon_1 = immediate;
                IBV_WR_SEND_WITH_IMM
            }
            Work::Read(remote) | Work::Write(remote) => {
                (request.wr.remote_addr, request.wr.rkey) = (remote.address, remote.key);
                if matches!(work, Work::Read(_)) { IBV_WR_RDMA_READ } else { IBV_WR_RDMA_WRITE }
            }
            Work::Bind(aperture, addr, len) => {
                let (mr, mw_access_flags) =
                    (aperture.region.raw.raw(), ibv_access_flags::IBV_ACCESS_REMOTE_READ.0);
                let bind_info = ibv_mw_bind_info { mr, addr, length: len as u64, mw_access_flags };
                request.__bindgen_anon_2 =
                    window_binding { mw: aperture.raw.raw(), rkey: aperture.remote_key, bind_info };
                IBV_WR_BIND_MW
            }
        };
        // SAFETY: the caller's promise, and a pair's context outlives it.
        unsafe {
            let post = (*self.raw.context).ops.post_send.ok_or(io::ErrorKind::Unsupported)?;
            check(post(self.raw.raw(), &raw mut request, &mut null_mut()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_outlast_the_timeout_but_not_twice_over() {
        for seconds in [1.0, 5.0, 120.0, 3600.0] {
            let patience = Duration::from_secs_f64(seconds);
            let exponent = Tuning { patience, service_level: 0, traffic_class: 0 }.exponent();
            let total = 7.0 * 4.096e-6 * 2f64.powi(exponent.into());
            assert!(seconds <= total && total < 2.0 * seconds, "{total} s for {seconds} s");
        }
    }
}
