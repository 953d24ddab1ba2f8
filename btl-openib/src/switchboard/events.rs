//! What the device's events mean for the connections.

use base::error;
use btl::Endpoint;

use super::{Call, News, Switchboard, Word};
use crate::verbs::Event;

const EVENTS_PER_RUN: usize = 64;

impl<S: Endpoint> Switchboard<S> {
    pub(super) fn read_events(&mut self) {
        for _ in 0..EVENTS_PER_RUN {
            match self.kit.queues.device.context.next_event() {
                Ok(None) => return,
                Ok(Some(Event::Port { number, is_up })) if number == self.kit.port.number => {
                    self.note_port(is_up);
                }
                Ok(Some(Event::Pair(number, cause))) => {
                    let is_it = |call: &Call| matches!(call, Call::Connected(it) if *it == number);
                    if let Some((&peer, call)) = self.calls.iter_mut().find(|(_, call)| is_it(call))
                    {
                        *call = Call::Over;
                        self.break_off(peer, &cause);
                    }
                }
                Ok(Some(Event::Fatal(cause))) => self.note_fault(cause),
                Ok(Some(_)) => {}
                Err(cause) => {
                    self.is_listening = false;
                    return self.note_fault(&format!("the device has failed ({cause})"));
                }
            }
        }
    }

    pub(super) fn note_port(&mut self, is_up: bool) {
        if !is_up && self.fault.is_none() {
            self.note_fault(&format!("port {} went down", self.kit.port.number));
            self.is_port_at_fault = true;
        } else if is_up && self.is_port_at_fault && self.calls.is_empty() {
            self.fault = None;
        }
    }

    pub fn note_fault(&mut self, cause: &str) {
        self.is_port_at_fault = false;
        if self.fault.is_some() {
            return;
        }
        let fault = error!(ProcFailed, "adapter {}: {cause}", self.kit.port.device);
        self.fault = Some(fault.clone());
        if !self.calls.is_empty() {
            self.raise(News::Fault(fault.clone()));
        }
        let peers = Vec::from_iter(self.calls.keys().copied());
        peers.into_iter().for_each(|peer| self.say(peer, &Word::Broken(fault.to_string())));
    }
}
