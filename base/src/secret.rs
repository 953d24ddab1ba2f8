//! The random value that only the members of one job know.

use crate::{Result, error};

#[derive(Clone)]
pub struct Secret(pub [u8; 32]);

impl Secret {
    pub fn generate() -> Result<Self> {
        random_bytes().map(Self)
    }
}

/// Never shows the value, so that no log or panic can leak it.
impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// Bytes from the kernel's cryptographic generator.
pub fn random_bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|cause| error!(Other, "cannot get random bytes: {cause}"))?;
    Ok(bytes)
}
