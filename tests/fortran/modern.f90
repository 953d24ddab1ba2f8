! What `mpi_f08` has beyond `use mpi`.
module cases
  use, intrinsic :: iso_c_binding, only: c_associated, c_f_pointer, c_loc, c_ptr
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
    class(*), allocatable :: anything
    integer, asynchronous :: got
    integer :: code, bytes
    call MPI_Comm_dup(comm=MPI_COMM_WORLD, newcomm=twin, ierror=code)
    call check(code == MPI_SUCCESS .and. twin /= world .and. .not. twin == MPI_COMM_NULL, "operators")
    call MPI_Irecv(got, 1, MPI_INTEGER, left, 3, twin, requests(1))
    call PMPI_Isend(rank, 1, MPI_INTEGER, right, 3, twin, requests(2))
    call MPI_Waitall(2, requests, statuses)
    call check(got == left .and. statuses(1)%MPI_TAG == 3, "a status")
    call MPI_Sendrecv_replace(got, 1, MPI_INTEGER, left, 0, right, 0, twin, MPI_STATUS_IGNORE)
    call check(got == rank .and. MPI_STATUS_IGNORE%MPI_SOURCE == 0, "an ignored status")
    call MPI_Sizeof((0.0d0, 0.0d0), bytes, code)
    call check(bytes == 16, "MPI_Sizeof")

    allocate (anything, source=twin)
    twin = MPI_COMM_NULL
    select type (anything)
    type is (MPI_Comm)
      twin = anything
    class default
      call check(.false., "a polymorphic handle")
    end select
    call MPI_Comm_free(twin)
  end subroutine handles_are_types

  subroutine add(input, inout, count, datatype)
    type(c_ptr), value :: input, inout
    integer :: count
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
    integer, target :: buffer(100)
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
    call check(c_associated(address, c_loc(buffer)) .and. total == 400, "a detached buffer")
  end subroutine callbacks_and_addresses_work

  subroutine sections_are_as_if_contiguous()
    integer, asynchronous :: grid(4, 6), sums(2, ranks)
    type(MPI_Request) :: requests(2)
    type(MPI_Datatype) :: every_other
    integer :: i
    grid = 0
    grid(1, :) = [(10 * rank + i, i = 1, 6)]
    call MPI_Type_vector(2, 1, 2, MPI_INTEGER, every_other)
    call MPI_Type_commit(every_other)
    call MPI_Irecv(grid(3, 6:1:-1), 1, every_other, left, 0, world, requests(1))
    grid(3, 5) = -1
    call MPI_Barrier(world)
    call MPI_Isend(grid(1, 2::2), 2, MPI_INTEGER, right, 0, world, requests(2))
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    call check(all(grid(3, :) == [0, 0, 0, 10 * left + 4, -1, 10 * left + 2]), "a received section")

    sums = 0
    call MPI_Iallgather(rank + 1, 1, MPI_INTEGER, sums(2, :), 1, MPI_INTEGER, world, requests(1))
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
    call MPI_Allreduce(MPI_IN_PLACE, sums(2, :), ranks, MPI_INTEGER, MPI_SUM, world)
    call check(all(sums(1, :) == 0) .and. all(sums(2, :) == [(i * ranks, i = 1, ranks)]), "collectives")

    call MPI_Send_init(grid(1:2, 1:3:2), 4, MPI_INTEGER, right, 0, world, requests(1))
    call MPI_Recv_init(grid(4, 1:4), 4, MPI_INTEGER, left, 0, world, requests(2))
    do i = 1, 2
      grid(2, 3) = i
      call MPI_Startall(2, requests)
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
      call check(all(grid(4, :) == [10 * left + 1, 0, 10 * left + 3, i, 0, 0]), "each start")
    end do
  end subroutine sections_are_as_if_contiguous

  subroutine sections_reach_windows_and_files()
    integer, asynchronous :: own(3), rows(2, 3)
    type(MPI_Win) :: window
    type(MPI_File) :: file
    own = [1, 2, 3] + 10 * rank
    rows = 0
    call MPI_Win_create(own, 12_aint, 4, MPI_INFO_NULL, world, window)
    call MPI_Win_fence(0, window)
    call MPI_Get(rows(1, :), 3, MPI_INTEGER, right, 0_aint, 3, MPI_INTEGER, window)
    call MPI_Win_fence(0, window)
    call MPI_Win_free(window)
    call check(all(rows(1, :) == [1, 2, 3] + 10 * right) .and. all(rows(2, :) == 0), "a window")

    call MPI_File_open(world, "rows", MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file)
    call MPI_File_write_ordered(file, rows(1, :), 3, MPI_INTEGER, MPI_STATUS_IGNORE)
    call MPI_File_read_at_all_begin(file, 12_MPI_OFFSET_KIND * rank, rows(2, :), 3, MPI_INTEGER)
    call MPI_File_read_at_all_end(file, rows(2, :), MPI_STATUS_IGNORE)
    call MPI_File_close(file)
    call check(all(rows(2, :) == rows(1, :)), "a file")
  end subroutine sections_reach_windows_and_files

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
    ! Open MPI's module has the compiler copy sections, which suits only blocking calls.
    if (MPI_SUBARRAYS_SUPPORTED) then
      call sections_are_as_if_contiguous()
      call sections_reach_windows_and_files()
    end if
    call MPI_Finalize()
    if (rank == 0) print "(a, l2)", "passed", MPI_SUBARRAYS_SUPPORTED
  end subroutine run_all

end module cases

program modern
  use cases, only: run_all
  implicit none (type, external)
  call run_all()
end program modern
