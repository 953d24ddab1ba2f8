//! Bringing a file up to date while other processes do the same, or use it.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::target;

/// Waits until no other thread or process holds the lock `name`. Dropping the file releases it.
pub fn lock(name: &str) -> Result<File> {
    lock_in(&target(), name)
}

/// A lock that lies with what it guards, for a folder that several checkouts may share.
pub fn lock_in(guarded: &Path, name: &str) -> Result<File> {
    let folder = guarded.join("locks");
    std::fs::create_dir_all(&folder)?;
    let file = File::create(folder.join(name))?;
    file.lock().with_context(|| format!("cannot lock {name}"))?;
    Ok(file)
}

/// Has `make` write `output` anew unless it is newer than all of `inputs`.
/// The caller holds a [`lock`].
pub fn refresh(
    output: &Path,
    inputs: &[PathBuf],
    make: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    if is_fresh(output, inputs) { Ok(()) } else { replace(output, make) }
}

/// The same, under the lock `name`. That is taken only if there is work, since the guest may only
/// read.
pub fn refresh_locking(
    name: &str,
    output: &Path,
    inputs: &[PathBuf],
    make: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    if is_fresh(output, inputs) {
        return Ok(());
    }
    let _lock = lock(name)?;
    refresh(output, inputs, make)
}

fn is_fresh(output: &Path, inputs: &[PathBuf]) -> bool {
    let modified = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    let made = modified(output);
    inputs.iter().all(|input| modified(input).is_some_and(|changed| Some(changed) < made))
}

/// The new file goes into place in one step, so a job that is using the old one comes to no harm.
pub fn replace(output: &Path, make: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    std::fs::create_dir_all(output.parent().context("an output needs a folder")?)?;
    // In a shared prefix, a plainer ending could be that of somebody's own file.
    let draft = output.with_added_extension("keel-draft");
    make(&draft)?;
    std::fs::rename(draft, output).with_context(|| format!("cannot replace {}", output.display()))
}

/// An unchanged file keeps its time, so nothing that includes it is compiled again.
pub fn write_if_changed(path: &Path, text: &str) -> Result<()> {
    if std::fs::read_to_string(path).is_ok_and(|old| old == text) {
        return Ok(());
    }
    replace(path, |draft| Ok(std::fs::write(draft, text)?))
}
