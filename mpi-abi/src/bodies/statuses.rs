//! Reading and writing statuses.

use super::prelude::*;

pub fn get_count(status: &CStatus, datatype: &Datatype, count: Out<impl Int>) -> Result<()> {
    let (bytes, size) = (status.private().0, datatype.map.size());
    count
        .give_or_undefined(bytes.is_multiple_of(size).then(|| bytes.checked_div(size).unwrap_or(0)))
}

pub fn get_elements(status: &CStatus, datatype: &Datatype, count: Out<impl Int>) -> Result<()> {
    count.give_or_undefined(datatype.map.elements_in(status.private().0))
}

pub fn test_cancelled(status: &CStatus, flag: Out<c_int>) -> Result<()> {
    flag.give(status.private().1)
}

pub fn status_set_elements(
    status: &mut CStatus,
    datatype: &Datatype,
    count: impl Int,
) -> Result<()> {
    let count = Count(count).get()?;
    let bytes = datatype
        .map
        .bytes_of(count)
        .ok_or_else(|| error!(Count, "no message of {:?} has {count} elements", datatype.map))?;
    status.set_private(bytes, status.private().1);
    Ok(())
}

pub fn status_set_cancelled(status: &mut CStatus, flag: c_int) -> Result<()> {
    status.set_private(status.private().0, flag != 0);
    Ok(())
}

macro_rules! fields {
    ($($index:literal: $get:ident, $set:ident;)*) => {$(
        pub fn $get(status: &CStatus, value: Out<c_int>) -> Result<()> {
            value.give(status.public()[$index])
        }

        pub fn $set(status: &mut CStatus, value: c_int) -> Result<()> {
            *status.public_mut()[$index] = value;
            Ok(())
        }
    )*};
}

fields! {
    0: status_get_source, status_set_source;
    1: status_get_tag, status_set_tag;
    2: status_get_error, status_set_error;
}
