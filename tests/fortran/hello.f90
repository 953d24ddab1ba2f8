! Each rank prints its place, once all have added up their ranks.
program hello
    use mpi_f08, only: MPI_Allreduce, MPI_Comm_rank, MPI_Comm_size, MPI_COMM_WORLD, MPI_Finalize, &
                       MPI_Init, MPI_INTEGER, MPI_SUM
    implicit none (type, external)
    integer :: rank, ranks, total

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    call MPI_Allreduce(rank, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    if (total /= ranks*(ranks - 1)/2) error stop "the sum is wrong"
    print "('rank ', i0, ' of ', i0)", rank, ranks
    call MPI_Finalize()
end program hello
