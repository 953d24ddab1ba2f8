//! The tool interface's events. No hint is understood, so every info object given back is empty.

use std::sync::Arc;

use datatype::Basic;
use mpi_core::Info;
use mpi_core::tools::catalogue::Listed;
use mpi_core::tools::events::{
    self, Callback, EventType, Farewell, Instance, Registration, Safety,
};

use super::prelude::*;
use super::tools::{Wanted, describe, offer, offer_text};

/// In the order of [`Safety::ALL`].
const SAFETIES: [c_int; 4] = [
    MPI_T_CB_REQUIRE_NONE,
    MPI_T_CB_REQUIRE_MPI_RESTRICTED,
    MPI_T_CB_REQUIRE_THREAD_SAFE,
    MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE,
];

/// The enumeration that names an event's elements is the event's index plus this.
const FIRST_ENUMERATION: usize = 1 << 8;

fn safety_of(number: c_int) -> Result<Safety> {
    let found = SAFETIES.iter().position(|&each| each == number).map(|at| Safety::ALL[at]);
    found.ok_or_else(|| error!(Arg, "{number} is no MPI_T_cb_safety"))
}

fn offer_no_hints(info: Wanted<Handle<Info>>) -> Result<()> {
    info.map_or(Ok(()), |info| info.create(Info::new(Hints::default())))
}

pub fn t_source_get_num(count: Out<c_int>) -> Result<()> {
    count.give(1)
}

pub fn t_source_get_info(
    index: c_int,
    name: Text,
    name_length: Wanted<c_int>,
    help: Text,
    help_length: Wanted<c_int>,
    ordering: Wanted<c_int>,
    ticks_per_second: Wanted<i64>,
    most_ticks: Wanted<i64>,
    info: Wanted<Handle<Info>>,
) -> Result<()> {
    events::check_source(index)?;
    offer_text(name, name_length, "process")?;
    offer_text(help, help_length, "This process's threads, timed by the clock of MPI_Wtime.")?;
    // Threads may overtake each other.
    offer(ordering, MPI_T_SOURCE_UNORDERED);
    offer(ticks_per_second, events::TICKS_PER_SECOND);
    offer(most_ticks, i64::MAX);
    offer_no_hints(info)
}

pub fn t_source_get_timestamp(index: c_int, timestamp: Out<i64>) -> Result<()> {
    events::check_source(index)?;
    timestamp.give(events::timestamp())
}

pub fn t_event_get_num(count: Out<c_int>) -> Result<()> {
    count.give_number(EventType::all().len())
}

pub fn t_event_get_index(name: String, index: Out<c_int>) -> Result<()> {
    index.give_number(EventType::index_of(&name)?)
}

pub fn t_event_get_info(
    index: c_int,
    name: Text,
    name_length: Wanted<c_int>,
    verbosity: Wanted<c_int>,
    datatypes: Array<Handle<Type>>,
    displacements: Array<isize>,
    elements: Wanted<c_int>,
    enumeration: Wanted<usize>,
    info: Wanted<Handle<Info>>,
    help: Text,
    help_length: Wanted<c_int>,
    bind: Wanted<c_int>,
) -> Result<()> {
    let event: &EventType = describe(index, (name, name_length), (help, help_length))?;
    if let Some(elements) = elements {
        let given = 0..event.elements.len().min(elements.get().max(0) as usize);
        if !datatypes.pointer().is_null() {
            datatypes.fill(given.clone().map(|_| Handle::of_index(Basic::Int as u32)))?;
        }
        if !displacements.pointer().is_null() {
            displacements.fill(given.map(|at| (at * size_of::<c_int>()) as isize))?;
        }
        elements.give_number(event.elements.len())?;
    }
    offer(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    offer(enumeration, FIRST_ENUMERATION + index as usize);
    offer(bind, MPI_T_BIND_NO_OBJECT);
    offer_no_hints(info)
}

fn enumerated(handle: usize) -> Result<&'static EventType> {
    let found = EventType::all().get(handle.wrapping_sub(FIRST_ENUMERATION));
    found.ok_or_else(|| error!(ToolHandle, "{handle:#x} is no enumeration"))
}

