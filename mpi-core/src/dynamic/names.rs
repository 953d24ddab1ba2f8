//! The name service, which the launcher keeps for all the jobs that it has started.

use base::{Class, Error, Result, error, fail};

use crate::lifecycle::facts;

/// Even escaped, a name and a port fit a line of PMI.
const NAME_MAX_BYTES: usize = 1024;

fn checked<'a>(name: &'a [u8], what: &str, class: Class) -> Result<&'a [u8]> {
    if !(1..=NAME_MAX_BYTES).contains(&name.len()) {
        let message =
            format!("the {what} has {} bytes, and must have 1 to {NAME_MAX_BYTES}", name.len());
        return Err(Error::new(class, message));
    }
    Ok(name)
}

pub fn publish(service: &[u8], port: &[u8]) -> Result<()> {
    let service = checked(service, "service name", Class::Service)?;
    let port = checked(port, "port name", Class::Port)?;
    if !facts().launcher.lock().publish_name(service, port, &facts().settings)? {
        fail!(Service, "\"{}\" is published already", service.escape_ascii());
    }
    Ok(())
}

pub fn unpublish(service: &[u8], port: &[u8]) -> Result<()> {
    let service = checked(service, "service name", Class::Service)?;
    let mut launcher = facts().launcher.lock();
    if launcher.lookup_name(service)?.as_deref() != Some(port)
        || !launcher.unpublish_name(service)?
    {
        fail!(Service, "\"{}\" is not published with that port", service.escape_ascii());
    }
    Ok(())
}

pub fn look_up(service: &[u8]) -> Result<Vec<u8>> {
    let port =
        facts().launcher.lock().lookup_name(checked(service, "service name", Class::Name)?)?;
    port.ok_or_else(|| {
        error!(Name, "\"{}\" is not published under this launcher", service.escape_ascii())
    })
}
