//! mpiexec, keel and the compiler wrappers.
