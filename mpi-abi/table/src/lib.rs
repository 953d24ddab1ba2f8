//! The table of MPI functions, and what is generated from it: exports, header, Fortran
//! bindings, coverage page.
//!
//! The table is the files of `functions/`, a chapter each. It holds no code. A row is
//!
//! ```text
//! Name(parameter: [out | inout] meaning[\[length\]], ...) [-> meaning] [= body] [flags]
//! ```
//!
//! and may go on in indented lines. `meaning` says what a parameter is, and is looked up in
//! `meaning.rs`. Brackets make it an array, of the length in another parameter or, if they are
//! empty, of a length that the body knows. Fortran must convert an array of handles before that, so
//! there the brackets hold a function of `mpi_abi::fortran::lengths` and its arguments, with dots
//! between them.
//!
//! The body is `mpi_abi::bodies::CHAPTER::name`, in lower case, unless `= body` names another. It
//! gets the parameters decoded into the types that it asks for, less those that only give a
//! length. A row with `->` returns that in place of an error code, and its body gets the
//! parameters as they come.
//!
//! A name that begins with `X_` is an extension, and is exported as `MPIX_`.
//!
//! A row with a meaning that has a large form also yields `Name_c`. The flags are:
//!
//! - `anytime`: it may be called before `MPI_Init` and after `MPI_Finalize`.
//! - `express`: `mpi_abi::express` has a function of the body's name, which is tried first. With
//!   `forms`, `Iname` has one too.
//! - `long`: that function is tried for a short message and then for a long one, each on its own.
//! - `forms`: it also yields `Iname` and `Name_init`, and the body gets a last argument, `Form`.
//! - `c_only`: it has no Fortran binding.
//! - `old`: where C has an address, Fortran has a default INTEGER, and `mpi_f08` lacks it.
//! - `small`: it has no large-count form.
//! - `removed`: the standard has dropped it, and old binaries still import it. It is also `old`.
//! - `tool`: it needs `MPI_T_init_thread` in place of `MPI_Init`, and its errors reach no handler.
//! - `unopened`: the error handler of `MPI_FILE_NULL` hears of its failure.
//! - `variadic`: C may pass more arguments, which are ignored.

mod abi;
mod constants;
mod coverage;
mod exports;
pub mod fortran;
mod header;
mod meaning;
mod row;

pub use abi::Abi;
pub use constants::{Constant, constants, rust_constants, rust_objects};
pub use coverage::coverage_page;
pub use exports::{exported_name, rust_exports};
pub use header::header;
use row::Function;

macro_rules! chapters {
    ($($name:literal,)*) => {
        const CHAPTERS: &[(&str, &str)] = &[$(($name, include_str!(concat!("../functions/", $name, ".txt"))),)*];
    };
}

chapters! {
    "environment",
    "errors",
    "info",
    "point_to_point",
    "buffers",
    "partitioned",
    "requests",
    "statuses",
    "datatypes",
    "constructors",
    "packing",
    "collectives",
    "reductions",
    "neighbourhoods",
    "groups",
    "communicators",
    "attributes",
    "topologies",
    "sessions",
    "processes",
    "failures",
    "devices",
    "windows",
    "one_sided",
    "files",
    "file_access",
    "languages",
    "tools",
    "tool_variables",
    "tool_events",
}

/// Every function that the library exports, with its forms spelled out.
///
/// # Panics
/// If a row is malformed.
fn functions() -> Vec<Function> {
    CHAPTERS.iter().flat_map(|&(chapter, text)| row::parse(chapter, text)).collect()
}

/// The C names of all the functions.
pub fn function_names() -> Vec<String> {
    functions().into_iter().map(|function| function.name).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_name_is_in_the_table_twice() {
        let mut names = super::function_names();
        names.sort();
        assert_eq!(names.windows(2).find(|pair| pair[0] == pair[1]), None);
    }
}
