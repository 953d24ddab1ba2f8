//! The Rust source of the exported functions.

use crate::Abi;
use crate::meaning::Role;
use crate::row::{Direction, Extent, Form, Function, Parameter};

/// To be included in a module of `mpi-abi` that has the meanings' Rust types in scope.
pub fn rust_exports(abi: Abi) -> String {
    let functions = crate::functions();
    let extended = functions.iter().filter(|each| was_extension(each, abi));
    functions.iter().map(|each| export(each, abi)).chain(extended.map(extension)).collect()
}

/// Open MPI 4.1 had the persistent collectives before the standard did, as extensions.
pub fn was_extension(function: &Function, abi: Abi) -> bool {
    abi == Abi::OpenMpi && function.form == Some(Form::Persistent) && !function.large
}

fn extension(function: &Function) -> String {
    let (name, rest) = (&function.name, &function.name["MPI".len()..]);
    format!("weak_alias!(MPIX{rest}, P{name});\nweak_alias!(PMPIX{rest}, P{name});\n")
}

pub fn declaration(function: &Function, parameter: &Parameter) -> String {
    let pointer = match (parameter.is_indirect(), parameter.direction) {
        (false, _) => "",
        (true, Direction::In) => "*const ",
        (true, _) => "*mut ",
    };
    format!("r#{}: {pointer}{}", parameter.name, function.types(parameter).rust)
}

/// The name that programs call a function by. Open MPI's ABI is of MPI 3.1, and a program that
/// finds large counts there takes it to be of 4.0, so they are extensions.
pub fn exported_name(name: &str, abi: Abi) -> String {
    match name.strip_prefix("MPI_").filter(|rest| abi == Abi::OpenMpi && rest.ends_with("_c")) {
        Some(rest) => format!("MPIX_{rest}"),
        None => name.to_owned(),
    }
}

fn export(function: &Function, abi: Abi) -> String {
    let (name, alias) = (&function.name, exported_name(&function.name, abi));
    let declare = |parameter| declaration(function, parameter);
    let parameters = function.all_parameters().iter().map(declare).collect::<Vec<_>>().join(", ");
    let body = match function.body.contains("::") {
        true => format!("crate::bodies::{}", function.body),
        false => format!("crate::bodies::{}::{}", function.chapter, function.body),
    };
    let names = function.all_parameters();
    let names: String = names.iter().map(|parameter| format!("r#{}, ", parameter.name)).collect();
    let (returns, call) = match function.returns {
        Some(meaning) => (meaning.types.rust, format!("{body}({names})")),
        None if function.has_flag("express") && function.form != Some(Form::Persistent) => {
            let prefix = if function.form == Some(Form::Immediate) { "i" } else { "" };
            let tries: &[&str] =
                if function.has_flag("long") { &["::<true>", "::<false>"] } else { &[""] };
            // `black_box` rules out a tail call: a long wait reads the export's name off the stack.
            let put_before = |rest: String, length: &&str| {
                format!(
                    "#[inline(never)]\n    unsafe fn in_full({parameters}) -> c_int {{ {rest} }}\n    \
                     unsafe {{ if crate::express::{prefix}{}{length}({names}).is_some() {{ 0 }} \
                     else {{ std::hint::cold_path(); std::hint::black_box(in_full({names})) }} }}",
                    function.body
                )
            };
            ("c_int", tries.iter().fold(checked_call(function, &body), put_before))
        }
        None => ("c_int", checked_call(function, &body)),
    };
    format!(
        "#[unsafe(no_mangle)]\n#[inline(never)]\n\
         pub unsafe extern \"C-unwind\" fn P{name}({parameters}) -> {returns} {{\n    {call}\n}}\n\
         weak_alias!({alias}, P{name});\n"
    )
}

/// The name of the count, if the last three parameters describe a buffer.
fn count_of_items(parameters: &[Parameter]) -> Option<&'static str> {
    let last: &[Parameter; 3] = parameters.last_chunk()?;
    let meanings = last.map(|each| (each.extent == Extent::One).then_some(each.meaning.name));
    (meanings == ["buffer", "count", "datatype"].map(Some)).then_some(last[1].name)
}

pub fn checked_call(function: &Function, body: &str) -> String {
    let mut steps = String::new();
    if !function.has_flag("anytime") {
        steps += match function.has_flag("tool") {
            true => "mpi_core::tools::check_initialized()?; ",
            false => "mpi_core::lifecycle::check_running()?; ",
        };
    }
    let mut arguments = Vec::new();
    for (at, parameter) in function.parameters.iter().enumerate() {
        let Parameter { name, meaning, extent, .. } = parameter;
        let is_integer = matches!(function.types(parameter).rust, "c_int" | "isize" | "i64");
        match extent {
            Extent::ArrayOf(length) => {
                arguments.push(format!(
                    "decode((r#{name}, decode::<_, usize>(r#{length}, {length:?})?), {name:?})?"
                ));
            }
            _ if meaning.role == Role::Length => {}
            _ if let Some(count) = count_of_items(&function.parameters[..=at]) => {
                arguments.push(format!("decode(ItemType(r#{name}, r#{count}), {name:?})?"));
            }
            // It has nothing to decode, and a body that takes any width could not say into what.
            _ if is_integer && !parameter.is_indirect() => arguments.push(format!("r#{name}")),
            _ => arguments.push(format!("decode(r#{name}, {name:?})?")),
        }
    }
    arguments.extend(function.form.map(|form| {
        match form {
            Form::Blocking => "Form::Blocking",
            Form::Immediate => "Form::immediate(decode(request, \"request\")?)",
            Form::Persistent => {
                "Form::persistent(decode(info, \"info\")?, decode(request, \"request\")?)"
            }
        }
        .to_owned()
    }));

    let given = || {
        function
            .parameters
            .iter()
            .filter(|each| each.direction != Direction::Out && each.extent == Extent::One)
    };
    let quoted =
        given().filter(|each| each.meaning.role == Role::Quoted && each.direction == Direction::In);
    let quoted: String =
        quoted.map(|each| format!("({0:?}, r#{0}.quote()), ", each.name)).collect();
    let subject = match given().find(|each| each.meaning.role == Role::Handled) {
        _ if function.has_flag("unopened") => "Handle::<mpi_io::File>::null().subject()".to_owned(),
        None => "None".to_owned(),
        Some(each) if each.is_indirect() => {
            format!("r#{}.as_ref().and_then(|handle| handle.subject())", each.name)
        }
        Some(each) => format!("r#{}.subject()", each.name),
    };
    let failed = match function.has_flag("tool") {
        true => "crate::codes::code_for_tool(&failure.0.0)".to_owned(),
        false => format!("report(failure, {:?}, &[{quoted}], {subject})", function.name),
    };
    format!(
        "unsafe {{ match attempt(#[inline(always)] || {{ {steps}Ok({body}({})?) }}) {{\n        \
         Ok(()) => 0,\n        \
         Err(failure) => {failed},\n    }} }}",
        arguments.join(", "),
    )
}
