//! A handshake on a socket.

use std::io::{self, ErrorKind};

use crate::handshake::{Handshake, Identity, Step};
use crate::socket::Socket;

/// Carries the handshake as far as the bytes at hand allow. [`Step::Continue`] then means that
/// the socket is drained, as an edge-triggered watch requires.
pub fn advance(
    socket: &Socket,
    handshake: &mut Handshake,
    identity: &Identity,
) -> io::Result<Step<'static>> {
    loop {
        let count = socket.receive(handshake.space())?;
        if count == 0 {
            return Ok(Step::Continue(&[]));
        }
        match handshake.received(identity, count) {
            Step::Continue([]) => {}
            Step::Continue(reply) => say(socket, reply)?,
            Step::Proved(knock) => return Ok(Step::Proved(knock)),
            Step::Answered(verdict) => return Ok(Step::Answered(verdict)),
            Step::Rejected => return Ok(Step::Rejected),
        }
    }
}

/// A new socket has room for a whole handshake, so a short write counts as a broken connection.
pub fn say(socket: &Socket, message: &[u8]) -> io::Result<()> {
    if socket.send(message)? == message.len() { Ok(()) } else { Err(ErrorKind::WriteZero.into()) }
}
