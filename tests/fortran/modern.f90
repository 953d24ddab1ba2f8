! What `mpi_f08` has beyond `use mpi`.
module cases
  use, intrinsic :: iso_c_binding, only: c_f_pointer, c_ptr
  use mpi_f08
  use checks, only: check
  implicit none (type, external)
  private
  public :: run_all

  integer, parameter :: aint = MPI_ADDRESS_KIND
  type(MPI_Comm), parameter :: world = MPI_COMM_WORLD
  integer :: rank, ranks, left, right

contains

  subroutine handles_are_types()
    type(MPI_Comm) :: twin
    type(MPI_Request) :: requests(2)
    type(MPI_Status) :: statuses(2)
    class(*), allocatable :: anything, another
    integer, asynchronous :: got
    integer :: code, bytes
    call MPI_Comm_dup(comm=MPI_COMM_WORLD, newcomm=twin, ierror=code)
    call check(code == MPI_SUCCESS .and. twin /= world, "/=")
    call check(.not. twin == MPI_COMM_NULL, "==")
    call MPI_Irecv(got, 1, MPI_INTEGER, left, 3, twin, requests(1))
    call PMPI_Isend(rank, 1, MPI_INTEGER, right, 3, twin, requests(2))
    call MPI_Waitall(2, requests, statuses)
    call check(got == left .and. statuses(1)%MPI_TAG == 3, "a status")
    call MPI_Sendrecv_replace(got, 1, MPI_INTEGER, left, 0, right, 0, twin, MPI_STATUS_IGNORE)
    call check(got == rank .and. MPI_STATUS_IGNORE%MPI_SOURCE == 0, "an ignored status")
    call MPI_Sizeof((0.0d0, 0.0d0), bytes, code)
    call check(bytes == 16, "MPI_Sizeof")

    allocate (anything, source=twin)
    allocate (another, source=requests(1))
    call check(storage_size(anything) == 32 .and. .not. same_type_as(anything, another), "class(*)")
    call MPI_Comm_free(twin)
  end subroutine handles_are_types

  subroutine add(input, inout, count, datatype)
    type(c_ptr), value :: input, inout
    ! allow(missing-intent)
    integer :: count
    ! allow(missing-intent)
    type(MPI_Datatype) :: datatype
    integer, pointer :: terms(:), sums(:)
    call c_f_pointer(input, terms, [count])
    call c_f_pointer(inout, sums, [count])
    if (datatype == MPI_INTEGER) sums = sums + terms
  end subroutine add

  subroutine callbacks_and_addresses_work()
    type(MPI_Op) :: op
    type(MPI_Comm) :: twin
    type(c_ptr) :: address
    integer, asynchronous :: buffer(100)
    integer(aint) :: value
    integer :: total, key
    logical :: found
    call MPI_Op_create(add, .true., op)
    total = 2
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, op, world)
    call check(total == 2 * ranks, "an operation")
    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, key, 0_aint)
    call MPI_Comm_set_attr(world, key, 9_aint)
    call MPI_Comm_dup(world, twin)
    call MPI_Comm_get_attr(twin, key, value, found)
    call check(found .and. value == 9, "a predefined callback")
    call MPI_Buffer_attach(buffer, 400)
    call MPI_Buffer_detach(address, total)
    call MPI_Get_address(buffer, value)
    call check(transfer(address, value) == value .and. total == 400, "a detached buffer")
  end subroutine callbacks_and_addresses_work

  subroutine run_all()
    character(len=MPI_MAX_LIBRARY_VERSION_STRING) :: version
    integer :: length
    call MPI_Init()
    call MPI_Get_library_version(version, length)
    call check(version(1:4) == "Keel", "it runs on Keel")
    call MPI_Comm_rank(world, rank)
    call MPI_Comm_size(world, ranks)
    call check(MPI_Wtime() > 0, "a function")
    left = modulo(rank - 1, ranks)
    right = modulo(rank + 1, ranks)
    call handles_are_types()
    call callbacks_and_addresses_work()
    call MPI_Finalize()
    if (rank == 0) print "(a)", "passed"
  end subroutine run_all

end module cases

program modern
  use cases, only: run_all
  implicit none (type, external)
  call run_all()
end program modern
