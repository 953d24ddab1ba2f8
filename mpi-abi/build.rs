//! Generates the exported functions and the constants of the package's ABI from the function table.

use mpi_table::Abi;

fn main() -> std::io::Result<()> {
    let abi = Abi::ALL.into_iter().find(|abi| abi.package() == env!("CARGO_PKG_NAME"));
    let abi = abi.expect("each package of this source builds an ABI");
    let names = Abi::ALL.map(|abi| format!("{:?}", abi.name())).join(", ");
    println!("cargo::rustc-check-cfg=cfg(abi, values({names}))");
    println!("cargo::rustc-cfg=abi={:?}", abi.name());
    // The script is run again whenever it or the table is compiled again.
    println!("cargo::rerun-if-changed=Cargo.toml");
    let folder = std::path::PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets it"));
    std::fs::write(folder.join("exports.rs"), mpi_table::rust_exports(abi))?;
    std::fs::write(folder.join("entries.rs"), mpi_table::fortran::rust_entries(abi))?;
    std::fs::write(folder.join("symbols.rs"), mpi_table::fortran::rust_symbols(abi))?;
    std::fs::write(folder.join("objects.rs"), mpi_table::rust_objects(abi))?;
    std::fs::write(folder.join("constants.rs"), mpi_table::rust_constants(abi))
}
