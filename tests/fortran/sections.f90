! Array sections with gaps, as the buffers of `mpi_f08`.
program sections
  use mpi_f08
  use checks, only: check
  implicit none (type, external)
  integer, parameter :: aint = MPI_ADDRESS_KIND
  type(MPI_Comm), parameter :: world = MPI_COMM_WORLD
  integer :: rank, ranks, left, right

  call MPI_Init()
  call MPI_Comm_rank(world, rank)
  call MPI_Comm_size(world, ranks)
  left = modulo(rank - 1, ranks)
  right = modulo(rank + 1, ranks)
  call check(MPI_SUBARRAYS_SUPPORTED, "the module says so")
  call sections_are_as_if_contiguous()
  call sections_reach_windows_and_files()
  call a_window_cannot_have_gaps()
  call MPI_Finalize()
  if (rank == 0) print "(a)", "passed"

contains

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
    call check(all(sums(1, :) == 0) .and. all(sums(2, :) == [(i * ranks, i = 1, ranks)]), "sums")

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
    type(MPI_Request) :: request
    own = [1, 2, 3] + 10 * rank
    rows = 0
    call MPI_Win_create(own, 12_aint, 4, MPI_INFO_NULL, world, window)
    call MPI_Win_fence(0, window)
    call MPI_Get(rows(1, :), 3, MPI_INTEGER, right, 0_aint, 3, MPI_INTEGER, window)
    call MPI_Win_fence(0, window)
    call check(all(rows(1, :) == [1, 2, 3] + 10 * right) .and. all(rows(2, :) == 0), "a window")
    call MPI_Win_lock_all(0, window)
    call MPI_Rget(rows(2, :), 3, MPI_INTEGER, rank, 0_aint, 3, MPI_INTEGER, window, request)
    call MPI_Win_unlock_all(window)
    call check(all(rows(2, :) == own), "unlocking completes a request's operation")
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call MPI_Win_free(window)
    rows(2, :) = 0

    call MPI_File_open(world, "rows", MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file)
    call MPI_File_write_ordered(file, rows(1, :), 3, MPI_INTEGER, MPI_STATUS_IGNORE)
    call MPI_File_read_at_all_begin(file, 12_MPI_OFFSET_KIND * rank, rows(2, :), 3, MPI_INTEGER)
    call MPI_File_read_at_all_end(file, rows(2, :), MPI_STATUS_IGNORE)
    call MPI_File_close(file)
    call check(all(rows(2, :) == rows(1, :)), "a file")
  end subroutine sections_reach_windows_and_files

  subroutine a_window_cannot_have_gaps()
    integer, asynchronous :: own(4)
    type(MPI_Win) :: window
    integer :: code, class
    call MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN)
    call MPI_Win_create(own(1:4:2), 8_aint, 4, MPI_INFO_NULL, world, window, code)
    call MPI_Error_class(code, class)
    call check(class == MPI_ERR_BUFFER, "a window with gaps is refused")
  end subroutine a_window_cannot_have_gaps

end program sections
