//! Keel's table and libraries against each original's header and library.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use mpi_table::{Abi, Constant};
use tests::dist;
use xtask::capture;
use xtask::originals::{Original, words};

/// Compiles `source` against the original's header, and runs it on Keel's library.
fn output(original: Original, source: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let (file, program) = (folder.path().join("probe.c"), folder.path().join("probe"));
    let includes = "#include <mpi.h>\n#include <stddef.h>\n#include <stdio.h>\n";
    std::fs::write(&file, format!("{includes}{source}")).unwrap();
    let mut cc = original.cc().unwrap();
    cc.arg("-w").arg(&file).arg(dist().lib().join(original.abi.soname())).arg("-o").arg(&program);
    capture(&mut cc).unwrap();
    capture(Command::new(program).env("LD_LIBRARY_PATH", dist().lib())).unwrap()
}

/// The constants that a header defines, as macros or in enumerations.
fn constant_names(header: &str) -> BTreeSet<&str> {
    let macros = header.lines().filter_map(|line| {
        let (name, value) = line.strip_prefix("#define ")?.split_once(' ')?;
        // The others are guards, format strings and the traps for removed names.
        (!value.is_empty() && !value.contains('"') && !value.contains("THIS_SYMBOL"))
            .then_some(name)
    });
    // One enumeration only numbers MPICH's functions.
    let lists = header.split("enum ").skip(1).filter_map(|rest| {
        let (front, list) = rest.split_once('}')?.0.split_once('{')?;
        (!front.contains([';', '(']) && !list.contains("MPI_ABORT_T")).then_some(list)
    });
    let is_constant =
        |name: &&str| name.starts_with("MPI_") && !name.contains(|c: char| c.is_ascii_lowercase());
    macros.chain(lists.flat_map(words)).filter(is_constant).collect()
}

#[test]
fn every_constant_has_the_originals_value() {
    // These say something of the original itself, or are markers within its own code.
    const PRIVATE: [&str; 4] = ["_INVALID", "MPI_ATTR_PREDEFINED_KEY_MAX", "MPI_FT", "MPI_ABI_"];
    for original in Original::ALL {
        let (header, ours) = (original.header_text().unwrap(), mpi_table::constants(original.abi));
        let symbols = symbols(&dist().lib().join(original.abi.soname()));
        let (mut checks, mut count) = (String::new(), 0);
        for name in constant_names(&header) {
            let Some(Constant { value, object, c_type, .. }) = ours.iter().find(|c| c.name == name)
            else {
                // It may stand for one of the library's functions.
                let line =
                    header.lines().rfind(|line| line.starts_with(&format!("#define {name} ")));
                let is_function = line.is_some_and(|line| {
                    words(line)
                        .skip(2)
                        .any(|word| symbols.contains_key(word) || word == "MPI_DUP_FN")
                });
                let is_private = PRIVATE.iter().any(|part| name.contains(part));
                assert!(is_function || is_private, "{}: Keel lacks {name}", original.name);
                continue;
            };
            let expected = object.map_or(value.to_string(), |object| format!("&{object}"));
            let mut holds = format!("({c_type})({name}) == ({c_type})({expected})");
            if *c_type == "MPI_Datatype" {
                // Keel has the optional types that the original was built without.
                write!(holds, " || {name} == MPI_DATATYPE_NULL").unwrap();
            }
            if !name.ends_with("VERSION") || original.name != "mpich4" {
                writeln!(checks, "if (!({holds})) puts(\"{name}\");").unwrap();
                count += 1;
            }
        }
        assert!(count > 250, "{}: only {count} constants were found", original.name);
        let wrong = output(original, &format!("int main(void) {{\n{checks}}}\n"));
        assert_eq!(wrong, "", "these differ from {}'s", original.name);
    }
}

