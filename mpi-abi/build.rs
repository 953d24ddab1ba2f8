//! Generates the exported functions and the ABI's constants from the function table.

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let folder = std::path::PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets it"));
    std::fs::write(folder.join("exports.rs"), mpi_table::rust_exports())?;
    std::fs::write(folder.join("constants.rs"), mpi_table::rust_constants())
}
