//! Evidence that the algorithms and the executor are right.
//!
//! `case` says what the standard asks of a call. `checker` proves that plans deliver it, and
//! `network` runs the real executor on real data. `cost` shows that the table selects well.

mod case;
mod checker;
mod cost;
mod execution;
mod network;
mod planted;
mod proofs;
mod relays;
mod selection;