/// `mpi-abi` asserts its status against the same constants when it is compiled.
#[test]
fn structures_and_handles_have_the_originals_layout() {
    for original in Original::ALL {
        let constants = mpi_table::constants(original.abi);
        let words = |name: &str| 4 * constants.iter().find(|c| c.name == name).unwrap().value;
        let mut facts = vec![("sizeof(MPI_Status)".to_owned(), words("MPI_F_STATUS_SIZE"))];
        for field in ["SOURCE", "TAG", "ERROR"] {
            facts.push((
                format!("offsetof(MPI_Status, MPI_{field})"),
                words(&format!("MPI_F_{field}")),
            ));
        }
        let handle = if original.abi == Abi::Mpich { 4 } else { 8 };
        let handles =
            ["Comm", "Datatype", "Errhandler", "Group", "Info", "Message", "Op", "Request", "Win"];
        facts.extend(handles.map(|name| (format!("sizeof(MPI_{name})"), handle)));
        let wide = ["Aint", "Count", "Offset", "File", "T_enum", "T_cvar_handle", "T_pvar_handle"];
        facts.extend(wide.map(|name| (format!("sizeof(MPI_{name})"), 8)));
        let check =
            |(fact, value): &(String, i64)| format!("if ({fact} != {value}) puts(\"{fact}\");\n");
        let source =
            format!("int main(void) {{\n{}}}\n", facts.iter().map(check).collect::<String>());
        assert_eq!(output(original, &source), "", "these differ from {}'s", original.name);
    }
}

/// C refuses a second declaration that differs from the first.
#[test]
fn every_prototype_agrees_with_the_originals() {
    let ours = mpi_table::header(Abi::Mpich).unwrap();
    for original in &Original::ALL[..3] {
        let header = original.header_text().unwrap();
        let known: BTreeSet<_> = words(&header).collect();
        let prototypes = ours.lines().filter(|line| {
            let name = line.split_once('(').and_then(|(front, _)| words(front).last());
            let is_macro = |name| header.contains(&format!("#define {name}("));
            line.ends_with(");")
                && !line.starts_with("typedef")
                && name.is_some_and(|name| {
                    name.starts_with("PMPI_") && known.contains(name) && !is_macro(name)
                })
        });
        // Whether what a pointer points to is constant is no part of an ABI.
        let prototypes: Vec<_> = prototypes.collect();
        assert!(prototypes.len() > 400, "{}: only {}", original.name, prototypes.len());
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("prototypes.c");
        let source = format!("#define const\n#include <mpi.h>\n{}\n", prototypes.join("\n"));
        std::fs::write(&file, source).unwrap();
        capture(original.cc().unwrap().args(["-fsyntax-only", "-w"]).arg(file)).unwrap();
    }
}

/// What a library defines, with the size of each that is data.
pub fn symbols(library: &Path) -> BTreeMap<String, Option<u64>> {
    let listing = capture(Command::new("nm").args(["-DP", "-td", "--defined-only"]).arg(library));
    let symbol = |line: &str| {
        let fields: Vec<_> = line.split(' ').collect();
        let is_data = !matches!(fields[1], "T" | "W" | "i");
        (fields[0].to_owned(), fields.get(3).filter(|_| is_data).and_then(|size| size.parse().ok()))
    };
    listing.unwrap().lines().map(symbol).collect()
}

#[test]
fn every_function_and_object_of_the_original_is_exported_at_its_size() {
    for original in Original::ALL {
        let header = original.header_text().unwrap();
        let declared: BTreeSet<_> = words(&header).collect();
        let ours = symbols(&dist().lib().join(original.abi.soname()));
        let mut theirs = symbols(&original.files().unwrap().1);
        theirs.retain(|name, size| {
            let is_public =
                ["MPI_", "PMPI_", "OMPI_C_"].iter().any(|start| name.starts_with(start));
            // The rest are its internals and its Fortran, which has tests of its own.
            let is_c =
                name.contains(|c: char| c.is_ascii_lowercase()) || name.starts_with("OMPI_C_");
            is_public && is_c || size.is_some() && declared.contains(&**name)
        });
        assert!(theirs.len() > 800, "{}: only {} names", original.name, theirs.len());
        theirs.retain(|name, size| ours.get(name) != Some(size));
        assert!(theirs.is_empty(), "{}: missing, or of another size: {theirs:?}", original.name);
    }
}
