//! The TCP transport.
//!
//! Two halves share nothing but a `mailbox`. The `connector` runs on the service thread: it dials,
//! accepts, and hands over each socket whose other end has passed the `handshake`. The `endpoint`
//! belongs to the engine and moves frames over those sockets. Two processes have at most one
//! connection in their lives, made when the first of them posts to the other.
//!
//! Processes of other jobs come in by the `doors`: once they are introduced, or to call a `port`.

mod card;
mod connector;
mod doors;
mod endpoint;
mod handshake;
mod mailbox;
mod poller;
mod port;
mod socket;

use std::sync::Arc;

use base::{OsContext, Result, Settings};
use btl::{Cards, Component, Job, Started};

use crate::card::Card;
use crate::connector::Connector;
pub use crate::doors::{CONTACT_BYTES, Doors};
pub use crate::endpoint::TcpEndpoint;
use crate::handshake::Identity;
use crate::mailbox::Exchange;
pub use crate::port::Port;
use crate::socket::Socket;

pub struct Tcp {
    listener: Socket,
    card: Card,
}

impl Component for Tcp {
    type Endpoint = TcpEndpoint;

    fn probe(_: &Settings, one_host: bool) -> Result<Self> {
        let (listener, address) = Socket::listen(one_host).cannot("listen on a TCP port")?;
        Ok(Self { listener, card: Card::of_listener(address)? })
    }

    fn card(&self) -> Vec<u8> {
        self.card.encode()
    }

    fn start(self, job: Job, _: &dyn Cards) -> Result<Started<TcpEndpoint>> {
        let exchange = Arc::new(Exchange::new()?);
        let connector = Connector::new(self.listener, job, Arc::clone(&exchange))?;
        let endpoint = TcpEndpoint::new(Identity::of(job), self.card, exchange)?;
        Ok(Started { endpoint, service: Some(Box::new(connector)) })
    }
}
