//! `mpif.h`, and the source of the modules `mpi` and `mpi_f08`, for MPICH's ABI.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::{Binding, HANDLES, handle_constants, is_handle};
use crate::row::{Direction, Extent, Function, Parameter};
use crate::{Abi, constants};

/// It is valid in fixed form and in free form.
pub fn header() -> String {
    let mut lines = String::new();
    let handles = handle_constants(Abi::Mpich).map(|each| (each.name, each.value));
    for (name, value) in integers().into_iter().chain(handles) {
        let _ = writeln!(lines, "      integer, parameter :: {name} = {}", value as i32);
    }
    include_str!("../../fortran/mpif.h.in")
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@CONSTANTS@\n", &lines)
}

/// To be compiled beside `mpif.h`, for the module files alone.
pub fn modules() -> String {
    let for_each_handle = |text: &str| HANDLES.map(|name| text.replace('@', name)).concat();
    let comparisons = |short: &str| {
        for_each_handle(&format!(
            "    elemental logical function keel_@_{short}(a, b)\n      import\n      \
             type(MPI_@), intent(in) :: a, b\n    end function\n"
        ))
    };
    let mut values = String::new();
    for (name, value) in integers() {
        let _ = writeln!(values, "  integer, parameter :: {name} = {value}");
    }
    for handle in handle_constants(Abi::Mpich) {
        let (name, kind, value) = (handle.name, handle.c_type, handle.value as i32);
        let _ = writeln!(values, "  type({kind}), parameter :: {name} = {kind}({value})");
    }
    let types = "  type, bind(C) :: MPI_@\n    integer(c_int) :: MPI_VAL\n  end type\n";
    include_str!("../../fortran/mpi.f90.in")
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@TYPES@\n", &for_each_handle(types))
        .replace("@EQUAL@\n", &comparisons("eq"))
        .replace("@UNEQUAL@\n", &comparisons("ne"))
        .replace("@CONSTANTS@\n", &values)
        .replace("@CLASSIC@\n", &interfaces(Binding::Classic))
        .replace("@F08@\n", &interfaces(Binding::F08))
}

/// The integer constants, with the values that they have in Fortran.
fn integers() -> Vec<(&'static str, i64)> {
    let constants = constants(Abi::Mpich).into_iter();
    let shared = constants.filter(|each| each.c_type == "int" && !each.name.starts_with("MPI_T_"));
    let translated = shared.map(|each| match (each.name, each.value) {
        ("MPI_F_STATUS_SIZE", size) => ("MPI_STATUS_SIZE", size),
        ("MPI_F_SOURCE", at) => ("MPI_SOURCE", at + 1),
        ("MPI_F_TAG", at) => ("MPI_TAG", at + 1),
        ("MPI_F_ERROR", at) => ("MPI_ERROR", at + 1),
        // C counts the terminator.
        (name, bytes) if name.starts_with("MPI_MAX_") => (name, bytes - 1),
        // The predefined attribute keys.
        (name, key @ 0x6400_0000..0x6800_0000) => (name, key + 1),
        same => same,
    });
    let kinds = ["MPI_ADDRESS_KIND", "MPI_OFFSET_KIND", "MPI_COUNT_KIND"].map(|name| (name, 8));
    translated.chain(kinds).chain([("MPI_INTEGER_KIND", 4)]).collect()
}

/// The name that programs call it by. `None` for a large form that is no different in Fortran.
fn generic_name(function: &Function) -> Option<&str> {
    let Some(small) = function.name.strip_suffix("_c") else { return Some(&function.name) };
    let widens = |each: &Parameter| each.meaning.large.is_some() && each.meaning.types.c == "int";
    match function.parameters.iter().any(Parameter::is_callback) {
        true => Some(&function.name),
        false => (!function.large || function.parameters.iter().any(widens)).then_some(small),
    }
}

fn interfaces(binding: Binding) -> String {
    let mut generics = BTreeMap::<String, Vec<String>>::new();
    for function in super::functions().iter().filter(|each| each.is_in(binding)) {
        let Some(generic) = generic_name(function) else { continue };
        let gives_memory = function.parameters.iter().any(|it| it.meaning.name == "opaque_place");
        let suffixes: &[&str] = match binding {
            // `mpif.h` declares the functions, and programs give `MPI_Pcontrol` what they like.
            Binding::Classic if !function.has_ierror() => continue,
            Binding::Classic if gives_memory => &["", "_cptr"],
            Binding::Classic => &[""],
            Binding::F08 if function.takes_sections() => &["_f08ts"],
            Binding::F08 => &["_f08"],
        };
        for prefix in ["", "P"] {
            let bodies = suffixes.iter().map(|end| interface(function, binding, prefix, end));
            generics.entry(format!("{prefix}{generic}")).or_default().extend(bodies);
        }
    }
    let block = |(name, bodies): (String, Vec<String>)| {
        // A compiler says more about a wrong argument to a procedure that is not generic.
        let name = if binding == Binding::Classic && bodies.len() == 1 { "" } else { &name };
        format!("  interface {name}\n{}  end interface\n", bodies.concat())
    };
    generics.into_iter().map(block).collect()
}

