//! Which names are those of one host.

use std::collections::HashMap;
use std::net::{IpAddr, ToSocketAddrs};
use std::time::Duration;

/// Whether two names are of one host, if one may leave the domain out.
pub fn are_alike(a: &str, b: &str) -> bool {
    let is_short_for = |short: &str, long: &str| {
        without_domain(long).is_some_and(|start| start.eq_ignore_ascii_case(short))
    };
    a.eq_ignore_ascii_case(b) || is_short_for(a, b) || is_short_for(b, a)
}

/// Finds the first of many names that [`are_alike`] with one, in constant time.
#[derive(Default)]
pub struct Index {
    whole: HashMap<String, usize>,
    without_domain: HashMap<String, usize>,
}

impl Index {
    /// Numbers must ascend.
    pub fn insert(&mut self, name: &str, number: usize) {
        let name = name.to_ascii_lowercase();
        if let Some(short) = without_domain(&name) {
            self.without_domain.entry(short.to_owned()).or_insert(number);
        }
        self.whole.entry(name).or_insert(number);
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        let name = name.to_ascii_lowercase();
        let shorter = without_domain(&name).and_then(|short| self.whole.get(short));
        let found = [self.whole.get(&name), self.without_domain.get(&name), shorter];
        found.into_iter().flatten().min().copied()
    }
}

/// An address has none to leave out.
fn without_domain(name: &str) -> Option<&str> {
    name.split('.').next().filter(|_| name.parse::<IpAddr>().is_err())
}

/// Whether it is plain, without asking a name server, that `name` is this host's.
pub fn is_own(name: &str) -> bool {
    let scheduled = std::env::var("SLURMD_NODENAME").unwrap_or_default();
    name.parse().map_or_else(
        |_| [&base::hostname(), "localhost", &scheduled].iter().any(|own| are_alike(own, name)),
        btl_tcp::is_own_address,
    )
}

/// The first of `names` that leads to this host. A name server may never answer, and then `ssh`
/// is left to find the way.
pub fn find_alias(names: Vec<String>) -> Option<usize> {
    const PATIENCE: Duration = Duration::from_millis(500);
    let leads_here = |name: &String| {
        let mut found = (&**name, 0).to_socket_addrs().into_iter().flatten();
        found.any(|each| btl_tcp::is_own_address(each.ip()))
    };
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::Builder::new()
        .spawn(move || sender.send(names.iter().position(leads_here)))
        .ok()?;
    receiver.recv_timeout(PATIENCE).ok()?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_domain_may_be_left_out_but_not_differ() {
        assert!(are_alike("n1", "N1.example") && !are_alike("n1.a", "n1.b"));
        assert!(!are_alike("10", "10.0.0.1"));
    }
}
