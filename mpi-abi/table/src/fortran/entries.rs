//! The Rust source of Fortran's entry points.
//!
//! One converts each argument by its meaning, and calls the C function's `PMPI_` name. Callbacks
//! and attributes remember their language, so a function that has those gets a twin of the C
//! function, with its body in `mpi_abi::fortran::bodies`.

use super::{Binding, aliases, is_handle, spellings};
use crate::Abi;
use crate::exports::{checked_call, declaration, was_extension};
use crate::row::{Direction, Extent, Function, Parameter};

/// To be included in a module that has `mpi_abi::fortran`'s types in scope.
pub fn rust_entries(abi: Abi) -> String {
    let mut functions = super::functions();
    functions.retain(|function| abi == Abi::Mpich || !function.is_large_form());
    functions.iter().map(|function| entries(function, abi)).collect()
}

fn entries(function: &Function, abi: Abi) -> String {
    let mut names = vec![function.name.clone()];
    if was_extension(function, abi) {
        names.push(function.name.replace("MPI_", "MPIX_"));
    }
    let with_profiling = |names: &[String]| -> Vec<String> {
        names.iter().flat_map(|name| [format!("P{name}"), name.clone()]).collect()
    };
    let lower = function.name.to_lowercase();
    let mut source = twin(function).unwrap_or_default();

    let classic = format!("p{lower}_");
    if function.is_in(Binding::Classic) {
        let mut names = names.clone();
        if function.parameters.iter().any(|each| each.meaning.name == "opaque_place") {
            names.push(format!("{}_cptr", function.name));
        }
        source += &entry(function, Binding::Classic, &classic);
        source += &aliases(with_profiling(&names).iter().flat_map(|it| spellings(it)), &classic);
    }
    if !function.is_in(Binding::F08) {
        return source;
    }

    let mut modern = classic;
    if !function.is_in(Binding::Classic)
        || entry(function, Binding::F08, "") != entry(function, Binding::Classic, "")
    {
        modern = format!("keel_{lower}_f08");
        source += &entry(function, Binding::F08, &modern);
    }
    let mut suffix = "f08";
    if abi == Abi::Mpich && function.takes_sections() {
        suffix = "f08ts";
        let outer = format!("p{lower}_f08ts_");
        source += &section_entry(function, &outer, &modern);
        modern = outer;
    }
    let mut stems: Vec<_> = with_profiling(&names).iter().map(|it| it.to_lowercase()).collect();
    if abi == Abi::Mpich {
        // MPICH 4.0's names for profiling, for some extensions and for large counts.
        let (start, rest) = lower.split_once('_').expect("a name has a prefix");
        stems.push(format!("p{start}r_{rest}"));
        if start == "mpix" {
            stems.extend([format!("mpi_{rest}"), format!("pmpir_{rest}")]);
        }
        let small = stems.iter().filter_map(|stem| stem.strip_suffix("_c"));
        source += &aliases(small.map(|stem| format!("{stem}_{suffix}_large_")), &modern);
    }
    source + &aliases(stems.iter().map(|stem| format!("{stem}_{suffix}_")), &modern)
}

/// The type in which a twin takes it, if that is not C's.
fn twin_type(function: &Function, parameter: &Parameter) -> Option<&'static str> {
    match parameter.meaning.name {
        "opaque" | "attribute_place" if function.is_old() => Some("*mut c_int"),
        "opaque" | "attribute_place" => Some("*mut isize"),
        "user_function" | "conversion_function" if function.large => Some("Counting<i64>"),
        "user_function" | "conversion_function" => Some("Counting<c_int>"),
        meaning if parameter.is_callback() => Some(match meaning.split('_').next() {
            Some("comm") => "Procedure<mpi_core::Communicator>",
            Some("type") => "Procedure<mpi_core::types::Type>",
            Some("win") => "Procedure<osc::Window>",
            Some("file") => "Procedure<mpi_io::File>",
            Some("session") => "Procedure<mpi_core::session::Session>",
            _ => "Procedure<()>",
        }),
        _ => None,
    }
}

fn twin(function: &Function) -> Option<String> {
    function.parameters.iter().find_map(|each| twin_type(function, each))?;
    let declare = |each: &Parameter| match twin_type(function, each) {
        Some(own) => format!("r#{}: {own}, ", each.name),
        None => declaration(function, each) + ", ",
    };
    let parameters: String = function.parameters.iter().map(declare).collect();
    let body = format!("crate::fortran::bodies::{}", function.body.rsplit("::").next()?);
    let call = checked_call(function, &body);
    Some(format!("unsafe fn F{}({parameters}) -> c_int {{\n    {call}\n}}\n", function.name))
}

/// Each argument comes by reference, and the length of each string after them all.
fn signature(function: &Function, name: &str, choice: &str) -> String {
    let parameters = function.fortran_parameters();
    let declare = |each: &Parameter| {
        format!("r#{}: {}, ", each.name, if each.is_choice() { choice } else { "Reference" })
    };
    let declared: String = parameters.iter().map(declare).collect();
    let ierror = if function.has_ierror() { "ierror: Reference, " } else { "" };
    let texts = parameters.iter().filter(|each| each.is_text());
    let lengths: String = texts.map(|each| format!("{}_len_: usize, ", each.name)).collect();
    let returns = function.returns.map_or("()", |meaning| meaning.types.rust);
    format!(
        "#[unsafe(no_mangle)]\n#[inline(never)]\n\
         pub unsafe extern \"C-unwind\" fn {name}({declared}{ierror}{lengths}) -> {returns}"
    )
}

