//! The binary interfaces that Keel is built for.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Abi {
    /// MVAPICH and Intel MPI share it.
    Mpich,
    OpenMpi,
    /// That of MPI 5.0.
    Standard,
}

impl Abi {
    pub const ALL: [Self; 3] = [Self::Mpich, Self::OpenMpi, Self::Standard];

    pub fn name(self) -> &'static str {
        ["mpich", "openmpi", "standard"][self as usize]
    }

    /// The package that builds it. All three have the same source.
    pub fn package(self) -> &'static str {
        ["mpi-abi", "mpi-abi-openmpi", "mpi-abi-standard"][self as usize]
    }

    pub fn soname(self) -> &'static str {
        ["libmpi.so.12", "libmpi.so.40", "libmpi_abi.so.1"][self as usize]
    }
}
