"""The build backend (PEP 517) by which pip installs this repository: `cargo xtask package`."""

from __future__ import annotations

import os
import shutil
import subprocess


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, object] | None = None,
    metadata_directory: str | None = None,
) -> str:
    return _package("wheel", wheel_directory)


def build_sdist(sdist_directory: str, config_settings: dict[str, object] | None = None) -> str:
    return _package("source", sdist_directory)


def _package(kind: str, folder: str) -> str:
    """Make one package in `folder`, and return its name."""
    for program, what in [("cargo", "Rust"), ("cc", "a C compiler")]:
        if shutil.which(program) is None:
            raise SystemExit(f"Building Keel needs {what}, and there is no `{program}` on PATH.")
    command = ["cargo", "xtask", "package", kind, "--out", os.path.abspath(folder)]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode != 0:
        raise SystemExit(f"`{' '.join(command)}` failed, for the reason above.")
    return os.path.basename(os.fsdecode(done.stdout.splitlines()[-1]))
