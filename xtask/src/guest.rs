//! A throw-away machine with a real verbs stack: Linux and its Soft-RoCE, emulated by QEMU.
//!
//! It has no network device, and sees this machine's files read-only, so it runs programs that were
//! built here. All that it can write outside itself is one folder, through which it gets its
//! command and gives back its output. `guest.sh` is its first process.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base::Deadline;
use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::{provision, root};

/// Unpacks Debian's kernel, and makes an initial file system that mounts the host's.
const IMAGE: &str = r#"mkdir -p lists/partial cache initial/bin initial/modules initial/host
    set -- -o Dir::Cache="$PWD/cache" -o Dir::State::Lists="$PWD/lists" -o Debug::NoLocking=1
    apt-get "$@" update
    kernel=$(apt-cache "$@" depends linux-image-{architecture} | sed -n 's/.*Depends: linux-image-//p')
    apt-get "$@" download "linux-image-$kernel" busybox-static
    mkdir -p unpacked/usr/bin unpacked/usr/lib
    ln -s usr/bin usr/lib unpacked
    for deb in *.deb; do
        dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink -C unpacked
    done
    PATH=$PATH:/usr/sbin:/sbin
    depmod -b unpacked "$kernel"
    modprobe -d unpacked -S "$kernel" --show-depends -a \
        virtio_pci 9pnet_virtio 9p crc32_generic rdma_rxe dummy veth >needed
    number=100
    for module in $(awk '$1 == "insmod" && !seen[$2]++ { print $2 }' needed); do
        cp "$module" "initial/modules/$((number += 1))-${module##*/}"
    done
    cp "unpacked/boot/vmlinuz-$kernel" kernel
    cp unpacked/bin/busybox initial/bin
    cat >initial/init <<'END'
