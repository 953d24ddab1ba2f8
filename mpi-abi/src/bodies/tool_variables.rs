//! The tool interface's control variables, which are the settings, and performance variables.

use std::sync::OnceLock;

use base::settings::{Declaration, Settings, Typed};
use datatype::Basic;
use mpi_core::tools;
use mpi_core::tools::catalogue::Listed;
use mpi_core::tools::measures::{Change, Measure, Nature, Session};

use super::prelude::*;
use super::tools::{Wanted, describe, offer};
use crate::abi::constants::named;

/// The room for a setting that is text, unless it holds more already.
const TEXT_BYTES: usize = 256;

const NO_ENUMERATION: usize = named("MPI_T_ENUM_NULL") as usize;

pub fn t_cvar_get_num(count: Out<c_int>) -> Result<()> {
    count.give_number(Declaration::all().len())
}

pub fn t_cvar_get_index(name: String, index: Out<c_int>) -> Result<()> {
    index.give_number(Declaration::index_of(&name)?)
}

pub fn t_cvar_get_info(
    index: c_int,
    name: Text,
    name_length: Wanted<c_int>,
    verbosity: Wanted<c_int>,
    datatype: Wanted<Handle<Type>>,
    enumeration: Wanted<usize>,
    help: Text,
    help_length: Wanted<c_int>,
    bind: Wanted<c_int>,
    scope: Wanted<c_int>,
) -> Result<()> {
    let setting: &Declaration = describe(index, (name, name_length), (help, help_length))?;
    let basic = match setting.default_value() {
        Typed::Flag(_) => Basic::Int,
        Typed::Seconds(_) => Basic::Double,
        Typed::Bytes(_) => Basic::UnsignedLongLong,
        Typed::Text(_) => Basic::Char,
    };
    offer(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    offer(datatype, Handle::of_index(basic as u32));
    offer(enumeration, NO_ENUMERATION);
    offer(bind, MPI_T_BIND_NO_OBJECT);
    // A tool that comes too late is told so, and the answer may never change.
    static IS_TOO_LATE: OnceLock<bool> = OnceLock::new();
    let is_too_late = *IS_TOO_LATE.get_or_init(Settings::is_settled);
    offer(scope, if is_too_late { MPI_T_SCOPE_READONLY } else { MPI_T_SCOPE_LOCAL });
    Ok(())
}

pub fn t_cvar_handle_alloc(
    index: c_int,
    _: usize,
    handle: Out<usize>,
    count: Out<c_int>,
) -> Result<()> {
    let setting = Declaration::at(index)?;
    count.give_number(match setting.current().unwrap_or_else(|_| setting.default_value()) {
        Typed::Text(text) => TEXT_BYTES.max(text.len() + 1),
        _ => 1,
    })?;
    handle.give(tools::new_control(setting)?)
}

pub fn t_cvar_handle_free(handle: Out<usize>) -> Result<()> {
    tools::free_control(handle.get())?;
    handle.give(const { named("MPI_T_CVAR_HANDLE_NULL") as usize })
}

pub fn t_cvar_read(handle: usize, place: Address) -> Result<()> {
    match tools::control(handle)?.current()? {
        Typed::Flag(flag) => place.store(&flag.to_ne_bytes()),
        Typed::Seconds(seconds) => place.store(&seconds.to_ne_bytes()),
        Typed::Bytes(bytes) => place.store(&bytes.to_ne_bytes()),
        Typed::Text(text) => place.store((text + "\0").as_bytes()),
    }
}

pub fn t_cvar_write(handle: usize, value: Address) -> Result<()> {
    let setting = tools::control(handle)?;
    setting.write(match setting.default_value() {
        Typed::Flag(_) => Typed::Flag(c_int::from_ne_bytes(value.load()?)),
        Typed::Seconds(_) => Typed::Seconds(f64::from_ne_bytes(value.load()?)),
        Typed::Bytes(_) => Typed::Bytes(u64::from_ne_bytes(value.load()?)),
        Typed::Text(_) => match Text::from(value).read("buf")?.to_str() {
            Ok(text) if text.len() < TEXT_BYTES => Typed::Text(text.to_owned()),
            _ => fail!(Arg, "the value is not UTF-8 of under {TEXT_BYTES} bytes"),
        },
    })
}

fn class_of(measure: &Measure) -> c_int {
    match measure.nature {
        Nature::Level => MPI_T_PVAR_CLASS_LEVEL,
        Nature::Count => MPI_T_PVAR_CLASS_COUNTER,
        Nature::Sum => MPI_T_PVAR_CLASS_AGGREGATE,
    }
}

pub fn t_pvar_get_num(count: Out<c_int>) -> Result<()> {
    count.give_number(Measure::all().len())
}

pub fn t_pvar_get_index(name: String, class: c_int, index: Out<c_int>) -> Result<()> {
    let found = Measure::index_of(&name)?;
    if class_of(&Measure::all()[found]) != class {
        fail!(ToolName, "{name} is not of class {class}");
    }
    index.give_number(found)
}

pub fn t_pvar_get_info(
    index: c_int,
    name: Text,
    name_length: Wanted<c_int>,
    verbosity: Wanted<c_int>,
    class: Wanted<c_int>,
    datatype: Wanted<Handle<Type>>,
    enumeration: Wanted<usize>,
    help: Text,
    help_length: Wanted<c_int>,
    bind: Wanted<c_int>,
    read_only: Wanted<c_int>,
    continuous: Wanted<c_int>,
    atomic: Wanted<c_int>,
) -> Result<()> {
    let measure: &Measure = describe(index, (name, name_length), (help, help_length))?;
    let is_level = measure.nature == Nature::Level;
    offer(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    offer(class, class_of(measure));
    offer(datatype, Handle::of_index(Basic::UnsignedLongLong as u32));
    offer(enumeration, NO_ENUMERATION);
    offer(bind, MPI_T_BIND_NO_OBJECT);
    offer(read_only, is_level);
    offer(continuous, is_level);
    offer(atomic, !is_level);
    Ok(())
}

pub fn t_pvar_session_create(session: Out<usize>) -> Result<()> {
    session.give(Session::create()?.0)
}

pub fn t_pvar_session_free(session: Out<usize>) -> Result<()> {
    Session(session.get()).free()?;
    session.give(const { named("MPI_T_PVAR_SESSION_NULL") as usize })
}

pub fn t_pvar_handle_alloc(
    session: usize,
    index: c_int,
    _: usize,
    handle: Out<usize>,
    count: Out<c_int>,
) -> Result<()> {
    handle.set(Session(session).watch(Measure::at(index)?)?);
    count.give(1)
}

pub fn t_pvar_handle_free(session: usize, handle: Out<usize>) -> Result<()> {
    Session(session).remove(handle.get())?;
    handle.give(const { named("MPI_T_PVAR_HANDLE_NULL") as usize })
}

fn change_one_or_all(session: usize, handle: usize, change: Change) -> Result<()> {
    match handle {
        Target::ALL_PVAR_HANDLES => Session(session).change_all(change),
        _ => Session(session).change(handle, change).map(drop),
    }
}

pub fn t_pvar_start(session: usize, handle: usize) -> Result<()> {
    change_one_or_all(session, handle, Change::Start)
}

pub fn t_pvar_stop(session: usize, handle: usize) -> Result<()> {
    change_one_or_all(session, handle, Change::Stop)
}

pub fn t_pvar_reset(session: usize, handle: usize) -> Result<()> {
    change_one_or_all(session, handle, Change::Write(0))
}

pub fn t_pvar_read(session: usize, handle: usize, place: Address) -> Result<()> {
    place.store(&Session(session).read(handle)?.to_ne_bytes())
}

pub fn t_pvar_readreset(session: usize, handle: usize, place: Address) -> Result<()> {
    // A bad buffer must not lose the value.
    t_pvar_read(session, handle, place)?;
    place.store(&Session(session).change(handle, Change::Write(0))?.to_ne_bytes())
}

pub fn t_pvar_write(session: usize, handle: usize, value: Address) -> Result<()> {
    Session(session).change(handle, Change::Write(u64::from_ne_bytes(value.load()?))).map(drop)
}
