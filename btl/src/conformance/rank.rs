//! One rank of a test: an endpoint, driven as the engine would drive it.

use std::time::Duration;

use base::{Deadline, Process};

use super::job::{Board, PATIENCE};
use super::ledger::{self, Item, Ledger};
use crate::{Cards, Direct, Endpoint, Limits, Payload, Post};

pub struct Rank<'a, E> {
    pub me: Process,
    pub endpoint: E,
    pub ledger: Ledger,
    board: &'a Board,
    /// For each peer that has been reached, how many items it has been sent.
    posted: Vec<Option<usize>>,
}

impl<'a, E: Endpoint> Rank<'a, E> {
    pub(super) fn new(me: Process, endpoint: E, board: &'a Board) -> Self {
        let ledger = Ledger::new(me, board.size());
        Self { me, endpoint, ledger, board, posted: vec![None; board.size()] }
    }

    /// The other rank, in a job of two.
    pub fn other(&self) -> Process {
        Process(1 - self.me.0)
    }

    pub fn card(&self, of: Process) -> Vec<u8> {
        self.board.card(of).unwrap().unwrap()
    }

    /// Waits for every rank, without touching the transport.
    pub fn meet(&self) {
        self.board.meet();
    }

    /// Reaches `peer`, the first time, and returns the number of its next item.
    fn reach(&mut self, peer: Process) -> usize {
        *self.posted[peer.index()].get_or_insert_with(|| {
            assert!(self.endpoint.reach(peer, self.board).unwrap(), "{peer} is out of reach");
            0
        })
    }

    pub fn limits(&mut self, peer: Process) -> Limits {
        self.reach(peer);
        self.endpoint.limits(peer)
    }

    pub fn try_send(&mut self, to: Process, item: Item) -> Post {
        let number = self.reach(to);
        let (Item::Frame(len) | Item::Direct(len)) = item;
        let contents = ledger::contents(self.me, to, number, len);
        let post = match item {
            Item::Frame(_) => self.post_frame(to, number, contents),
            Item::Direct(_) => self.post_direct(to, number, contents.to_vec()),
        };
        self.posted[to.index()] = Some(number + usize::from(post == Post::Done));
        post
    }

    fn post_frame(&mut self, to: Process, number: usize, contents: &[u8]) -> Post {
        // The three ways to post a frame take turns.
        let (header, rest) = contents.split_at(contents.len().min(number % 33));
        let pack = |out: &mut [u8]| out.copy_from_slice(rest);
        let ways = [Payload::Bytes(rest), Payload::Packed(rest.len(), &pack)];
        if let Some(payload) = ways.get(number % 5) {
            return self.endpoint.send_long(
                to,
                ledger::kind(number),
                header,
                payload,
                number % 7 < 5,
            );
        }
        let mut filled = false;
        let post = self.endpoint.send(to, ledger::kind(number), contents.len(), |body| {
            body.copy_from_slice(contents);
            filled = true;
        });
        assert_eq!(filled, post == Post::Done, "a frame is filled exactly when it is taken");
        post
    }

    fn post_direct(&mut self, to: Process, number: usize, data: Vec<u8>) -> Post {
        let (source, target) = (!(number as u32), number as u32);
        let transfer = Direct { data: data.as_ptr(), len: data.len(), source, target };
        // SAFETY: the ledger keeps the data until `sent`, and outlives the endpoint.
        let post = unsafe { self.endpoint.send_direct(to, transfer) };
        if post == Post::Done {
            self.ledger.lent.insert((to, source), data);
        }
        post
    }

    pub fn send(&mut self, to: Process, items: &[Item]) {
        for &item in items {
            self.wait_until("room", |rank| rank.try_send(to, item) == Post::Done);
        }
    }

    /// Waits until as many items as these have come from `from`, in all, and compares them.
    pub fn expect(&mut self, from: Process, items: &[Item]) {
        self.wait_until("arrivals", |rank| rank.ledger.arrived[from.index()].len() >= items.len());
        assert!(self.ledger.arrived[from.index()].starts_with(items), "wrong items from {from}");
    }

    /// Polls until what the transport has accepted needs it no more.
    pub fn drain(&mut self) {
        self.endpoint.flush();
        self.wait_until("sends to leave", |rank| rank.endpoint.may_exit());
    }

    pub fn poll(&mut self) -> bool {
        self.endpoint.poll(&mut self.ledger)
    }

    pub fn is_woken(&self, within: Duration) -> bool {
        base::fd::wait_readable(self.endpoint.wake_fd(), Deadline::after(within)).unwrap()
    }

    /// Polls until `done`, and sleeps whenever the transport allows it.
    pub fn wait_until(&mut self, what: &str, mut done: impl FnMut(&mut Self) -> bool) {
        let mut deadline = Deadline::after(PATIENCE);
        while !done(self) {
            assert!(!deadline.has_passed(), "no progress towards {what}: {:?}", self.ledger.lost);
            if self.poll() {
                deadline = Deadline::after(PATIENCE);
            } else if self.endpoint.arm() {
                let finished = done(self);
                let woken = finished || self.is_woken(PATIENCE);
                assert!(woken, "slept while waiting for {what}: {:?}", self.ledger.lost);
                self.endpoint.disarm();
                if finished {
                    return;
                }
            }
        }
    }

    /// Closes the transport, checks that all went well, and returns what arrived.
    pub fn finish(mut self) -> Vec<Vec<Item>> {
        self.endpoint.close();
        self.wait_until("the close", |rank| rank.endpoint.is_closed());
        assert_eq!(self.ledger.lost, []);
        assert!(self.ledger.lent.is_empty(), "a transfer was never reported as sent");
        self.ledger.arrived
    }
}
