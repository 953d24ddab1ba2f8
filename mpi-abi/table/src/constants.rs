//! An ABI's constants, from its file in `abis/`.
//!
//! A line there is a C type and a colon, which holds for the lines below it, or a name and a
//! value. The value is a number, or the name of an earlier constant.

const MPICH: &str = include_str!("../abis/mpich.txt");

pub struct Constant {
    pub name: &'static str,
    pub c_type: &'static str,
    /// As the file spells it.
    pub text: &'static str,
    value: i64,
}

pub fn constants() -> Vec<Constant> {
    let (mut constants, mut c_type) = (Vec::<Constant>::new(), "int");
    for line in
        MPICH.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
    {
        if let Some(heading) = line.strip_suffix(':') {
            c_type = heading;
            continue;
        }
        let (name, text) = line.split_once(' ').unwrap_or_else(|| panic!("{line} has no value"));
        let value = match text.strip_prefix("0x") {
            Some(digits) => i64::from_str_radix(digits, 16).ok(),
            None => text
                .parse()
                .ok()
                .or_else(|| Some(constants.iter().find(|each| each.name == text)?.value)),
        };
        constants.push(Constant {
            name,
            c_type,
            text,
            value: value.unwrap_or_else(|| panic!("bad value: {line}")),
        });
    }
    constants
}

/// Each `int` as a Rust constant, and all of them by name in `ALL`.
pub fn rust_constants() -> String {
    let constants = constants();
    let integers = constants.iter().filter(|each| each.c_type == "int");
    let items: String = integers
        .map(|each| format!("pub const {}: std::ffi::c_int = {};\n", each.name, each.value))
        .collect();
    let all: String =
        constants.iter().map(|each| format!("    ({:?}, {}),\n", each.name, each.value)).collect();
    format!("{items}pub const ALL: &[(&str, i64)] = &[\n{all}];\n")
}
