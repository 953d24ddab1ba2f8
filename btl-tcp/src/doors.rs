//! How processes of other jobs get in.
//!
//! The job's listener serves them too, but the job's secret is never given away. A process has one
//! key for the foreign processes that are introduced to it, and one for each of its ports.

use std::sync::Arc;

use base::{Directory, Name, Process, Result, Secret, error};
use hashbrown::HashMap;
use parking_lot::Mutex;

use crate::card::Card;
use crate::handshake::{Door, Identity, Knock};
use crate::port::Ports;

/// The most bytes of a [`Doors::contact`].
pub const CONTACT_BYTES: usize = size_of::<Secret>() + btl::CARD_BYTES;

/// Any thread may use it, without the engine.
pub struct Doors {
    pub(crate) identity: Identity,
    pub(crate) card: Card,
    pub(crate) directory: Arc<Directory>,
    pub(crate) ports: Ports,
    contacts: Mutex<HashMap<Process, (Secret, Card)>>,
}

impl Doors {
    pub(crate) fn new(identity: Identity, card: Card, directory: Arc<Directory>) -> Self {
        Self { identity, card, directory, ports: Ports::default(), contacts: Mutex::default() }
    }

    /// All that a foreign process needs to connect to this one. It is a secret.
    pub fn contact(&self) -> Vec<u8> {
        [&self.identity.key_to(Door::Foreign).0[..], &self.card.encode()].concat()
    }

    /// Takes note of the [`contact`](Self::contact) of `peer`, and says whether it is news.
    pub fn introduce(&self, peer: Process, contact: &[u8]) -> Result<bool> {
        let read = |(&key, card)| Some((Secret(key), Card::decode(card)?));
        let contact = contact.split_first_chunk().and_then(read);
        let contact = contact.ok_or_else(|| error!(Other, "{peer} has no TCP address"))?;
        Ok(self.contacts.lock().insert(peer, contact).is_none())
    }

    pub(crate) fn acquaintances(&self) -> Vec<Process> {
        self.contacts.lock().keys().copied().collect()
    }

    pub(crate) fn card_of(&self, peer: Process) -> Option<Card> {
        self.contacts.lock().get(&peer).map(|(_, card)| card.clone())
    }

    pub(crate) fn key_of(&self, peer: Process) -> Option<Secret> {
        self.contacts.lock().get(&peer).map(|(key, _)| key.clone())
    }

    pub(crate) fn own_name(&self) -> Name {
        self.directory.name(self.identity.me).expect("this process is in its job")
    }

    pub(crate) fn knock(&self, door: Door) -> Knock {
        Knock { caller: self.own_name(), door }
    }
}
