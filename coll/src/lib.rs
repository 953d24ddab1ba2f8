//! Collective algorithms, their selection and their executor.
