//! The Debian package. It takes no name that another MPI has, and leaves the system's default alone.
//!
//! The installation is whole in a folder of its own, which the loader does not search. Its programs
//! are on the path with a suffix, as those of Debian's own MPIs are.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use base::VERSION;

use super::{NAME, SUMMARY, glibc_minor, write};
use crate::dist::{Dist, discovery};
use crate::{capture, tree, write_if_changed};

const PREFIX: &str = "/usr/lib/keel";

pub fn deb(dist: &Dist, folder: &Path) -> Result<PathBuf> {
    let architecture = capture(Command::new("dpkg").arg("--print-architecture"))
        .context("a Debian package needs dpkg; name only the other formats")?;
    let architecture = architecture.trim_end();
    let stage = tempfile::tempdir()?;
    let (usr, prefix) = (stage.path().join("usr"), stage.path().join(&PREFIX[1..]));
    tree::copy_whole(dist, &prefix)?;
    let mut bytes = 0;
    for name in tree::list(&prefix)? {
        bytes += prefix.join(&name).symlink_metadata()?.len();
        if let Some(public) = name.to_str().and_then(public_name) {
            let link = usr.join(public);
            std::fs::create_dir_all(link.parent().unwrap_or(&usr))?;
            std::os::unix::fs::symlink(Path::new(PREFIX).join(name), link)?;
        }
    }
    write_if_changed(&usr.join("lib/pkgconfig/keel.pc"), &discovery::pkg_config(PREFIX))?;
    let control = format!(
        "Package: {NAME}\n\
         Version: {VERSION}\n\
         Architecture: {architecture}\n\
         Maintainer: {}\n\
         Installed-Size: {}\n\
         Depends: libc6 (>= 2.{}), libgcc-s1\n\
         Suggests: gcc, g++, gfortran, libibverbs1, ibverbs-providers, openssh-client\n\
         Section: devel\n\
         Priority: optional\n\
         Description: {SUMMARY}\n \
         mpiexec.keel runs programs on Keel, whichever MPI they were built for.\n \
         The system's default MPI stays as it is.\n",
        maintainer(),
        bytes.div_ceil(1024),
        glibc_minor(dist)?,
    );
    write_if_changed(&stage.path().join("DEBIAN/control"), &control)?;
    capture(Command::new("chmod").args(["-R", "go=rX"]).arg(stage.path()))?;
    write(folder, &format!("{NAME}_{VERSION}_{architecture}.deb"), |draft| {
        let mut dpkg = Command::new("dpkg-deb");
        dpkg.args(["--root-owner-group", "-Zgzip", "-z6", "--build"]);
        capture(dpkg.arg(stage.path()).arg(draft)).map(drop)
    })
}

/// Whoever builds the package, by the variables that Debian's own tools read.
fn maintainer() -> String {
    let name = std::env::var("DEBFULLNAME").unwrap_or_else(|_| "The Keel MPI authors".into());
    std::env::var("DEBEMAIL").map_or(name.clone(), |address| format!("{name} <{address}>"))
}

/// Where in `/usr` a file of the installation is linked from, if anywhere.
fn public_name(path: &str) -> Option<String> {
    let (folder, file) = path.rsplit_once('/')?;
    let is_keels_alone = file.trim_start_matches('_').starts_with("keel");
    Some(match folder {
        "share/modulefiles/keel" => format!("share/modules/modulefiles/keel/{file}"),
        "share/doc/keel" if file == "LICENSE-MIT" => format!("share/doc/{NAME}/copyright"),
        "share/zsh/site-functions" if is_keels_alone => {
            format!("share/zsh/vendor-completions/{file}")
        }
        "lib/pkgconfig" => return None,
        _ if is_keels_alone => path.into(),
        "bin" => format!("{path}.keel"),
        "share/man/man1" => format!("{}.keel.1", path.strip_suffix(".1")?),
        _ => return None,
    })
}
