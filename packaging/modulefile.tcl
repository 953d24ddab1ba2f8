#%Module1.0
# This file is PREFIX/share/modulefiles/keel/VERSION, or a link to that.
# `file normalize` follows links in all parts of a path but the last.
set prefix [file normalize $ModulesCurrentModulefile/last]
for {set up 0} {$up < 5} {incr up} {
    set prefix [file dirname $prefix]
}

module-whatis "Keel MPI, with the ABIs of MPICH, Open MPI and the MPI standard"
proc ModulesHelp {} {
    puts stderr "Compile with mpicc, mpicxx or mpifort, and run with mpiexec."
}

conflict keel mpi mpich openmpi mvapich impi

prepend-path PATH $prefix/bin
prepend-path LD_LIBRARY_PATH $prefix/lib
prepend-path PKG_CONFIG_PATH $prefix/lib/pkgconfig
setenv MPI_HOME $prefix
