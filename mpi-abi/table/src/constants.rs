//! An ABI's constants, from its file in `abis/`.
//!
//! A line there is a C type and a colon, which holds for the lines below it, or a name and a
//! value. The value is a number, or the name of another constant. A handle that is an address
//! has `&object` before its number.

use std::fmt::Write;

use crate::Abi;

pub struct Constant {
    pub name: &'static str,
    pub c_type: &'static str,
    /// As the file spells it.
    pub text: &'static str,
    /// For a handle, its number in Fortran.
    pub value: i64,
    /// The exported object whose address it is in C.
    pub object: Option<&'static str>,
}

impl Constant {
    /// That of its object. Programs have room for so much, to copy it at start-up.
    pub fn object_bytes(&self) -> usize {
        match self.c_type {
            "MPI_Group" | "MPI_Info" | "MPI_Message" | "MPI_Request" => 256,
            "MPI_Errhandler" => 1024,
            "MPI_File" => 1536,
            "MPI_Op" => 2048,
            _ => 512,
        }
    }
}

fn number(text: &str) -> Option<i64> {
    text.strip_prefix("0x").map_or(text.parse().ok(), |digits| i64::from_str_radix(digits, 16).ok())
}

pub fn constants(abi: Abi) -> Vec<Constant> {
    let file = match abi {
        Abi::Mpich => include_str!("../abis/mpich.txt"),
        Abi::OpenMpi => include_str!("../abis/openmpi.txt"),
        Abi::Standard => include_str!("../abis/standard.txt"),
    };
    let lines =
        file.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let spelling =
        |name: &str| lines.clone().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    let (mut constants, mut c_type) = (Vec::new(), "int");
    for line in lines.clone() {
        if let Some(heading) = line.strip_suffix(':') {
            c_type = heading;
            continue;
        }
        let (name, object, text) = match line.split(' ').collect::<Vec<_>>()[..] {
            [name, text] => (name, None, text),
            [name, object, text] => (name, object.strip_prefix('&'), text),
            _ => panic!("{line} is not a name and a value"),
        };
        let value = number(text).or_else(|| number(spelling(text)?));
        let value = value.unwrap_or_else(|| panic!("bad value: {line}"));
        constants.push(Constant { name, c_type, text, value, object });
    }
    constants
}

/// Each `int` as a Rust constant, and all of them by name in `ALL`.
pub fn rust_constants(abi: Abi) -> String {
    let constants = constants(abi);
    let integers = constants.iter().filter(|each| each.c_type == "int");
    let items: String = integers
        .map(|each| format!("pub const {}: std::ffi::c_int = {};\n", each.name, each.value))
        .collect();
    let all: String =
        constants.iter().map(|each| format!("    ({:?}, {}),\n", each.name, each.value)).collect();
    format!("{items}pub const ALL: &[(&str, i64)] = &[\n{all}];\n")
}

/// The objects whose addresses are handles. `PLACES` gives each handle's place in `ADDRESSES`.
///
/// They are defined in assembly and declared apart, so that the compiler cannot assume that the
/// library's own copies are the ones in use.
pub fn rust_objects(abi: Abi) -> String {
    let (mut source, mut places, mut objects) = (String::new(), String::new(), Vec::new());
    for constant in constants(abi) {
        let Some(object) = constant.object else { continue };
        let place = objects.iter().position(|&each| each == object).unwrap_or_else(|| {
            let bytes = constant.object_bytes();
            let _ = writeln!(
                source,
                "std::arch::global_asm!(\".pushsection .bss; .balign 64; .globl {object}; \
                 .type {object},%object; .size {object},{bytes}; {object}: .zero {bytes}; \
                 .popsection\");\nunsafe extern \"C\" {{ safe static {object}: u8; }}"
            );
            objects.push(object);
            objects.len() - 1
        });
        places += &format!("({:?}, {place}), ", constant.name);
    }
    let (count, addresses) = (objects.len(), objects.join(", &"));
    format!(
        "{source}const PLACES: &[(&str, i64)] = &[{places}];\n\
         static ADDRESSES: [&u8; {count}] = [&{addresses}];\n"
    )
}
