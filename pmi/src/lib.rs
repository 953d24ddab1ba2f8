//! Bootstrap clients.
