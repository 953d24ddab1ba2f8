/* Writes a matrix with parallel HDF5, and reads it back in other shares and then serially. It is
 * compiled against Debian's MPICH. */
#include "file.h"

#include <hdf5.h>

enum { ROWS = 600, COLUMNS = 420, DATASETS = 4 };

static hid_t checked(hid_t result, int line) {
    if (result < 0)
        fail(__FILE__, line, "HDF5 failed");
    return result;
}

#define H5(call) checked(call, __LINE__)

static const char *const NAMES[DATASETS] = {"collective", "independent", "chunked", "compressed"};
static double share[ROWS * COLUMNS];

static double value(int dataset, hsize_t row, hsize_t column) {
    return dataset * 1e6 + (double)(row * COLUMNS + column) + 0.25;
}

/* Writes or checks every `ranks`th row or column, from that of `me`. */
static void move(hid_t set, int dataset, int writes, int axis, int me, int ranks, int together) {
    hsize_t first[2] = {0, 0}, step[2] = {1, 1}, count[2] = {ROWS, COLUMNS};
    first[axis] = me, step[axis] = ranks, count[axis] /= ranks;
    hid_t space = H5(H5Dget_space(set)), memory = H5(H5Screate_simple(2, count, NULL));
    hid_t transfer = H5(H5Pcreate(H5P_DATASET_XFER));
    H5(H5Sselect_hyperslab(space, H5S_SELECT_SET, first, step, count, NULL));
    H5(H5Pset_dxpl_mpio(transfer, together ? H5FD_MPIO_COLLECTIVE : H5FD_MPIO_INDEPENDENT));
    if (!writes)
        H5(H5Dread(set, H5T_NATIVE_DOUBLE, memory, space, transfer,
                   memset(share, 0, sizeof share)));
    for (hsize_t i = 0; i < count[0] * count[1]; i++) {
        double expected =
            value(dataset, first[0] + i / count[1] * step[0], first[1] + i % count[1] * step[1]);
        CHECK(writes || share[i] == expected);
        share[i] = expected;
    }
    if (writes)
        H5(H5Dwrite(set, H5T_NATIVE_DOUBLE, memory, space, transfer, share));
    H5D_mpio_actual_io_mode_t mode;
    H5(H5Pget_mpio_actual_io_mode(transfer, &mode));
    CHECK_EQ(mode != H5D_MPIO_NO_COLLECTIVE, together);
    H5(H5Pclose(transfer)), H5(H5Sclose(memory)), H5(H5Sclose(space)), H5(H5Dclose(set));
}

static void write_by_columns(hid_t access) {
    hid_t file = H5(H5Fcreate(NAME, H5F_ACC_TRUNC, H5P_DEFAULT, access));
    hid_t space = H5(H5Screate_simple(2, (hsize_t[]){ROWS, COLUMNS}, NULL));
    for (int dataset = 0; dataset < DATASETS; dataset++) {
        STEP("writing %s", NAMES[dataset]);
        hid_t layout = H5(H5Pcreate(H5P_DATASET_CREATE));
        if (dataset >= 2)
            H5(H5Pset_chunk(layout, 2, (hsize_t[]){128, 100}));
        if (dataset == 3)
            H5(H5Pset_deflate(layout, 1));
        hid_t set = H5(H5Dcreate2(file, NAMES[dataset], H5T_IEEE_F64LE, space, H5P_DEFAULT, layout,
                                  H5P_DEFAULT));
        move(set, dataset, 1, dataset != 1, rank, size, dataset != 1);
        H5(H5Pclose(layout));
    }
    H5(H5Sclose(space)), H5(H5Fclose(file));
}

static void read_by_rows(hid_t access, int me, int ranks) {
    hid_t file = H5(H5Fopen(NAME, H5F_ACC_RDONLY, access));
    for (int dataset = 0; dataset < DATASETS; dataset++) {
        STEP("reading %s on %d ranks", NAMES[dataset], ranks);
        move(H5(H5Dopen2(file, NAMES[dataset], H5P_DEFAULT)), dataset, 0, 0, me, ranks, ranks > 1);
    }
    H5(H5Fclose(file));
}

int main(int argc, char **argv) {
    start_in(argc, argv, MPI_ERRORS_RETURN);
    CHECK(size > 1 && ROWS % size == 0 && COLUMNS % size == 0);
    hid_t access = H5(H5Pcreate(H5P_FILE_ACCESS));
    H5(H5Pset_fapl_mpio(access, WORLD, MPI_INFO_NULL));
    H5(H5Pset_coll_metadata_write(access, 1));
    write_by_columns(access);
    read_by_rows(access, rank, size);
    H5(H5Pclose(access));
    /* HDF5's default driver reads the file with no help from MPI. */
    if (rank == 0)
        read_by_rows(H5P_DEFAULT, 0, 1);
    return finish();
}