#!/bin/busybox sh
set -e
/bin/busybox --install -s /bin
for module in /modules/*; do insmod "$module"; done
mount -t 9p -o trans=virtio,msize=512000,ro,cache=loose host /host
mount -t tmpfs tmpfs /host/run
mkdir /host/run/exchange
mount -t 9p -o trans=virtio,msize=512000 exchange /host/run/exchange
exec switch_root /host /bin/bash /run/exchange/init
END
    chmod +x initial/init
    (cd initial && find . | bin/busybox cpio -o -H newc) >initrd
    rm -r lists cache unpacked needed initial ./*.deb"#;

/// The guest runs this machine's programs, so it has this machine's architecture.
pub(crate) struct Board {
    pub emulator: &'static str,
    pub emulator_package: &'static str,
    /// Debian's name for it.
    architecture: &'static str,
    flags: &'static str,
    console: &'static str,
}

pub(crate) const BOARD: Board = if cfg!(target_arch = "aarch64") {
    Board {
        emulator: "qemu-system-aarch64",
        emulator_package: "qemu-system-arm",
        architecture: "arm64",
        flags: "-machine virt -cpu cortex-a72",
        console: "ttyAMA0",
    }
} else {
    Board {
        emulator: "qemu-system-x86_64",
        emulator_package: "qemu-system-x86",
        architecture: "amd64",
        // The processor is an old one, since the emulator is slow at AVX and at `rep movsb`.
        flags: "-cpu Nehalem",
        console: "ttyS0",
    }
};

const MACHINE: &str =
    "-accel tcg -smp 2 -m 2048 -nodefaults -nic none -display none -no-reboot -serial file:console";
/// On a busy host the kernel's check of its timer fails.
const KERNEL_FLAGS: &str = "loglevel=5 panic=-1 no_timer_check mitigations=off cryptomgr.notests";

/// The folder that the guest shares with the host, as the guest sees it.
pub const EXCHANGE: &str = "/run/exchange";

#[derive(clap::Args)]
pub struct Options {
    /// How long the guest may run, its start included
    #[arg(long, default_value_t = 600)]
    seconds: u64,
    /// A program and its arguments. It runs as root, in the current folder, with no input
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

/// Gives the command's exit code.
pub fn run(options: &Options) -> Result<u8> {
    Guest::boot(&options.command)?.finish(Duration::from_secs(options.seconds))
}

/// Dropping it ends the machine.
pub struct Guest {
    qemu: Child,
    exchange: TempDir,
}

impl Guest {
    /// The machine dies with the thread that calls this.
    pub fn boot(command: &[impl AsRef<OsStr>]) -> Result<Self> {
        ensure!(
            cfg!(any(target_arch = "x86_64", target_arch = "aarch64")),
            "there is a guest only for x86-64 and AArch64"
        );
        provision::debian_packages()?;
        let script = IMAGE.replace("{architecture}", BOARD.architecture);
        let image = provision::by_script("guest", &script)?.canonicalize()?;
        let exchange = tempfile::tempdir()?;
        let file = |name| exchange.path().join(name);
        std::fs::copy(root().join("xtask/guest.sh"), file("init"))?;
        std::fs::write(file("arguments"), arguments_of_env(command)?)?;
        File::create(file("stdout"))?;
        File::create(file("stderr"))?;

        let share = |what| format!("local,security_model=none,multidevs=remap,{what}");
        let mut qemu = Command::new(BOARD.emulator);
        qemu.args(BOARD.flags.split(' ')).args(MACHINE.split(' '));
        qemu.arg("-append").arg(format!("console={} {KERNEL_FLAGS}", BOARD.console));
        qemu.arg("-kernel").arg(image.join("kernel")).arg("-initrd").arg(image.join("initrd"));
        qemu.args(["-virtfs", &share("mount_tag=host,path=/,readonly=on")]);
        qemu.args(["-virtfs", &share("mount_tag=exchange,path=.")]);
        qemu.current_dir(&exchange).stdin(Stdio::null());
        // SAFETY: the closure makes one system call.
        unsafe { qemu.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?)) };
        Ok(Self { qemu: qemu.spawn().context("cannot run QEMU")?, exchange })
    }

    /// A file of [`EXCHANGE`], as the host sees it.
    pub fn file(&self, name: impl AsRef<Path>) -> PathBuf {
        self.exchange.path().join(name)
    }

    /// Passes on the command's output as it comes, and gives its exit code.
    pub fn finish(&mut self, allowed: Duration) -> Result<u8> {
        let deadline = Deadline::after(allowed);
        let (mut out, mut err) =
            (File::open(self.file("stdout"))?, File::open(self.file("stderr"))?);
        loop {
            let has_ended = self.qemu.try_wait()?.is_some();
            std::io::copy(&mut out, &mut std::io::stdout())?;
            std::io::stdout().flush()?;
            std::io::copy(&mut err, &mut std::io::stderr())?;
            if has_ended {
                break;
            }
            if deadline.has_passed() {
                bail!("the guest timed out after {allowed:?}{}", self.console());
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        let code = std::fs::read_to_string(self.file("code")).unwrap_or_default();
        let code = code.trim().parse().ok();
        code.with_context(|| {
            format!("the guest stopped before its command ended{}", self.console())
        })
    }

    /// The kernel's last words.
    fn console(&self) -> String {
        let bytes = std::fs::read(self.file("console")).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(6000)..]);
        format!("\n--- console\n{text}")
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        let _ = self.qemu.kill();
        let _ = self.qemu.wait();
    }
}

/// What makes `env` run `command` in this folder and environment. Each word ends with a zero.
fn arguments_of_env(command: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
    let mut words = vec!["-C".into(), std::env::current_dir()?.into_os_string()];
    let own = [("PATH", provision::search_path()), ("TMPDIR", "/run/tmp".into())];
    let own = own.map(|(name, value)| (name.into(), value.into()));
    for (name, value) in std::env::vars_os().chain(own) {
        words.push([name, value].join(OsStr::new("=")));
    }
    words.extend(command.iter().map(|word| word.as_ref().into()));
    Ok(words.iter().flat_map(|word| word.as_bytes().iter().copied().chain([0])).collect())
}
