//! What a parameter can be, with its type in C and in `mpi-abi`.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Types {
    pub c: &'static str,
    pub rust: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// Its C type is a pointer whichever way the data goes, and points to `const` on the way in.
    Memory,
    /// It only says how long arrays are.
    Length,
    /// The first of these has the error handler that hears of the call's failure.
    Handled,
    /// Error messages quote it.
    Quoted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Meaning {
    pub name: &'static str,
    pub role: Role,
    pub types: Types,
    /// In the large-count form.
    pub large: Option<Types>,
}

macro_rules! meanings {
    ($($name:ident $role:ident $c:literal $rust:literal $(large $large_c:literal $large_rust:literal)?;)*) => {
        const MEANINGS: &[Meaning] = &[$(Meaning {
            name: stringify!($name),
            role: Role::$role,
            types: Types { c: $c, rust: $rust },
            large: [$(Some(Types { c: $large_c, rust: $large_rust }),)? None][0],
        },)*];
    };
}

meanings! {
    // Memory.
    buffer Memory "void *" "Address";
    // A buffer that outlives the call, so that no copy can stand in for it.
    region Memory "void *" "Address";
    // Only its address matters.
    location Memory "void *" "Address";
    // A Fortran LOGICAL of any size.
    logical Memory "void *" "Address";
    string Memory "char *" "Text";
    // A string whose leading blanks count in Fortran too.
    label Memory "char *" "Text";
    // A value that MPI only hands back, and a place for one that C types as `void *`.
    opaque Plain "void *" "usize";
    opaque_place Memory "void *" "*mut usize";
    attribute_place Memory "void *" "*mut usize";
    // The place for a buffer's address, which Fortran gets only in `mpi_f08`.
    detached Memory "void *" "*mut usize";
    arguments Plain "char **" "*const Text";
    commands Plain "char **" "*const Text";
    // Those of `main`, which Fortran leaves out.
    argc Plain "int" "c_int";
    argv Plain "char **" "*const Text";

    // Numbers.
    int Plain "int" "c_int";
    flag Plain "int" "c_int";
    // It counts from one in Fortran.
    index Plain "int" "c_int";
    // The room in a string, which in Fortran has no terminator.
    capacity Plain "int" "c_int";
    // A constant may stand for an array of these.
    weight Plain "int" "c_int";
    errcode Plain "int" "c_int";
    range Plain "int[3]" "[c_int; 3]";
    fint Plain "MPI_Fint" "c_int";
    aint Plain "MPI_Aint" "isize";
    offset Plain "MPI_Offset" "i64";
    large Plain "MPI_Count" "i64";
    seconds Plain "double" "f64";
    count Plain "int" "Count<c_int>" large "MPI_Count" "Count<i64>";
    size Plain "int" "c_int" large "MPI_Count" "i64";
    displacement Plain "int" "c_int" large "MPI_Aint" "isize";
    bytes Plain "MPI_Aint" "isize" large "MPI_Count" "i64";
    length Length "int" "Length";
    request_count Length "int" "Count<c_int>";
    dimension_count Length "int" "Dimensions";
    peer Quoted "int" "PeerArg";
    tag Quoted "int" "TagArg";
    keyval Plain "int" "KeyvalArg";

    // Handles and statuses.
    comm Handled "MPI_Comm" "Handle<mpi_core::Communicator>";
    datatype Plain "MPI_Datatype" "Handle<mpi_core::types::Type>";
    errhandler Plain "MPI_Errhandler" "Handle<mpi_core::errhandler::Errhandler>";
    file Handled "MPI_File" "Handle<mpi_io::File>";
    group Plain "MPI_Group" "Handle<mpi_core::Group>";
    info Plain "MPI_Info" "Handle<mpi_core::Info>";
    message Plain "MPI_Message" "Handle<mpi_core::p2p::Claim>";
    op Plain "MPI_Op" "Handle<mpi_core::op::Operator>";
    request Plain "MPI_Request" "Handle<mpi_core::request::Request>";
    session Handled "MPI_Session" "Handle<mpi_core::session::Session>";
    win Handled "MPI_Win" "Handle<osc::Window>";
    status Plain "MPI_Status" "CStatus";
    f08_status Plain "MPI_F08_status" "CStatus";

    // The tool interface.
    enumeration Plain "MPI_T_enum" "usize";
    cvar Plain "MPI_T_cvar_handle" "usize";
    pvar Plain "MPI_T_pvar_handle" "usize";
    pvar_session Plain "MPI_T_pvar_session" "usize";
    registration Plain "MPI_T_event_registration" "usize";
    event_instance Plain "MPI_T_event_instance" "usize";
    safety Plain "MPI_T_cb_safety" "c_int";
    source_order Plain "MPI_T_source_order" "c_int";
    event_function Plain "MPI_T_event_cb_function *" "EventFunction";
    event_free_function Plain "MPI_T_event_free_cb_function *" "EventFreeFunction";
    event_dropped_function Plain "MPI_T_event_dropped_cb_function *" "EventDroppedFunction";

    // Callbacks.
    user_function Plain "MPI_User_function *" "UserFunction<c_int>" large "MPI_User_function_c *" "UserFunction<i64>";
    comm_errhandler_function Plain "MPI_Comm_errhandler_function *" "ErrhandlerFunction<mpi_core::Communicator>";
    comm_copy_function Plain "MPI_Comm_copy_attr_function *" "CopyFunction<mpi_core::Communicator>";
    comm_delete_function Plain "MPI_Comm_delete_attr_function *" "DeleteFunction<mpi_core::Communicator>";
    type_copy_function Plain "MPI_Type_copy_attr_function *" "CopyFunction<mpi_core::types::Type>";
    type_delete_function Plain "MPI_Type_delete_attr_function *" "DeleteFunction<mpi_core::types::Type>";
    win_errhandler_function Plain "MPI_Win_errhandler_function *" "ErrhandlerFunction<osc::Window>";
    win_copy_function Plain "MPI_Win_copy_attr_function *" "CopyFunction<osc::Window>";
    win_delete_function Plain "MPI_Win_delete_attr_function *" "DeleteFunction<osc::Window>";
    file_errhandler_function Plain "MPI_File_errhandler_function *" "ErrhandlerFunction<mpi_io::File>";
    conversion_function Plain "MPI_Datarep_conversion_function *" "ConversionFunction<c_int>" large "MPI_Datarep_conversion_function_c *" "ConversionFunction<i64>";
    extent_function Plain "MPI_Datarep_extent_function *" "ExtentFunction";
    session_errhandler_function Plain "MPI_Session_errhandler_function *" "ErrhandlerFunction<mpi_core::session::Session>";
    query_function Plain "MPI_Grequest_query_function *" "QueryFunction";
    free_function Plain "MPI_Grequest_free_function *" "FreeFunction";
    cancel_function Plain "MPI_Grequest_cancel_function *" "CancelFunction";
}

pub fn find(name: &str) -> Option<Meaning> {
    MEANINGS.iter().copied().find(|meaning| meaning.name == name)
}
