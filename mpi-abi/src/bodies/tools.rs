//! The tool interface: its start and end, its categories, and what its other chapters share.

use base::settings::Declaration;
use mpi_core::tools;
use mpi_core::tools::catalogue::{Category, Listed};
use mpi_core::tools::events::EventType;
use mpi_core::tools::measures::Measure;

use super::environment::level_of;
use super::prelude::*;

/// A result that the tool may decline by passing NULL.
pub type Wanted<T> = Option<Out<T>>;

pub fn offer<T: Copy>(place: Wanted<T>, value: impl Into<T>) {
    if let Some(place) = place {
        place.set(value.into());
    }
}

/// `length` gives the room at `place`, and gets the room that the whole of `text` needs.
pub fn offer_text(place: Text, length: Wanted<c_int>, text: &str) -> Result<()> {
    let Some(length) = length else { return Ok(()) };
    if !place.is_null() {
        place.write(text, non_negative(length.get(), "a length", Class::Arg)?)?;
    }
    length.give_number(text.len() + 1)
}

/// Finds a thing, and gives its name and its description.
pub fn describe<T: Listed>(
    index: c_int,
    name: (Text, Wanted<c_int>),
    help: (Text, Wanted<c_int>),
) -> Result<&'static T> {
    let thing = T::at(index)?;
    offer_text(name.0, name.1, thing.name())?;
    offer_text(help.0, help.1, thing.help())?;
    Ok(thing)
}

pub fn t_init_thread(required: c_int, provided: Out<c_int>) -> Result<()> {
    tools::init(level_of(required)?);
    provided.give(required)
}

pub fn t_finalize() -> Result<()> {
    tools::finalize();
    Ok(())
}

pub fn t_category_get_num(count: Out<c_int>) -> Result<()> {
    count.give_number(Category::all().len())
}

pub fn t_category_get_index(name: String, index: Out<c_int>) -> Result<()> {
    index.give_number(Category::index_of(&name)?)
}

pub fn t_category_get_info(
    index: c_int,
    name: Text,
    name_length: Wanted<c_int>,
    help: Text,
    help_length: Wanted<c_int>,
    controls: Wanted<c_int>,
    measures: Wanted<c_int>,
    categories: Wanted<c_int>,
) -> Result<()> {
    let category: &Category = describe(index, (name, name_length), (help, help_length))?;
    offer(controls, category.members::<Declaration>().len() as c_int);
    offer(measures, category.members::<Measure>().len() as c_int);
    offer(categories, category.members::<Category>().len() as c_int);
    Ok(())
}

pub fn t_category_get_num_events(index: c_int, count: Out<c_int>) -> Result<()> {
    count.give_number(Category::at(index)?.members::<EventType>().len())
}

fn list<T: Listed>(index: c_int, indices: &[Cell<c_int>]) -> Result<()> {
    let members = Category::at(index)?.members::<T>();
    indices.iter().zip(members).for_each(|(place, member)| place.set(member as c_int));
    Ok(())
}

pub fn t_category_get_cvars(index: c_int, indices: &[Cell<c_int>]) -> Result<()> {
    list::<Declaration>(index, indices)
}

pub fn t_category_get_pvars(index: c_int, indices: &[Cell<c_int>]) -> Result<()> {
    list::<Measure>(index, indices)
}

pub fn t_category_get_events(index: c_int, indices: &[Cell<c_int>]) -> Result<()> {
    list::<EventType>(index, indices)
}

pub fn t_category_get_categories(index: c_int, indices: &[Cell<c_int>]) -> Result<()> {
    list::<Category>(index, indices)
}

/// The categories never change.
pub fn t_category_changed(update_number: Out<c_int>) -> Result<()> {
    update_number.give(0)
}
