//! Getting the program's last words out of the C library's buffers.

use std::os::fd::AsFd;

use libc::{FILE, c_int};

unsafe extern "C" {
    static stdout: *mut FILE;
    static stderr: *mut FILE;
    fn ftrylockfile(stream: *mut FILE) -> c_int;
    fn funlockfile(stream: *mut FILE);
    fn __fbufsize(stream: *mut FILE) -> usize;
}

/// A launcher's pipe stands for the user's terminal, so it should be buffered like one. A stream
/// that the program has made unbuffered, whose buffer is one byte, stays so.
pub(crate) fn pass_lines_on() {
    let kind =
        nix::sys::stat::fstat(std::io::stdout().as_fd()).map(|file| file.st_mode & libc::S_IFMT);
    // SAFETY: the C library's own stream. It allows this change after output, too.
    unsafe {
        if matches!(kind, Ok(libc::S_IFIFO | libc::S_IFSOCK)) && __fbufsize(stdout) != 1 {
            libc::fflush(stdout);
            libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0);
        }
    }
}

/// Another thread may hold a stream for ever, so none is waited for.
pub(crate) fn flush() {
    // SAFETY: the C library's own streams, under their own locks.
    unsafe {
        for stream in [stdout, stderr] {
            if ftrylockfile(stream) == 0 {
                libc::fflush(stream);
                funlockfile(stream);
            }
        }
    }
}
