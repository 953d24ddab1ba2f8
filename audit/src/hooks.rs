//! What the loader calls. It does so under its own lock, one call at a time.

use core::ffi::{c_int, c_uint};

use crate::{CXX, FILE, after, file_name, replacement};

/// The name as the program gave it, and a place in the system's folders, which come last.
const AS_ASKED: c_uint = 0x01;
const BY_DEFAULT: c_uint = 0x40;

/// Keel's `lib/` with its slash, and then the last name that was given out. The loader copies it.
static mut PATH: [u8; 4096] = [0; _];
static mut FOLDER_BYTES: usize = 0;

/// # Safety
/// `start` is a C string.
unsafe fn bytes<'a>(start: *const u8) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe {
        core::slice::from_raw_parts(start, (0..).take_while(|&at| *start.add(at) != 0).count())
    }
}

/// Writes `text` and a terminator at `at`, and returns the whole path if it fits.
fn put(at: usize, text: &[u8]) -> Option<*const u8> {
    let start = &raw mut PATH;
    // SAFETY: only one call runs at a time.
    let path = unsafe { &mut *start };
    let place = path.get_mut(at..)?.get_mut(..=text.len())?;
    place.iter_mut().zip(text.iter().chain(&[0])).for_each(|(to, &from)| *to = from);
    Some(path.as_ptr())
}

/// The loader gives constructors the environment, where this library finds its own place.
unsafe extern "C" fn find_folder(_: c_int, _: *const *const u8, environment: *const *const u8) {
    // SAFETY: it is a list of C strings that ends in null, and no other call runs yet.
    unsafe {
        let variables = (0..).map(|at| *environment.add(at)).take_while(|each| !each.is_null());
        let lists = variables.filter_map(|variable| after(bytes(variable), b"LD_AUDIT="));
        let mut entries = lists.flat_map(|list| list.split(|&byte| byte == b':'));
        let own =
            entries.find(|entry| matches!(after(file_name(entry), FILE.as_bytes()), Some([])));
        if let Some(own) = own.filter(|own| put(0, own).is_some()) {
            FOLDER_BYTES = own.len() - FILE.len();
        }
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: unsafe extern "C" fn(c_int, *const *const u8, *const *const u8) = find_folder;

#[unsafe(no_mangle)]
extern "C" fn la_version(theirs: c_uint) -> c_uint {
    theirs.min(2)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn la_objsearch(name: *const u8, _: *mut usize, step: c_uint) -> *const u8 {
    // SAFETY: the loader passes a C string, and only one call runs at a time.
    let (path, folder_bytes) = unsafe { (bytes(name), FOLDER_BYTES) };
    let ours = |file: &str| put(folder_bytes, file.as_bytes()).filter(|_| folder_bytes != 0);
    let is_cxx = matches!(after(file_name(path), CXX.as_bytes()), Some([]));
    let chosen = match step {
        AS_ASKED => replacement(path).and_then(ours),
        BY_DEFAULT if is_cxx => ours(CXX),
        // Keel's folder may be on `LD_LIBRARY_PATH`, where it would hide the real one.
        _ if is_cxx => ours(CXX)
            // SAFETY: `put` ends it with a terminator.
            .filter(|&own| matches!(after(path, unsafe { bytes(own) }), Some([])))
            .and_then(|_| ours("absent")),
        _ => None,
    };
    chosen.unwrap_or(name)
}

/// Nothing above can panic, and the library would not link if this were called.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn keel_audit_can_panic() -> !;
    }
    keel_audit_can_panic()
}
