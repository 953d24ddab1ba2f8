// The `MPI::` API, wherever its library needs more of the C library than the standard's functions.

#include <mpi.h>

#include <cstdio>
#include <cstdlib>

#define CHECK(condition) check(condition, __LINE__)

namespace {

void check(bool holds, int line) {
    if (holds) return;
    std::fprintf(stderr, "old_api.cc:%d fails\n", line);
    std::_Exit(1);
}

void add(const void *input, void *inout, int count, const MPI::Datatype &type) {
    CHECK(type == MPI::INT && type.Get_size() == sizeof(int));
    for (int i = 0; i < count; i++) static_cast<int *>(inout)[i] += static_cast<const int *>(input)[i];
}

void an_operation_reduces(int rank, int size) {
    MPI::Op op;
    op.Init(add, true);
    int mine[2] = {rank, 1}, sums[2];
    MPI::COMM_WORLD.Allreduce(mine, sums, 2, MPI::INT, op);
    CHECK(sums[0] == size * (size - 1) / 2 && sums[1] == size);
    op.Free();
}

int copies, deletions;

// The two vendors disagree on one parameter of a datatype's copy function.
#ifdef OPEN_MPI
using const_value = const void *;
#else
using const_value = void *;
#endif

int copy_comm(const MPI::Comm &comm, int, void *state, void *value, void *copy, bool &flag) {
    CHECK(state == &copies && comm.Get_topology() == MPI::CART);
    *static_cast<void **>(copy) = static_cast<char *>(value) + 1;
    copies++;
    flag = true;
    return MPI::SUCCESS;
}

int delete_comm(MPI::Comm &comm, int, void *, void *state) {
    CHECK(state == &copies && comm.Get_size() == MPI::COMM_WORLD.Get_size());
    deletions++;
    return MPI::SUCCESS;
}

int copy_no_type(const MPI::Datatype &, int, void *, const_value, void *, bool &flag) {
    flag = false;
    return MPI::SUCCESS;
}

int delete_type(MPI::Datatype &type, int, void *value, void *) {
    *static_cast<int *>(value) = type.Get_size();
    return MPI::SUCCESS;
}

void attributes_are_copied_and_deleted(int size) {
    char text[] = "ab";
    void *value = nullptr;
    const bool periodic = false;
    int key = MPI::Comm::Create_keyval(copy_comm, delete_comm, &copies);
    MPI::Cartcomm line = MPI::COMM_WORLD.Create_cart(1, &size, &periodic, false);
    line.Set_attr(key, text);
    MPI::Cartcomm twin = line.Dup();
    CHECK(twin.Get_attr(key, &value) && value == text + 1);
    twin.Free();
    line.Free();
    CHECK(copies == 1 && deletions == 2);

    int bytes = 0;
    key = MPI::Datatype::Create_keyval(copy_no_type, delete_type, nullptr);
    MPI::Datatype triple = MPI::INT.Create_contiguous(3);
    triple.Set_attr(key, &bytes);
    triple.Free();
    CHECK(bytes == 3 * sizeof(int));
}

int noted;

void note(MPI::Comm &comm, int *code, ...) {
    CHECK(comm.Get_rank() == MPI::COMM_WORLD.Get_rank());
    noted = MPI::Get_error_class(*code);
}

void errors_reach_handlers_or_are_thrown(int size) {
    MPI::Intracomm comm = MPI::COMM_WORLD.Dup();
    MPI::Errhandler handler = MPI::Comm::Create_errhandler(note);
    comm.Set_errhandler(handler);
    handler.Free();
    comm.Send(&size, 1, MPI::INT, size, 0);
    CHECK(noted == MPI::ERR_RANK);

    comm.Set_errhandler(MPI::ERRORS_THROW_EXCEPTIONS);
    try {
        comm.Send(&size, 1, MPI::INT, 0, -5);
#if defined(OPEN_MPI) && !OMPI_HAVE_CXX_EXCEPTION_SUPPORT
        // A C++ library that was built so only notes the code.
        throw MPI::Exception(MPI::mpi_errno);
#else
        CHECK(false);
#endif
    } catch (MPI::Exception &exception) {
        CHECK(exception.Get_error_class() == MPI::ERR_TAG);
    }
    comm.Barrier();
    comm.Free();
}

}  // namespace

int main(int argc, char **argv) {
    MPI::Init(argc, argv);
    const int rank = MPI::COMM_WORLD.Get_rank(), size = MPI::COMM_WORLD.Get_size();
    an_operation_reduces(rank, size);
    attributes_are_copied_and_deleted(size);
    errors_reach_handlers_or_are_thrown(size);
    MPI::Finalize();
    if (rank == 0) std::puts("passed");
    return 0;
}
