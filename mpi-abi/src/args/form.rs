//! Which of its three forms a collective was called in.

use base::Result;
use coll::Call;
use mpi_core::op::Reduction;
use mpi_core::request::{Life, Request};
use mpi_core::{Comm, Hints, collective};

use super::{Handle, Out};

pub enum Form {
    Blocking,
    Request(Life, Out<Handle<Request>>),
}

impl Form {
    #[inline(always)]
    pub fn immediate(request: Out<Handle<Request>>) -> Self {
        Self::Request(Life::Once, request)
    }

    pub fn persistent(_: Hints, request: Out<Handle<Request>>) -> Self {
        Self::Request(Life::Persistent, request)
    }

    #[inline(always)]
    pub fn run(self, comm: &Comm, call: Call, reduction: Option<Reduction>) -> Result<()> {
        match self {
            Self::Blocking => collective::run(comm, call, reduction),
            Self::Request(life, request) => {
                request.give(collective::submit(comm, call, reduction, life)?)
            }
        }
    }
}
