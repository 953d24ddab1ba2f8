//! The packages for pip. The wheel fills an environment's own `bin` and `lib`, where mpi4py looks.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use base::VERSION;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::{NAME, SUMMARY, glibc_minor, machine, write};
use crate::dist::Dist;
use crate::{capture, root, tree};

pub fn wheel(dist: &Dist, folder: &Path) -> Result<PathBuf> {
    let names = tree::list_whole(dist)?;
    let tag = format!("py3-none-manylinux_2_{}_{}", glibc_minor(dist)?, machine()?);
    let stem = stem();
    write(folder, &format!("{stem}-{tag}.whl"), |draft| {
        let mut archive = ZipWriter::new(File::create(draft)?);
        let mut add = |name: &str, mode, bytes: &[u8]| -> Result<String> {
            archive.start_file(name, SimpleFileOptions::default().unix_permissions(mode))?;
            archive.write_all(bytes)?;
            let digest = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(bytes));
            Ok(format!("{name},sha256={digest},{}\n", bytes.len()))
        };
        let mut record = String::new();
        for name in &names {
            let (member, mode) = (name.display(), tree::mode(&dist.prefix.join(name))?);
            record += &add(&format!("{stem}.data/data/{member}"), mode, &contents(dist, name)?)?;
        }
        let about =
            format!("Wheel-Version: 1.0\nGenerator: xtask\nRoot-Is-Purelib: false\nTag: {tag}\n");
        for (name, text) in [("METADATA", metadata()?), ("WHEEL", about)] {
            record += &add(&format!("{stem}.dist-info/{name}"), 0o644, text.as_bytes())?;
        }
        let name = format!("{stem}.dist-info/RECORD");
        add(&name, 0o644, format!("{record}{name},,\n").as_bytes())?;
        Ok(archive.finish().map(drop)?)
    })
}

/// What is committed, as a source distribution.
pub fn source(folder: &Path) -> Result<PathBuf> {
    let stage = tempfile::tempdir()?;
    let about = stage.path().join("PKG-INFO");
    std::fs::write(&about, metadata()?)?;
    write(folder, &format!("{}.tar.gz", stem()), |draft| {
        let mut git = Command::new("git");
        git.current_dir(root()).args(["archive", "--format=tar.gz"]);
        git.arg(format!("--prefix={}/", stem())).arg("--add-file").arg(about);
        capture(git.arg("--output").arg(draft).arg("HEAD")).map(drop)
    })
}

fn stem() -> String {
    format!("{}-{VERSION}", NAME.replace('-', "_"))
}

fn metadata() -> Result<String> {
    Ok(format!(
        "Metadata-Version: 2.2\nName: {NAME}\nVersion: {VERSION}\nSummary: {SUMMARY}\n\
         License: {}\nDescription-Content-Type: text/markdown\n\n{}",
        env!("CARGO_PKG_LICENSE"),
        std::fs::read_to_string(root().join("README.md"))?
    ))
}

/// A wheel can hold no link, so most become copies. But a copy of a library would be loaded as a
/// second MPI, so each of its other names gets a small file that leads to it.
fn contents(dist: &Dist, name: &Path) -> Result<Vec<u8>> {
    let path = dist.prefix.join(name);
    if !name.starts_with("lib") || !path.is_symlink() {
        return Ok(std::fs::read(path)?);
    }
    let library = path.read_link()?;
    // `-lmpi` finds this one, and the linker takes no symbol from what a library merely needs.
    if name.extension().is_some_and(|end| end == "so") {
        return Ok(format!("INPUT({})\n", library.display()).into());
    }
    let stage = tempfile::tempdir()?;
    let stub = stage.path().join("stub");
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-nostdlib", "-Wl,--no-as-needed,-rpath,$ORIGIN,--disable-new-dtags"]);
    cc.arg(format!("-Wl,-soname,{}", name.strip_prefix("lib")?.display()));
    capture(cc.arg(dist.lib().join(library)).arg("-o").arg(&stub))?;
    Ok(std::fs::read(stub)?)
}
