//! Meeting at a port.
//!
//! A caller may tire of the queue at any moment, so the acceptor speaks first and last: its offer,
//! the caller's offer, its confirmation. One that breaks off is passed over for the next.

use std::os::fd::AsFd;
use std::time::Duration;

use base::settings::Value;
use base::{Class, Deadline, Result, error, fail};
use btl_tcp::Port;

use super::Stream;
use crate::lifecycle::facts;
use crate::{Communicator, Hints, Peer, job};

/// Room for the records of four million processes.
pub const OFFER_MAX_WORDS: usize = 1 << 28;

pub fn open_port() -> Result<String> {
    Ok(job::doors()?.open_port().name())
}

pub fn close_port(name: &str) -> Result<()> {
    let port = Port::parse(name)?;
    job::doors()?.close_port(&port)
}

/// The info key `timeout`, in seconds.
fn timeout(hints: &Hints) -> Result<Option<Duration>> {
    let bad = |text| error!(InfoValue, "timeout={text} is not allowed; give {}", Duration::ALLOWED);
    hints.get("timeout").map(|text| Duration::parse(text).ok_or_else(|| bad(text))).transpose()
}

/// Trades offers with the next caller. `None` if none comes in time.
pub fn answer(port: &Port, offer: &[i64], allowed: Duration) -> Result<Option<Vec<i64>>> {
    let (doors, deadline) = (job::doors()?, Deadline::after(allowed));
    while let Some(socket) = super::attend(Some(deadline), |slice| doors.next_caller(port, slice))?
    {
        let stream = Stream::new(socket.as_fd(), Class::Port);
        let theirs = stream.send(offer).and_then(|()| stream.receive(OFFER_MAX_WORDS));
        if theirs.is_ok() && stream.send(&[]).is_ok() {
            return theirs.map(Some);
        }
    }
    Ok(None)
}

pub fn call(port: &Port, offer: &[i64], allowed: Duration) -> Result<Vec<i64>> {
    let deadline = Deadline::after(allowed);
    let socket = job::doors()?.call(port, deadline)?;
    let stream = Stream::new(socket.as_fd(), Class::Port);
    if !stream.await_speech(Some(deadline))? {
        fail!(
            Port,
            "nobody accepted at {port} in {allowed:?} (the info key timeout, or KEEL_TIMEOUT)"
        );
    }
    let trade = || {
        let theirs = stream.receive(OFFER_MAX_WORDS)?;
        stream.send(offer)?;
        stream.receive(0).map(|_| theirs)
    };
    trade()
        .map_err(|error| error.context(format_args!("{port} was closed, or its process has ended")))
}

impl Communicator {
    /// `MPI_Comm_accept`. Only the root calls `given`, for the port's name and the info.
    pub fn accept(
        &self,
        root: Peer,
        given: impl FnOnce() -> Result<(String, Hints)>,
    ) -> Result<Self> {
        self.meet(self.check_meeting(root)?, |offer| {
            let (name, hints) = given()?;
            let (port, allowed) = (Port::parse(&name)?, timeout(&hints)?.unwrap_or(Duration::MAX));
            answer(&port, offer, allowed)?
                .ok_or_else(|| error!(Port, "nobody connected to {port} in {allowed:?}"))
        })
    }

    /// `MPI_Comm_connect`, likewise.
    pub fn connect(
        &self,
        root: Peer,
        given: impl FnOnce() -> Result<(String, Hints)>,
    ) -> Result<Self> {
        self.meet(self.check_meeting(root)?, |offer| {
            let (name, hints) = given()?;
            call(&Port::parse(&name)?, offer, timeout(&hints)?.unwrap_or(facts().settings.timeout))
        })
    }
}
