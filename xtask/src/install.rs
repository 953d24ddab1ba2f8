//! Copies an installation into a prefix that other software may share, and takes it out again.
//!
//! A record there has the digest of each file. Only a file that still has its digest is ever
//! replaced or removed, so neither another MPI nor an administrator's change is lost.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::dist::{self, Dist};
use crate::{tree, write_if_changed};

const RECORD: &str = "share/keel/installed-files";

/// Each file's path from the prefix, with its digest.
type Record = BTreeMap<PathBuf, String>;

#[derive(clap::Args)]
pub struct Options {
    /// The folder that has Keel's bin, lib, include and share
    #[arg(long)]
    pub prefix: PathBuf,
}

pub fn run(options: &Options) -> Result<()> {
    let prefix = std::path::absolute(&options.prefix)?;
    install(&dist::build_or_find()?, &prefix)?;
    println!(
        "Keel is installed. To use it:\n  export PATH=\"{}:$PATH\"",
        prefix.join("bin").display()
    );
    Ok(())
}

pub fn install(dist: &Dist, prefix: &Path) -> Result<()> {
    ensure!(
        !prefix.as_os_str().as_encoded_bytes().contains(&b':'),
        "{} has a colon, so it cannot be on a search path; choose another prefix",
        prefix.display()
    );
    let old = read_record(prefix)?.unwrap_or_default();
    let (mut new, mut foreign) = (Record::new(), Vec::new());
    for name in tree::list_whole(dist)?.into_iter().filter(|name| name != RECORD) {
        let ours = digest(&dist.prefix.join(&name))?.context("a file has vanished")?;
        let there = digest(&prefix.join(&name))?;
        if there.is_some_and(|there| there != ours && old.get(&name) != Some(&there)) {
            foreign.push(name.display().to_string());
        }
        new.insert(name, ours);
    }
    ensure!(
        foreign.is_empty(),
        "nothing was installed, since it would replace files in {} that are not Keel's, or were \
         changed: {}; remove them, or choose another prefix",
        prefix.display(),
        foreign.join(", ")
    );
    // Until the record is written, a second try knows a new file by its being the same.
    for name in new.keys() {
        tree::copy(&dist.prefix.join(name), &prefix.join(name))?;
    }
    remove_unchanged(prefix, old.iter().filter(|(name, _)| !new.contains_key(*name)))?;
    let lines = new.iter().map(|(name, digest)| format!("{digest} {}\n", name.display()));
    write_if_changed(&prefix.join(RECORD), &lines.collect::<String>())
}

pub fn remove(prefix: &Path) -> Result<()> {
    let record = read_record(prefix)?;
    let record = record.with_context(|| {
        format!("Keel was not installed into {}, which has no {RECORD}", prefix.display())
    })?;
    remove_unchanged(prefix, record.iter())?;
    remove_file(prefix, RECORD.as_ref())
}

fn remove_unchanged<'a>(
    prefix: &Path,
    files: impl Iterator<Item = (&'a PathBuf, &'a String)>,
) -> Result<()> {
    for (name, ours) in files {
        match digest(&prefix.join(name))? {
            Some(there) if there == *ours => remove_file(prefix, name)?,
            Some(_) => eprintln!("{} was changed, so it stays", prefix.join(name).display()),
            None => {}
        }
    }
    Ok(())
}

/// Folders that this empties go too, but not `bin` and its like, which others may count on.
fn remove_file(prefix: &Path, name: &Path) -> Result<()> {
    let path = prefix.join(name);
    std::fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
    for folder in name.ancestors().skip(1).filter(|folder| folder.iter().count() > 1) {
        let _ = std::fs::remove_dir(prefix.join(folder));
    }
    Ok(())
}

fn read_record(prefix: &Path) -> Result<Option<Record>> {
    let path = prefix.join(RECORD);
    let Some(text) = if_present(std::fs::read_to_string(&path), &path)? else { return Ok(None) };
    let entry = |line: &str| {
        let (digest, name) = line.split_once(' ')?;
        let is_inside = Path::new(name).components().all(|it| matches!(it, Component::Normal(_)));
        is_inside.then(|| (name.into(), digest.into()))
    };
    let record = text.lines().map(entry).collect::<Option<_>>();
    record.map(Some).with_context(|| format!("{} is damaged; remove it", path.display()))
}

/// Of a file's bytes, or of where a link leads.
fn digest(path: &Path) -> Result<Option<String>> {
    let bytes = match path.read_link() {
        Ok(original) => Ok(original.into_os_string().into_encoded_bytes()),
        Err(_) => std::fs::read(path),
    };
    Ok(if_present(bytes, path)?.map(|bytes| format!("{:x}", Sha256::digest(bytes))))
}

fn if_present<T>(read: std::io::Result<T>, path: &Path) -> Result<Option<T>> {
    match read {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder_with(files: &[(&str, &str)]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            write_if_changed(&folder.path().join(name), text).unwrap();
        }
        folder
    }

    fn install_files(files: &[(&str, &str)], prefix: &Path) -> Result<()> {
        let built = folder_with(files);
        install(&Dist { prefix: built.path().into() }, prefix)
    }

    fn contents(prefix: &Path) -> Vec<String> {
        let names = tree::list(prefix).unwrap().into_iter().filter(|name| name != RECORD);
        let text = |name: &Path| std::fs::read_to_string(prefix.join(name)).unwrap();
        names.map(|name| format!("{}={}", name.display(), text(&name))).collect()
    }

    #[test]
    fn another_mpis_file_is_named_and_nothing_is_written() {
        let prefix = folder_with(&[("lib/libmpi.so", "theirs")]);
        let files = [("bin/keel", "1"), ("lib/libmpi.so", "1")];
        let error = install_files(&files, prefix.path()).unwrap_err();
        assert!(error.to_string().contains(": lib/libmpi.so; remove them"), "{error}");
        assert_eq!(contents(prefix.path()), ["lib/libmpi.so=theirs"]);
    }

    #[test]
    fn an_upgrade_replaces_keels_own_files_and_drops_those_that_are_gone() {
        let prefix = folder_with(&[("bin/keel.new", "theirs")]);
        install_files(&[("bin/keel", "1"), ("lib/old", "1")], prefix.path()).unwrap();
        install_files(&[("bin/keel", "2")], prefix.path()).unwrap();
        assert_eq!(contents(prefix.path()), ["bin/keel=2", "bin/keel.new=theirs"]);
    }

    #[test]
    fn a_file_that_was_since_replaced_outlasts_an_upgrade_and_a_removal() {
        let prefix = folder_with(&[]);
        let files = [("bin/keel", "1"), ("bin/mpicc", "1")];
        install_files(&files, prefix.path()).unwrap();
        std::fs::write(prefix.path().join("bin/mpicc"), "theirs").unwrap();
        assert!(install_files(&files, prefix.path()).is_err());
        remove(prefix.path()).unwrap();
        assert_eq!(contents(prefix.path()), ["bin/mpicc=theirs"]);
        assert!(remove(prefix.path()).unwrap_err().to_string().contains("was not installed"));
    }
}
