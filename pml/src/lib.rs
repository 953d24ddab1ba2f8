//! Matching, eager and rendezvous protocols, flow control.
