//! Listing and copying the files of an installation.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::dist::Dist;
use crate::replace;

/// The files and links below `top`, in order, as paths from it.
pub fn list(top: &Path) -> Result<Vec<PathBuf>> {
    let (mut names, mut folders) = (Vec::new(), vec![top.to_owned()]);
    while let Some(folder) = folders.pop() {
        let entries = folder.read_dir();
        for entry in entries.with_context(|| format!("cannot list {}", folder.display()))? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                folders.push(entry.path());
            } else {
                names.push(entry.path().strip_prefix(top)?.to_owned());
            }
        }
    }
    names.sort();
    Ok(names)
}

/// The same of an installation, which must be whole.
pub(crate) fn list_whole(dist: &Dist) -> Result<Vec<PathBuf>> {
    let names = list(&dist.prefix)?;
    for path in names.iter().map(|name| dist.prefix.join(name)) {
        ensure!(path.exists(), "{} leads nowhere; build without DIST_ABIS", path.display());
    }
    Ok(names)
}

/// The permissions that an installed copy gets, whatever the builder's umask was.
pub(crate) fn mode(path: &Path) -> Result<u32> {
    Ok(if path.metadata()?.permissions().mode() & 0o100 == 0 { 0o644 } else { 0o755 })
}

/// Copies a file, or a link as a link. A job that is using an older `to` comes to no harm.
pub(crate) fn copy(from: &Path, to: &Path) -> Result<()> {
    let copied = replace(to, |draft| {
        // An earlier try may have been cut short.
        let _ = std::fs::remove_file(draft);
        if from.is_symlink() {
            return Ok(std::os::unix::fs::symlink(from.read_link()?, draft)?);
        }
        std::fs::copy(from, draft)?;
        Ok(std::fs::set_permissions(draft, Permissions::from_mode(mode(from)?))?)
    });
    copied.with_context(|| format!("cannot write {}", to.display()))
}

pub(crate) fn copy_whole(dist: &Dist, to: &Path) -> Result<()> {
    list_whole(dist)?.iter().try_for_each(|name| copy(&dist.prefix.join(name), &to.join(name)))
}
