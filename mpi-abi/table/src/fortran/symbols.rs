//! What programs import from the vendors' Fortran modules, under the names that gfortran gives it.
//! Keel's own modules have MPICH's names, and so need nothing more.

use std::fmt::Write;

use super::{HANDLES, aliases, handle_constants, spellings};
use crate::{Abi, constants};

/// To be included in `mpi_abi::fortran::procedures`.
pub fn rust_symbols(abi: Abi) -> String {
    let mut source = callbacks() + &comparisons(abi) + &sizes(abi) + &handles(abi);
    let classic = ["MPI_F_sync_reg", "PMPI_F_sync_reg"].into_iter().flat_map(spellings);
    let modern = ["mpi", "pmpi", "pmpir"]
        .into_iter()
        .flat_map(|start| ["f08", "f08ts"].map(|end| format!("{start}_f_sync_reg_{end}_")));
    source += &aliases(classic.chain(modern), "keel_nothing");

    let status_words = constants(abi).into_iter().find(|each| each.name == "MPI_F_STATUS_SIZE");
    let status_bytes = 4 * status_words.expect("each ABI has it").value as usize;
    let own = if abi == Abi::Mpich { "mpi_constants" } else { "mpi_types" };
    for module in ["mpi_f08_types", own] {
        for (name, bytes) in
            HANDLES.map(|name| (name, 4)).into_iter().chain([("Status", status_bytes)])
        {
            source +=
                &derived_type(module, &format!("{module}_Mpi_{}", name.to_lowercase()), bytes);
        }
    }
    for module in ["mpi_f08_types", "mpi_c_interface_types"] {
        for name in ["__iso_c_binding_C_ptr", "__iso_c_binding_C_funptr"] {
            source += &derived_type(module, name, 8);
        }
    }
    source
}

fn callbacks() -> String {
    let mut source = String::new();
    for (name, function) in [
        ("dup_fn", "keel_duplicate"),
        ("null_copy_fn", "keel_do_not_copy"),
        ("null_delete_fn", "keel_delete_nothing"),
    ] {
        let old = if name == "dup_fn" { "keel_duplicate_integer" } else { function };
        source += &callback(name, old);
        source.extend(
            ["comm", "type", "win"].map(|kind| callback(&format!("{kind}_{name}"), function)),
        );
    }
    source.extend(
        ["conversion_fn_null", "conversion_fn_null_c"].map(|it| callback(it, "keel_no_conversion")),
    );
    source
}

fn callback(name: &str, function: &str) -> String {
    let external = ["mpi", "pmpi"].into_iter().flat_map(|it| spellings(&format!("{it}_{name}")));
    aliases(external.chain([format!("__mpi_f08_callbacks_MOD_mpi_{name}")]), function)
}

fn comparisons(abi: Abi) -> String {
    let mut source = String::new();
    for kind in HANDLES.map(str::to_lowercase) {
        for (long, short, function) in [("eq", "eq", "keel_equal"), ("neq", "ne", "keel_unequal")] {
            let f08 = format!("__mpi_f08_types_MOD_mpi_{kind}");
            let names = match abi {
                Abi::Mpich => vec![
                    format!("keel_{kind}_{short}_"),
                    format!("__mpi_constants_MOD_{kind}{long}"),
                    format!("{f08}_{long}"),
                    format!("{f08}_f08_{long}_f"),
                    format!("{f08}_f_{long}_f08"),
                ],
                _ => ["mpi_f08_types", "mpi_types"]
                    .map(|module| format!("__{module}_MOD_ompi_{kind}_op_{short}"))
                    .into(),
            };
            source += &aliases(names, function);
        }
    }
    source
}

/// `MPI_Sizeof` has a procedure for each type, and in some modules for each rank.
fn sizes(abi: Abi) -> String {
    // The bytes, the names in the vendors' modern modules, and those in MPICH's `mpi`.
    const TYPES: [(usize, &[&str], &[&str]); 6] = [
        (1, &["character", "int8"], &["ch", "ch1", "i1"]),
        (2, &["int16"], &["i2"]),
        (4, &["logical", "int32", "real32"], &["i", "i4", "l", "l4", "r", "r4"]),
        (8, &["int64", "real64", "complex32"], &["i8", "d", "r8", "cx", "cx8"]),
        (16, &["real128", "complex64"], &["cx16"]),
        (32, &["complex128"], &[]),
    ];
    let mut source = String::new();
    for (bytes, modern, classic) in TYPES {
        let mut names = Vec::new();
        for name in modern {
            if abi == Abi::Mpich {
                let x = if name.ends_with(char::is_numeric) { "x" } else { "" };
                names.push(format!("__mpi_f08_types_MOD_mpi_sizeof_{x}{name}"));
                continue;
            }
            for rank in (1..=15).map(|rank| format!("r{rank}")).chain(["scalar".to_owned()]) {
                names.extend(["mpi", "pmpi"].map(|start| format!("{start}_sizeof_{name}_{rank}_")));
            }
        }
        for name in classic.iter().filter(|_| abi == Abi::Mpich) {
            names.extend(["", "v"].map(|end| format!("__mpi_sizeofs_MOD_mpi_sizeof_{name}{end}")));
        }
        let _ = writeln!(source, "size_of!(keel_size_{bytes}, {bytes});");
        source += &aliases(names, &format!("keel_size_{bytes}"));
    }
    source
}

/// A constant of a derived type has an address, and so a symbol.
fn handles(abi: Abi) -> String {
    let mut source = String::new();
    for constant in handle_constants(abi) {
        let name = constant.name.to_lowercase();
        let names = match abi {
            Abi::Mpich => vec![format!("__mpi_f08_compile_constants_MOD_{name}")],
            _ => vec![
                format!("__mpi_f08_types_MOD_{name}"),
                format!("ompi_f08_{}", name.trim_end_matches("_t")),
            ],
        };
        for name in names {
            let value = constant.value as i32;
            let _ = writeln!(source, "#[unsafe(no_mangle)] static {name}: c_int = {value};");
        }
    }
    source
}

fn derived_type(module: &str, name: &str, bytes: usize) -> String {
    let hash =
        name.bytes().fold(0u32, |hash, byte| hash.wrapping_mul(65599).wrapping_add(byte.into()));
    let symbols =
        ["vtab", "def_init", "copy"].map(|part| format!("__{module}_MOD___{part}_{name}"));
    format!("derived_type!({}, {}, {bytes});\n", symbols.join(", "), hash % 100_000_000)
}
