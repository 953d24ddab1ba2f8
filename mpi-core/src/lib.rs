//! Communicators, groups, requests, error handlers, start and end.
