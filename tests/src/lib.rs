//! Whole MPI jobs.
