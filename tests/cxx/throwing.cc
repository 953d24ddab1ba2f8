// A C++ program on the C API, whose error handler throws. MPI must go on working afterwards.

#include <mpi.h>

#include <cstdio>

namespace {

struct Failure {
    int code;
};

void raise(MPI_Comm *, int *code, ...) { throw Failure{*code}; }

// The class of the error that `call` throws.
template <typename Call> int caught(Call call) {
    int error_class = MPI_SUCCESS;
    try {
        call();
    } catch (const Failure &failure) {
        MPI_Error_class(failure.code, &error_class);
    }
    return error_class;
}

}  // namespace

int main(int argc, char **argv) {
    int provided, rank, size, wrong = 0, pair[2] = {1, 2};
    MPI_Errhandler handler;
    MPI_Request request;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_create_errhandler(raise, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);

    for (int turn = 0; turn < 3; turn++) {
        wrong += caught([&] { MPI_Send(pair, 1, MPI_INT, size, 0, MPI_COMM_WORLD); }) != MPI_ERR_RANK;
        MPI_Send(pair, 2, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD);
        MPI_Irecv(pair, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &request);
        wrong += caught([&] { MPI_Wait(&request, MPI_STATUS_IGNORE); }) != MPI_ERR_TRUNCATE;
    }
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0 && wrong == 0) std::puts("passed");
    MPI_Finalize();
    return wrong;
}
