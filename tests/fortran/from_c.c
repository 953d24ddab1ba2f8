/* The C half of the Fortran tests: what one language makes, the other must understand. */
#include <mpi.h>

static int target;

/* Sets an attribute to an address, and returns that. */
MPI_Aint set_from_c(MPI_Fint comm, int key) {
    MPI_Comm_set_attr(MPI_Comm_f2c(comm), key, &target);
    return (MPI_Aint)&target;
}

MPI_Aint get_from_c(MPI_Fint comm, int key) {
    MPI_Aint *value = 0;
    int found = 0;
    MPI_Comm_get_attr(MPI_Comm_f2c(comm), key, &value, &found);
    return found ? *value : -1;
}

/* The status's tag, or -1 for MPI_STATUS_IGNORE. */
int tag_from_c(const MPI_Fint *status) {
    MPI_Status converted;
    if (status == MPI_F_STATUS_IGNORE)
        return -1;
    MPI_Status_f2c(status, &converted);
    return converted.MPI_TAG;
}