pub fn t_enum_get_info(
    handle: usize,
    count: Wanted<c_int>,
    name: Text,
    name_length: Wanted<c_int>,
) -> Result<()> {
    let event = enumerated(handle)?;
    offer(count, event.elements.len() as c_int);
    offer_text(name, name_length, &format!("{}_elements", event.name()))
}

fn element<T: Copy>(elements: &[T], index: c_int) -> Result<T> {
    let found = usize::try_from(index).ok().and_then(|index| elements.get(index)).copied();
    found.ok_or_else(|| error!(ToolIndex, "{index} is not below {}", elements.len()))
}

pub fn t_enum_get_item(
    handle: usize,
    index: c_int,
    value: Wanted<c_int>,
    name: Text,
    name_length: Wanted<c_int>,
) -> Result<()> {
    offer_text(name, name_length, element(&enumerated(handle)?.elements, index)?)?;
    offer(value, index);
    Ok(())
}

pub fn t_event_handle_alloc(index: c_int, _: usize, _: Hints, handle: Out<usize>) -> Result<()> {
    handle.give(Registration::create(EventType::at(index)?)?)
}

pub fn t_event_handle_set_info(handle: usize, _: Hints) -> Result<()> {
    Registration::find(handle).map(drop)
}

pub fn t_event_handle_get_info(handle: usize, info: Out<Handle<Info>>) -> Result<()> {
    Registration::find(handle).and_then(|_| offer_no_hints(Some(info)))
}

pub fn t_event_handle_free(handle: usize, data: usize, function: EventFreeFunction) -> Result<()> {
    let farewell = function.map(|function| {
        Box::new(move |safety: Safety| function(handle, SAFETIES[safety as usize], data))
            as Farewell
    });
    Registration::free(handle, farewell)
}

pub fn t_event_register_callback(
    handle: usize,
    safety: c_int,
    _: Hints,
    data: usize,
    function: EventFunction,
) -> Result<()> {
    let call = function.map(|function| {
        Arc::new(move |instance, safety: Safety, data| {
            function(instance, handle, SAFETIES[safety as usize], data);
        }) as Callback
    });
    Registration::find(handle)?.set_callback(safety_of(safety)?, call.map(|call| (call, data)));
    Ok(())
}

pub fn t_event_callback_set_info(handle: usize, safety: c_int, hints: Hints) -> Result<()> {
    safety_of(safety).and_then(|_| t_event_handle_set_info(handle, hints))
}

pub fn t_event_callback_get_info(
    handle: usize,
    safety: c_int,
    info: Out<Handle<Info>>,
) -> Result<()> {
    safety_of(safety).and_then(|_| t_event_handle_get_info(handle, info))
}

pub fn t_event_set_dropped_handler(handle: usize, function: EventDroppedFunction) -> Result<()> {
    Registration::find(handle)?.set_dropped_handler(function.map(|function| {
        Arc::new(move |count: usize, safety: Safety, data| {
            function(count as i64, handle, 0, SAFETIES[safety as usize], data);
        }) as Callback
    }));
    Ok(())
}

pub fn t_event_read(instance: usize, index: c_int, place: Address) -> Result<()> {
    place.store(&element(&Instance::find(instance)?.elements, index)?.to_ne_bytes())
}

pub fn t_event_copy(instance: usize, place: Address) -> Result<()> {
    place.store(Instance::find(instance)?.elements.map(c_int::to_ne_bytes).as_flattened())
}

pub fn t_event_get_timestamp(instance: usize, timestamp: Out<i64>) -> Result<()> {
    timestamp.give(Instance::find(instance)?.timestamp)
}

pub fn t_event_get_source(instance: usize, source: Out<c_int>) -> Result<()> {
    Instance::find(instance).and_then(|_| source.give(0))
}
