//! Info objects.

use mpi_core::Info;

use super::prelude::*;

type New = Out<Handle<Info>>;

fn checked(key: &str) -> Result<&str> {
    if key.is_empty() || key.len() > MPI_MAX_INFO_KEY as usize {
        fail!(InfoKey, "the key has {} bytes, and must have 1 to {MPI_MAX_INFO_KEY}", key.len());
    }
    Ok(key)
}

/// Sets `flag`, and if the key is there, shows its value to `found`.
fn look_up(
    info: &Info,
    key: &str,
    flag: Out<c_int>,
    found: impl FnOnce(&str) -> Result<()>,
) -> Result<()> {
    flag.give(info.hints().get(checked(key)?).map(found).transpose()?.is_some())
}

pub fn info_create(new: New) -> Result<()> {
    new.create(Info::new(Hints::default()))
}

pub fn info_create_env(argc: c_int, argv: Array<Text>, new: New) -> Result<()> {
    if argc <= 0 || argv.pointer().is_null() {
        return new.create(Info::new(Hints::of_process()));
    }
    let argument = |text: &Text| Ok(text.read("an argument")?.to_string_lossy().into_owned());
    let arguments = argv.first(argc as usize)?.iter().map(argument).collect::<Result<Vec<_>>>()?;
    new.create(Info::new(Hints::of_environment(arguments.into_iter())))
}

pub fn info_dup(info: &Object<Info>, new: New) -> Result<()> {
    let hints = info.hints().clone();
    new.create(Info::new(hints))
}

pub fn info_free(info: New) -> Result<()> {
    info.get().get()?.check_not_predefined()?;
    info.release()
}

pub fn info_set(info: &Object<Info>, key: String, value: String) -> Result<()> {
    if value.len() > MPI_MAX_INFO_VAL as usize {
        fail!(
            InfoValue,
            "the value has {} bytes; MPI_MAX_INFO_VAL is {MPI_MAX_INFO_VAL}",
            value.len()
        );
    }
    info.hints().set(checked(&key)?, value);
    Ok(())
}

pub fn info_delete(info: &Object<Info>, key: String) -> Result<()> {
    info.hints().delete(checked(&key)?)
}

pub fn info_get(
    info: &Object<Info>,
    key: String,
    room: c_int,
    value: Text,
    flag: Out<c_int>,
) -> Result<()> {
    let room = non_negative(room, "valuelen", Class::Arg)?;
    look_up(info, &key, flag, |found| value.write(found, room + 1).map(drop))
}

pub fn info_get_string(
    info: &Object<Info>,
    key: String,
    capacity: Out<c_int>,
    value: Text,
    flag: Out<c_int>,
) -> Result<()> {
    let given = non_negative(capacity.get(), "buflen", Class::Arg)?;
    look_up(info, &key, flag, |found| {
        value.write(found, given)?;
        capacity.give_number(found.len() + 1)
    })
}

pub fn info_get_valuelen(
    info: &Object<Info>,
    key: String,
    length: Out<c_int>,
    flag: Out<c_int>,
) -> Result<()> {
    look_up(info, &key, flag, |found| length.give_number(found.len()))
}

pub fn info_get_nkeys(info: &Object<Info>, count: Out<c_int>) -> Result<()> {
    count.give_number(info.hints().iter().len())
}

pub fn info_get_nthkey(info: &Object<Info>, n: c_int, key: Text) -> Result<()> {
    let hints = info.hints();
    let nth = hints.iter().nth(n as usize);
    let (found, _) =
        nth.ok_or_else(|| error!(Arg, "there is no key {n} among {}", hints.iter().len()))?;
    key.write(found, MPI_MAX_INFO_KEY as usize + 1).map(drop)
}
