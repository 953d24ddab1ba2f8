//! Keeps the names of this machine's folders out of what is built.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::{capture, cargo, root, target};

/// The folders of this machine that the compiler would name in what it builds, each with the name
/// that it gets instead. The last that matches counts.
pub fn private_folders() -> Result<[(PathBuf, &'static str); 4]> {
    let usual_home = || Some(std::env::home_dir()?.join(".cargo"));
    let cargo_home = std::env::var_os("CARGO_HOME").map(PathBuf::from).or_else(usual_home);
    let sysroot = capture(Command::new("rustc").current_dir(root()).args(["--print", "sysroot"]))?;
    Ok([
        (root().to_owned(), "keel"),
        (target(), "target"),
        (cargo_home.context("neither CARGO_HOME nor HOME is set")?, "cargo"),
        (sysroot.trim_end().into(), "rust"),
    ])
}

/// A `cargo` that leaves the [`private_folders`] out of panic messages and debugging information.
pub fn anonymous_cargo(arguments: &str) -> Result<Command> {
    // The variable that is set here outranks the caller's, so their flags are carried over.
    let mut flags: Vec<_> = match std::env::var("CARGO_ENCODED_RUSTFLAGS") {
        Ok(encoded) => encoded.split_terminator('\x1f').map(String::from).collect(),
        Err(_) => {
            let plain = std::env::var("RUSTFLAGS").unwrap_or_default();
            plain.split_whitespace().map(String::from).collect()
        }
    };
    for (folder, name) in private_folders()? {
        flags.push(format!("--remap-path-prefix={}={name}", folder.display()));
    }
    let mut command = cargo(arguments);
    command.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    Ok(command)
}
