//! Memory layouts, packing and reduction kernels.
