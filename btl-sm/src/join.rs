//! How the ranks of a host come to share a segment.
//!
//! Ranks can share one if they run on the same kernel in the same network namespace, where they
//! can reach each other's doorbells. The lowest such rank makes the segment and hands it to the
//! rest. The addresses come from the launcher's store, so only the job's own ranks get the file.

use std::os::fd::AsFd;

use base::barrier::Barrier;
use base::{Deadline, OsContext, Process, Result, Settings, error};
use btl::{Cards, Component, Job, Started};

use crate::SmEndpoint;
use crate::doorbell::{Address, Doorbell};
use crate::segment::Segment;

pub struct Sm {
    doorbell: Doorbell,
    host: Vec<u8>,
    barrier: Barrier,
}

impl Component for Sm {
    type Endpoint = SmEndpoint;

    fn probe(_: &Settings, _one_host: bool) -> Result<Self> {
        // A sandbox that has no memfd should rule this transport out now, not fail the job later.
        Segment::create(&[None])?;
        Ok(Self {
            doorbell: Doorbell::new()?,
            host: base::host_identity(),
            barrier: Barrier::Processes.register(),
        })
    }

    fn card(&self) -> Vec<u8> {
        let Address { name, key } = self.doorbell.address();
        [&name[..], &key, &self.host].concat()
    }

    fn start(self, job: Job, cards: &dyn Cards) -> Result<Started<SmEndpoint>> {
        let mut leader = job.me;
        for &peer in job.neighbours.iter().take_while(|&&peer| peer != job.me) {
            if self.address_of(peer, cards)?.is_some() {
                leader = peer;
                break;
            }
        }
        let segment =
            if leader == job.me { self.lead(job, cards)? } else { self.follow(job, leader)? };
        let endpoint = SmEndpoint::new(segment, self.doorbell, self.barrier, job);
        Ok(Started { endpoint, service: None })
    }
}

impl Sm {
    /// `None` if `peer` cannot share a segment with this process.
    fn address_of(&self, peer: Process, cards: &dyn Cards) -> Result<Option<Address>> {
        Ok(cards.card(peer)?.and_then(|card| {
            let (&name, rest) = card.split_first_chunk()?;
            let (&key, host) = rest.split_first_chunk()?;
            (host == self.host).then_some(Address { name, key })
        }))
    }

    fn lead(&self, job: Job, cards: &dyn Cards) -> Result<Segment> {
        let follower =
            |&peer: &Process| if peer > job.me { self.address_of(peer, cards) } else { Ok(None) };
        let followers = job.neighbours.iter().map(follower).collect::<Result<Vec<_>>>()?;
        let mut members = followers.clone();
        members[job.neighbours.partition_point(|&peer| peer < job.me)] =
            Some(self.doorbell.address());
        let segment = Segment::create(&members)?;
        for (peer, address) in job.neighbours.iter().zip(followers) {
            if let Some(address) = address {
                (self.doorbell.hand_over(&address, segment.as_fd()))
                    .cannot(format_args!("hand shared memory to {peer}"))?;
            }
        }
        Ok(segment)
    }

    fn follow(&self, job: Job, leader: Process) -> Result<Segment> {
        let deadline = Deadline::after(job.settings.timeout);
        let file = self.doorbell.accept_file(deadline).cannot("receive shared memory")?;
        let file = file.ok_or_else(|| {
            error!(
                Other,
                "{leader} sent no shared memory in {:?} (KEEL_TIMEOUT)",
                deadline.allowed()
            )
        })?;
        Segment::open(file, job.neighbours.len())
    }
}