/// The standard's name for it, which C's header could not have.
fn keyword(parameter: &Parameter) -> &'static str {
    match parameter.name {
        "indx" => "index",
        "assertion" => "assert",
        name => name,
    }
}

fn interface(function: &Function, binding: Binding, prefix: &str, suffix: &str) -> String {
    let parameters = function.fortran_parameters();
    let mut names: Vec<_> = parameters.iter().map(keyword).collect();
    let mut lines = String::new();
    for parameter in &parameters {
        let _ = writeln!(lines, "      {}", declaration(function, binding, parameter, suffix));
    }
    if function.has_ierror() {
        names.push("ierror");
        let attributes = if binding == Binding::F08 { ", optional, intent(out)" } else { "" };
        let _ = writeln!(lines, "      integer{attributes} :: ierror");
    }
    let (kind, result) = match function.returns {
        Some(meaning) => ("function", format!("{} ", number(meaning.types.c))),
        None => ("subroutine", String::new()),
    };
    let names: Vec<_> = names.chunks(3).map(|some| some.join(", ")).collect();
    format!(
        "    {result}{kind} {prefix}{}{suffix}({})\n      import\n{lines}    end {kind}\n",
        function.name,
        names.join(", &\n        "),
    )
}

fn number(c_type: &str) -> &'static str {
    match c_type {
        "MPI_Aint" | "MPI_Count" | "MPI_Offset" | "void *" => "integer(8)",
        "double" => "real(8)",
        _ => "integer",
    }
}

fn declaration(
    function: &Function,
    binding: Binding,
    parameter: &Parameter,
    suffix: &str,
) -> String {
    let (name, meaning) = (keyword(parameter), parameter.meaning.name);
    let (c_type, is_modern) = (function.types(parameter).c, binding == Binding::F08);
    let is_array = parameter.extent != Extent::One;
    let mut shape = if is_array { "(*)" } else { "" };
    let kind = match meaning {
        _ if parameter.is_callback() && is_modern => {
            return format!("procedure({}) :: {name}", c_type.trim_end_matches(" *"));
        }
        _ if parameter.is_callback() => return format!("external :: {name}"),
        _ if parameter.is_choice() && is_modern => {
            shape = "(..)";
            if function.completer().is_some() { "type(*), asynchronous" } else { "type(*)" }
        }
        _ if parameter.is_choice()
            || meaning == "logical"
            || meaning == "detached" && !is_modern =>
        {
            return format!("type(*) :: {name}(*)\n      !GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}");
        }
        _ if parameter.is_text() => {
            if matches!(meaning, "arguments" | "commands") {
                shape = if is_array { "(count, *)" } else { "(*)" };
            }
            "character(len=*)"
        }
        "opaque_place" | "detached" if is_modern || suffix == "_cptr" => "type(c_ptr)",
        "status" if !is_modern => {
            shape = if is_array { "(MPI_STATUS_SIZE, *)" } else { "(MPI_STATUS_SIZE)" };
            "integer"
        }
        "status" | "f08_status" => "type(MPI_Status)",
        "flag" => "logical",
        "range" => {
            shape = "(3, *)";
            "integer"
        }
        _ if is_handle(c_type) && is_modern => &format!("type({c_type})"),
        _ if function.is_old() => "integer",
        _ => number(c_type),
    };
    // A compiler may discard what a variable held before a call with `intent(out)`, and calls leave
    // the rest of an array or a string as it was.
    let is_whole = shape.is_empty() && !parameter.is_text() && !meaning.ends_with("status");
    let intent = match parameter.direction {
        Direction::In => ", intent(in)",
        Direction::Out if is_modern && is_whole => ", intent(out)",
        Direction::InOut if is_modern && is_whole => ", intent(inout)",
        _ => "",
    };
    format!("{kind}{intent} :: {name}{shape}")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_header_fits_fixed_form() {
        for line in super::header().lines() {
            let is_placed = line.is_empty() || line.starts_with('!') || line.starts_with("      ");
            assert!(is_placed && line.len() <= 72, "{line}");
        }
    }
}
