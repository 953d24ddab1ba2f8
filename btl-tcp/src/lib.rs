//! The TCP transport.
//!
//! Two halves share nothing but an `exchange`. The `connector` runs on the service thread: it
//! dials, accepts, and hands over each socket whose other end has passed the `handshake`. The
//! `endpoint` belongs to the engine and moves frames over those sockets. Two processes have at most
//! one connection in their lives, made when the first of them posts to the other.
//!
//! Processes of other jobs come in by the `doors`: once they are introduced, or to call a `port`.
//! The launcher's own links come in the same way, at a `reception`.

mod card;
mod connector;
mod doors;
mod endpoint;
mod exchange;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod greeting;
mod handshake;
mod networks;
mod port;
mod race;
mod reception;
mod socket;
mod vigil;

use std::net::IpAddr;
use std::sync::Arc;

use base::{OsContext, Result, Settings};
use btl::{Cards, Component, Job, Started};

use crate::card::Card;
use crate::connector::Connector;
pub use crate::doors::{CONTACT_BYTES, Doors};
pub use crate::endpoint::TcpEndpoint;
use crate::exchange::Exchange;
pub use crate::networks::is_own_address;
pub use crate::port::{Port, Session};
pub use crate::reception::Reception;
pub use crate::socket::Socket;
pub use crate::vigil::{SILENT, Vigil, is_silence};

pub struct Tcp {
    listener: Socket,
    card: Card,
}

impl Tcp {
    /// With no addresses to publish, it listens only on loopback.
    fn listen(addresses: Vec<IpAddr>) -> Result<Self> {
        let (listener, bound) =
            Socket::listen(addresses.is_empty()).cannot("listen on a TCP port")?;
        Ok(Self { listener, card: Card::new(bound, addresses) })
    }
}

impl Component for Tcp {
    type Endpoint = TcpEndpoint;

    fn probe(settings: &Settings, one_host: bool) -> Result<Self> {
        // Open MPI's variables are often set for a whole site, and so ask for nothing.
        let source = settings.source("KEEL_TCP_IF");
        let is_invited = source.variable == Some("KEEL_TCP_IF") && !settings.tcp_if.exclude;
        if one_host && !is_invited {
            return Self::listen(Vec::new());
        }
        Self::listen(networks::chosen(&settings.tcp_if).map_err(|why| why.context(source))?)
    }

    fn card(&self) -> Vec<u8> {
        self.card.encode()
    }

    fn start(self, job: Job, _: &dyn Cards) -> Result<Started<TcpEndpoint>> {
        let exchange = Arc::new(Exchange::new()?);
        let connector = Connector::new(self.listener, job, Arc::clone(&exchange))?;
        let endpoint = TcpEndpoint::new(job, self.card, exchange)?;
        Ok(Started { endpoint, service: Some(Box::new(connector)) })
    }
}
