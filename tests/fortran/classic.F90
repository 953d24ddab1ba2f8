! Each way in which an argument of `use mpi` differs from C's. With HEADER it uses mpif.h instead.
module binding
#ifndef HEADER
  use mpi
#endif
  implicit none
  public
#ifdef HEADER
  include "mpif.h"
#endif
end module binding

module cases
  use, intrinsic :: iso_c_binding, only: c_f_pointer, c_int, c_intptr_t, c_ptr
  use binding
  use checks, only: check
  implicit none
  private
  public :: run_all

  integer, parameter :: aint = MPI_ADDRESS_KIND, world = MPI_COMM_WORLD
  integer :: rank, ranks, left, right, e, deletions = 0, noted = 0

  interface
    integer(c_intptr_t) function set_from_c(comm, key) bind(C)
      import
      implicit none
      integer(c_int), value :: comm, key
    end function set_from_c
    integer(c_intptr_t) function get_from_c(comm, key) bind(C)
      import
      implicit none
      integer(c_int), value :: comm, key
    end function get_from_c
    integer(c_int) function tag_from_c(status) bind(C)
      import
      implicit none
      integer(c_int), intent(in) :: status(MPI_STATUS_SIZE)
    end function tag_from_c
  end interface

contains

  subroutine requests_count_from_one()
    integer :: requests(20), indices(20), status(MPI_STATUS_SIZE), got, which, done
    requests = MPI_REQUEST_NULL
    call MPI_Irecv(got, 1, MPI_INTEGER, left, 7, world, requests(20), e)
    call MPI_Send(rank, 1, MPI_INTEGER, right, 7, world, e)
    call MPI_Waitany(20, requests, which, status, e)
    call MPI_F_sync_reg(got)
    call check(which == 20 .and. got == left .and. all(requests == MPI_REQUEST_NULL), "waitany")
    call check(status(MPI_SOURCE) == left .and. tag_from_c(status) == 7, "the status")
    call MPI_Waitany(20, requests, which, MPI_STATUS_IGNORE, e)
    call check(which == MPI_UNDEFINED, "waitany with no request")

    indices = -9
    call MPI_Isend(rank, 1, MPI_INTEGER, MPI_PROC_NULL, 0, world, requests(3), e)
    call MPI_Waitsome(20, requests, done, indices, MPI_STATUSES_IGNORE, e)
    call check(done == 1 .and. indices(1) == 3 .and. indices(2) == -9, "waitsome")
    call check(all(MPI_STATUS_IGNORE == 0) .and. all(MPI_STATUSES_IGNORE == 0), "ignored")
    call check(tag_from_c(MPI_STATUS_IGNORE) == -1, "C knows MPI_STATUS_IGNORE")
  end subroutine requests_count_from_one

  subroutine constants_stand_for_buffers()
    integer, volatile :: value
    integer :: absolute, integers(2), ones(ranks), places(ranks), types(ranks), values(ranks), i
    integer(aint) :: address(1)
    value = rank + 1
    call MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_INTEGER, MPI_SUM, world, e)
    call check(value == ranks * (ranks + 1) / 2, "in place")

    value = rank + 40
    call MPI_Get_address(value, address(1), e)
    call MPI_Type_create_struct(1, [1], address, [MPI_INTEGER], absolute, e)
    call MPI_Type_commit(absolute, e)
    call MPI_Bcast(MPI_BOTTOM, 1, absolute, 0, world, e)
    call MPI_Type_get_contents(absolute, 2, 1, 1, integers, address, types, e)
    call MPI_Type_free(absolute, e)
    call check(value == 40 .and. absolute == MPI_DATATYPE_NULL, "bottom")
    call check(types(1) == MPI_INTEGER, "an array of handles as a result")

    ones = 1
    types = MPI_INTEGER
    places = [(4 * i, i = 0, ranks - 1)]
    call MPI_Alltoallw(places + rank, ones, places, types, values, ones, places, types, world, e)
    call check(all(values == 4 * rank + places / 4), "alltoallw")
  end subroutine constants_stand_for_buffers

  subroutine strings_are_padded()
    character(len=MPI_MAX_OBJECT_NAME) :: name
    character(len=8) :: value
    integer :: info, length
    logical :: found
    call MPI_Comm_set_name(world, " all of us   ", e)
    name = repeat("x", len(name))
    call MPI_Comm_get_name(world, name, length, e)
    call check(name == " all of us" .and. length == 10, "a name keeps its leading blank")

    call MPI_Info_create(info, e)
    call MPI_Info_set(info, " key ", "  a b ", e)
    value = "as it is"
    call MPI_Info_get(info, "none", len(value), value, found, e)
    call check(.not. found .and. value == "as it is", "a missing key")
    call MPI_Info_get(info, "key", len(value), value, found, e)
    call check(found .and. value == "a b", "a value is stripped")
    call MPI_Info_free(info, e)
  end subroutine strings_are_padded

  subroutine topologies_take_logicals_and_no_weights()
    integer :: grid, graph, sizes(2), places(2), incoming, outgoing
    logical :: periodic(2), weighted
    call MPI_Cart_create(world, 2, [ranks, 1], [.false., .true.], .false., grid, e)
    call MPI_Cart_get(grid, 2, sizes, periodic, places, e)
    call check(all(periodic .eqv. [.false., .true.]) .and. all(places == [rank, 0]), "the grid")
    call MPI_Dist_graph_create_adjacent(world, 1, [left], MPI_UNWEIGHTED, 1, [right], &
      MPI_UNWEIGHTED, MPI_INFO_NULL, .false., graph, e)
    call MPI_Dist_graph_neighbors_count(graph, incoming, outgoing, weighted, e)
    call check(incoming == 1 .and. .not. weighted, "the graph")
  end subroutine topologies_take_logicals_and_no_weights

  subroutine add_state(comm, key, state, value, copy, flag, code)
    integer, intent(in) :: comm, key
    integer(aint), intent(in) :: state, value
    integer(aint), intent(out) :: copy
    logical, intent(out) :: flag
    integer, intent(out) :: code
    copy = value + state
    flag = comm == world .and. key /= MPI_KEYVAL_INVALID
    code = MPI_SUCCESS
  end subroutine add_state

  subroutine count_deletion(comm, key, value, state, code)
    integer, intent(in) :: comm, key
    integer(aint), intent(in) :: value, state
    integer, intent(out) :: code
    if (comm /= world .and. key /= MPI_KEYVAL_INVALID .and. value > state) deletions = deletions + 1
    code = MPI_SUCCESS
  end subroutine count_deletion

  subroutine attributes_cross_languages()
    integer(aint), parameter :: wide = 2_aint**40
    integer(aint) :: value, address
    integer :: key, plain, twin
    logical :: found
    call MPI_Comm_get_attr(world, MPI_TAG_UB, value, found, e)
    call check(found .and. value >= 32767 .and. value <= huge(0), "MPI_TAG_UB is a value")

    call MPI_Comm_create_keyval(add_state, count_deletion, key, 5_aint, e)
    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, plain, 0_aint, e)
    call MPI_Comm_set_attr(world, key, wide, e)
    address = set_from_c(world, plain)
    call MPI_Comm_dup(world, twin, e)
    call check(get_from_c(twin, key) == wide + 5, "C reads what Fortran copied")
    call MPI_Comm_get_attr(twin, plain, value, found, e)
    call check(found .and. value == address, "Fortran reads what C set")
    call MPI_Comm_free(twin, e)
    call check(deletions == 1, "the copy is deleted")
  end subroutine attributes_cross_languages

  subroutine keep_left(input, inout, count, datatype)
    integer, intent(in) :: count, datatype, input(count)
    integer, intent(inout) :: inout(count)
    if (datatype == MPI_INTEGER) inout = input
  end subroutine keep_left

  subroutine note(comm, code)
    ! allow(missing-intent)
    integer :: comm, code
    if (comm == MPI_COMM_SELF) noted = code
  end subroutine note

  subroutine callbacks_get_fortrans_handles()
    integer :: op, handler, first, code, class
    call MPI_Op_create(keep_left, .false., op, e)
    call MPI_Allreduce(rank + 3, first, 1, MPI_INTEGER, op, world, e)
    call check(first == 3, "an operation")
    call MPI_Comm_create_errhandler(note, handler, e)
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, handler, e)
    call MPI_Send(rank, 1, MPI_INTEGER, 1, 0, MPI_COMM_SELF, code)
    call MPI_Error_class(noted, class, e)
    call check(code == noted .and. class == MPI_ERR_RANK, "an error handler")
  end subroutine callbacks_get_fortrans_handles

  subroutine windows_and_files_work()
    integer(aint) :: base, bytes
    integer, pointer :: own
    type(c_ptr) :: place
    integer :: window, file, got
    logical :: found
    call MPI_Win_allocate(4_aint, 4, MPI_INFO_NULL, world, base, window, e)
    call c_f_pointer(transfer(base, place), own)
    call MPI_Win_get_attr(window, MPI_WIN_SIZE, bytes, found, e)
    call MPI_Win_fence(0, window, e)
    call MPI_Put(rank, 1, MPI_INTEGER, right, 0_aint, 1, MPI_INTEGER, window, e)
    call MPI_Win_fence(0, window, e)
    call check(found .and. bytes == 4 .and. own == left, "a window")
    call MPI_Win_free(window, e)

    call MPI_File_open(world, "ranks  ", MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file, e)
    call MPI_File_write_ordered(file, rank, 1, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    call MPI_File_read_at(file, 4_MPI_OFFSET_KIND * rank, got, 1, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    call MPI_File_close(file, e)
    inquire (file="ranks", exist=found)
    call check(found .and. got == rank .and. file == MPI_FILE_NULL, "a file")
  end subroutine windows_and_files_work

  ! Each child tells how many arguments it has.
  subroutine children_get_their_arguments()
    character(len=4096) :: commands(2)
    character(len=5) :: arguments(2, 3)
    integer :: children, total
    call get_command_argument(0, commands(1))
    commands(2) = commands(1)
    arguments(1, :) = ["a b  ", " c   ", "     "]
    arguments(2, :) = ["d    ", "     ", "never"]
    call MPI_Comm_spawn_multiple(2, commands, arguments, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], &
      0, world, children, MPI_ERRCODES_IGNORE, e)
    call MPI_Allreduce(0, total, 1, MPI_INTEGER, MPI_SUM, children, e)
    call check(total == 3, "lists of arguments")
    call MPI_Comm_spawn(commands(1), MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, world, children, &
      MPI_ERRCODES_IGNORE, e)
    call MPI_Allreduce(0, total, 1, MPI_INTEGER, MPI_SUM, children, e)
    call check(total == 0 .and. all(MPI_ERRCODES_IGNORE == 0), "no arguments")
  end subroutine children_get_their_arguments

  subroutine run_all()
    character(len=MPI_MAX_LIBRARY_VERSION_STRING) :: version
    integer :: parent, length
    call MPI_Init(e)
    call MPI_Comm_get_parent(parent, e)
    if (parent /= MPI_COMM_NULL) then
      call MPI_Allreduce(command_argument_count(), length, 1, MPI_INTEGER, MPI_SUM, parent, e)
      call MPI_Finalize(e)
      return
    end if
    call MPI_Get_library_version(version, length, e)
    call check(version(1:4) == "Keel", "it runs on Keel")
    call PMPI_Comm_rank(world, rank, e)
    call MPI_Comm_size(world, ranks, e)
    call check(MPI_Wtick() > 0, "a function")
    left = modulo(rank - 1, ranks)
    right = modulo(rank + 1, ranks)
    call requests_count_from_one()
    call constants_stand_for_buffers()
    call strings_are_padded()
    call topologies_take_logicals_and_no_weights()
    call attributes_cross_languages()
    call callbacks_get_fortrans_handles()
    call windows_and_files_work()
    call children_get_their_arguments()
    call MPI_Finalize(e)
    if (rank == 0) print "(a)", "passed"
  end subroutine run_all

end module cases

program classic
  use cases, only: run_all
  implicit none
  call run_all()
end program classic