/// What an argument was converted into lives to the end of the statement, and then writes back.
fn entry(function: &Function, binding: Binding, name: &str) -> String {
    let arguments: String = function
        .all_parameters()
        .iter()
        .map(|each| argument(function, binding, each) + ", ")
        .collect();
    let prefix = if twin(function).is_some() { "F" } else { "P" };
    let end = match function.returns {
        Some(_) => "result",
        None if function.has_ierror() => "ierror.report(result)",
        None => "let _ = result;",
    };
    format!(
        "{} {{\n    let result = unsafe {{ {prefix}{}({arguments}) }};\n    {end}\n}}\n",
        signature(function, name, "Reference"),
        function.name
    )
}

fn argument(function: &Function, binding: Binding, parameter: &Parameter) -> String {
    let Parameter { name, direction, meaning, extent, rule } = *parameter;
    let c_type = function.types(parameter).c;
    let count = match (extent, rule.and_then(|rule| rule.split_once('.'))) {
        (Extent::ArrayOf(length), _) => format!("lengths::given(r#{length})"),
        (_, Some((rule, given))) => format!("lengths::{rule}(r#{})", given.replace('.', ", r#")),
        _ => "1".to_owned(),
    };
    let at_root = "lengths::at_root(r#count, r#root, r#comm)";
    let is_f08 = binding == Binding::F08;
    let conversion = match meaning.name {
        _ if twin_type(function, parameter).is_some() && parameter.is_callback() => "procedure()",
        _ if twin_type(function, parameter).is_some() => "pointer()",
        "argc" | "argv" => return "std::mem::zeroed()".to_owned(),
        "detached" if !is_f08 => return "&mut 0".to_owned(),
        _ if parameter.is_choice() || meaning.name == "logical" => "buffer()",
        "string" if direction == Direction::Out => &format!("text_out({name}_len_).text()"),
        "string" | "label" => &format!("{}({name}_len_).text()", meaning.name),
        "commands" => &format!("commands({name}_len_, {at_root}).pointer()"),
        "arguments" if extent == Extent::One => {
            &format!("argv({name}_len_, {is_f08}, lengths::is_root(r#root, r#comm)).pointer()")
        }
        "arguments" => &format!("argvs({name}_len_, {is_f08}, {at_root}).pointer()"),
        "status" | "f08_status" => "status()",
        "weight" => "weights()",
        "errcode" => "errcodes()",
        "capacity" => "capacity().pointer()",
        "index" => &format!("indices({count}).pointer()"),
        "keyval" if direction == Direction::In => "keyval()",
        _ if is_handle(c_type) && parameter.is_indirect() => {
            assert!(extent != Extent::Array || rule.is_some(), "{name} needs a length");
            &format!("handles({count}, Direction::{direction:?}).pointer()")
        }
        _ if is_handle(c_type) => "handle()",
        _ if c_type == "MPI_Aint" && function.is_old() => match parameter.is_indirect() {
            true => &format!("addresses({count}, Direction::{direction:?}).pointer()"),
            false => "value::<c_int>() as isize",
        },
        _ if parameter.is_indirect() || meaning.types.rust == "*mut usize" => "pointer()",
        _ => "value()",
    };
    format!("r#{name}.{conversion}")
}

/// It takes descriptors, and hands `inner` the addresses of contiguous memory.
fn section_entry(function: &Function, name: &str, inner: &str) -> String {
    let parameters = function.fortran_parameters();
    let pass = |each: &Parameter| match each.meaning.name {
        "buffer" => format!("copies.stand_in(r#{}, Direction::{:?}), ", each.name, each.direction),
        "region" | "location" => format!("r#{}.start(), ", each.name),
        _ => format!("r#{}, ", each.name),
    };
    let regions = parameters.iter().filter(|each| each.meaning.name == "region");
    let check = |each: &Parameter| {
        format!(
            "if let Some(code) = r#{0}.refuse_gaps({1:?}, {0:?}) {{ return ierror.report(code); }}\n    ",
            each.name, function.name
        )
    };
    let texts = parameters.iter().filter(|each| each.is_text());
    let until = function.completer().map_or("Until::Now".to_owned(), |each| {
        format!("Until::{}(r#{})", &each.meaning.types.c["MPI_".len()..], each.name)
    });
    format!(
        "{} {{\n    {}let (mut copies, mut code) = (Copies::default(), 0);\n    \
         unsafe {{ {inner}({}Reference::to(&mut code), {}) }};\n    \
         ierror.report(copies.keep({until}, {:?}, code))\n}}\n",
        signature(function, name, "Descriptor"),
        regions.map(check).collect::<String>(),
        parameters.iter().map(pass).collect::<String>(),
        texts.map(|each| format!("{}_len_, ", each.name)).collect::<String>(),
        function.name,
    )
}
