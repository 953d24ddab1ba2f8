//! Accepted connections that have not yet proved themselves.
//!
//! The lobby has a fixed number of seats and never turns a newcomer away: it drops an old guest
//! instead. A real peer that is dropped dials again, so no crowd can keep it out.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use base::{Deadline, random_bytes};
use nix::sys::epoll::EpollFlags;

use super::{Context, Token};
use crate::greeting;
use crate::handshake::{Handshake, Knock, Step};
use crate::port::Session;
use crate::socket::Socket;

pub const SEATS: usize = 128;

struct Guest {
    ticket: u32,
    socket: Socket,
    handshake: Handshake,
    deadline: Deadline,
}

pub struct Lobby {
    /// Oldest first.
    guests: Vec<Guest>,
    last_ticket: u32,
}

impl Lobby {
    pub fn new() -> Self {
        Self { guests: Vec::with_capacity(SEATS), last_ticket: 0 }
    }

    /// Seats a newcomer, and answers its hello if that has come already.
    pub fn enter(&mut self, socket: Socket, context: &Context) -> Option<(Knock, Session)> {
        if self.guests.len() == SEATS {
            self.evict(context);
        }
        let ticket = self.last_ticket.wrapping_add(1);
        self.last_ticket = ticket;
        let handshake = Handshake::accept(random_bytes().ok()?);
        let events = EpollFlags::EPOLLIN | EpollFlags::EPOLLET;
        context.poller.add(&socket, events, Token::Guest(ticket).into()).ok()?;
        let deadline = Deadline::after(context.timeout);
        self.guests.push(Guest { ticket, socket, handshake, deadline });
        self.hear(ticket, context)
    }

    /// Reads what a guest has sent, and lets it out if that proves who it is.
    pub fn hear(&mut self, ticket: u32, context: &Context) -> Option<(Knock, Session)> {
        let seat = self.guests.iter().rposition(|guest| guest.ticket == ticket)?;
        let Guest { socket, handshake, .. } = &mut self.guests[seat];
        match greeting::advance(socket, handshake, &context.identity) {
            Ok(Step::Continue(_)) => {}
            Ok(Step::Proved(knock)) => {
                let key = handshake.session_key();
                return Some((knock, Session { socket: self.leave(seat, context), key }));
            }
            _ => self.drop_stray(seat, context),
        }
        None
    }

    /// Drops one guest, if there is any. It is the oldest of the larger group, the greeted or the
    /// rest, so that neither silence nor replayed hellos can take more than half of the seats
    /// from peers at the other stage.
    pub fn evict(&mut self, context: &Context) -> bool {
        let greeted = self.guests.iter().filter(|guest| guest.handshake.is_greeted()).count();
        let most_are = 2 * greeted > self.guests.len();
        let seat = self.guests.iter().position(|guest| guest.handshake.is_greeted() == most_are);
        seat.map(|seat| self.drop_stray(seat, context)).is_some()
    }

    /// Drops those whose time is up, and says when the next one's will be.
    pub fn expire(&mut self, context: &Context) -> Option<Duration> {
        while self.guests.first()?.deadline.has_passed() {
            self.drop_stray(0, context);
        }
        Some(self.guests[0].deadline.remaining())
    }

    fn drop_stray(&mut self, seat: usize, context: &Context) {
        context.exchange.strays.fetch_add(1, Relaxed);
        self.leave(seat, context);
    }

    fn leave(&mut self, seat: usize, context: &Context) -> Socket {
        let socket = self.guests.remove(seat).socket;
        context.poller.remove(&socket);
        socket
    }
}
