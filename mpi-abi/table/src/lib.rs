//! The table of MPI functions and what is generated from it.
