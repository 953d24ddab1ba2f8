//! The Fortran bindings, for gfortran's calling convention.
//!
//! The library holds no compiled Fortran. Its entry points (`entries`) and all that a program
//! imports from a module (`symbols`) are Rust, so binaries run where no Fortran compiler was at
//! hand. `source` gives what a compiler needs to know of them.

mod entries;
mod source;
mod symbols;

pub use entries::rust_entries;
pub use source::{header, modules};
pub use symbols::rust_symbols;

use crate::row::{Direction, Function, Parameter};
use crate::{Abi, Constant, constants};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Binding {
    /// `mpif.h` and `use mpi`.
    Classic,
    F08,
}

/// The types that wrap a handle in `mpi_f08`, less `MPI_`.
const HANDLES: [&str; 11] = [
    "Comm",
    "Datatype",
    "Errhandler",
    "File",
    "Group",
    "Info",
    "Message",
    "Op",
    "Request",
    "Session",
    "Win",
];

fn is_handle(c_type: &str) -> bool {
    c_type.strip_prefix("MPI_").is_some_and(|name| HANDLES.contains(&name))
}

fn handle_constants(abi: Abi) -> impl Iterator<Item = Constant> {
    let constants = constants(abi).into_iter();
    constants.filter(|each| is_handle(each.c_type) && each.name.starts_with("MPI_"))
}

/// Those that Fortran has.
fn functions() -> Vec<Function> {
    let mut functions = crate::functions();
    functions.retain(|function| {
        let converts_handles = function.returns.is_some()
            && function.parameters.iter().any(|each| each.meaning.name != "aint");
        !converts_handles && !function.has_flag("tool") && !function.has_flag("c_only")
    });
    functions
}

impl Parameter {
    /// Whether a program may pass anything for it.
    fn is_choice(&self) -> bool {
        matches!(self.meaning.name, "buffer" | "region" | "location")
    }

    fn is_text(&self) -> bool {
        matches!(self.meaning.name, "string" | "label" | "arguments" | "commands")
    }

    fn is_callback(&self) -> bool {
        self.meaning.name.ends_with("_function")
    }
}

impl Function {
    fn is_old(&self) -> bool {
        self.has_flag("old") || self.has_flag("removed")
    }

    fn is_large_form(&self) -> bool {
        self.name.ends_with("_c")
    }

    fn is_in(&self, binding: Binding) -> bool {
        if binding == Binding::F08 { !self.is_old() } else { !self.is_large_form() }
    }

    /// Without `ierror`.
    fn fortran_parameters(&self) -> Vec<Parameter> {
        let mut parameters = self.all_parameters();
        parameters.retain(|each| !matches!(each.meaning.name, "argc" | "argv"));
        parameters
    }

    fn has_ierror(&self) -> bool {
        self.returns.is_none() && !self.has_flag("variadic")
    }

    /// Whether MPICH's `mpi_f08`, and so Keel's, passes it descriptors.
    fn takes_sections(&self) -> bool {
        self.parameters.iter().any(Parameter::is_choice)
    }

    /// The parameter through which its operation completes, if that is after it returns.
    fn completer(&self) -> Option<Parameter> {
        let parameters = self.all_parameters();
        let find = |meaning: &str, direction: Direction| {
            let is_it =
                |each: &&Parameter| each.meaning.name == meaning && each.direction == direction;
            parameters.iter().find(is_it).copied()
        };
        let is_split = self.name.trim_end_matches("_c").ends_with("_begin");
        // A flush completes a one-sided operation too, whatever becomes of its request.
        find("win", Direction::In)
            .or_else(|| find("request", Direction::Out))
            .or_else(|| find("file", Direction::In).filter(|_| is_split))
    }
}

/// The names that compilers give an external procedure, gfortran's first.
fn spellings(name: &str) -> [String; 4] {
    let lower = name.to_lowercase();
    [format!("{lower}_"), format!("{lower}__"), lower, name.to_uppercase()]
}

fn aliases(names: impl IntoIterator<Item = String>, function: &str) -> String {
    let others = names.into_iter().filter(|name| name != function);
    others.map(|name| format!("weak_alias!({name}, {function});\n")).collect()
}
