//! `mpi.h`.

use crate::Abi;
use crate::constants::{Constant, constants};
use crate::meaning::Role;
use crate::row::{Direction, Extent, Function, Parameter};

/// `None` for Open MPI's ABI, which is there only for programs that are compiled already.
pub fn header(abi: Abi) -> Option<String> {
    let types = match abi {
        Abi::Mpich => include_str!("../abis/mpich.h.in"),
        Abi::OpenMpi => return None,
        Abi::Standard => include_str!("../abis/standard.h.in"),
    };
    let mut functions = crate::functions();
    functions.retain(|function| abi != Abi::Standard || !function.has_flag("removed"));
    let prototypes =
        |prefix| functions.iter().map(|function| prototype(function, prefix)).collect::<String>();
    let text = include_str!("../mpi.h.in")
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@TYPES@\n", types)
        .replace("@CONSTANTS@\n", &constants(abi).iter().map(definition).collect::<String>())
        .replace("@FUNCTIONS@\n", &prototypes(""))
        .replace("@PROFILING@\n", &prototypes("P"));
    Some(text)
}

fn definition(Constant { name, c_type, text, .. }: &Constant) -> String {
    match *c_type {
        "hidden" => String::new(),
        "int" if text.starts_with('-') => format!("#define {name} ({text})\n"),
        "int" => format!("#define {name} {text}\n"),
        _ => format!("#define {name} (({c_type}){text})\n"),
    }
}

fn prototype(function: &Function, prefix: &str) -> String {
    let mut parameters: Vec<_> =
        function.all_parameters().iter().map(|each| declaration(function, each)).collect();
    if function.has_flag("variadic") {
        parameters.push("...".to_owned());
    }
    let list = if parameters.is_empty() { "void".to_owned() } else { parameters.join(", ") };
    let returns = function.returns.map_or("int", |meaning| meaning.types.c);
    format!("{returns} {prefix}{}({list});\n", function.name)
}

fn declaration(function: &Function, parameter: &Parameter) -> String {
    let c = function.types(parameter).c;
    let (base, inner) = c.split_at(c.find('[').unwrap_or(c.len()));
    let (name, space) = (parameter.name, if base.ends_with('*') { "" } else { " " });
    // C converts neither `int (*)[3]` nor `char **` to a form with `const` inside.
    let pointer = parameter.is_indirect() || parameter.meaning.role == Role::Memory;
    let nested = !inner.is_empty() || parameter.is_indirect() && base.ends_with('*');
    let constant =
        if parameter.direction == Direction::In && pointer && !nested { "const " } else { "" };
    match parameter.extent {
        Extent::Array | Extent::ArrayOf(_) if !inner.is_empty() => {
            format!("{base} {name}[]{inner}")
        }
        // Arrays are written as pointers, or GCC would warn when MPI_STATUSES_IGNORE is passed.
        _ if parameter.is_indirect() => format!("{constant}{base}{space}*{name}"),
        _ => format!("{constant}{base}{space}{name}"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn prototypes_are_the_standards() {
        let header = super::header(crate::Abi::Mpich).unwrap();
        for expected in [
            "int MPI_Send(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm);",
            "int PMPI_Get_count_c(const MPI_Status *status, MPI_Datatype datatype, MPI_Count *count);",
            "int MPI_Group_range_incl(MPI_Group group, int n, int ranges[][3], MPI_Group *newgroup);",
            "int MPI_Init(int *argc, char ***argv);",
            "double MPI_Wtime(void);",
            "#define MPI_ANY_SOURCE (-2)",
        ] {
            assert!(header.lines().any(|line| line == expected), "{expected}");
        }
    }
}
