//! `docs/coverage.md`.

use crate::row::Function;

pub fn coverage_page() -> String {
    let functions = crate::functions();
    let mut page = format!(
        "# Coverage\n\n\
         <!-- @generated from the function table by `cargo xtask generate` -->\n\n\
         Keel exports the {} C functions below, each also under its `PMPI_` name. Names are given\n\
         without `MPI_`. A name marked `(_c)` has a large-count form too. One marked † was removed\n\
         from the standard, and is kept for old binaries.\n",
        functions.len()
    );
    for chapter in functions.chunk_by(|a, b| a.chapter == b.chapter) {
        let entry = |function: &Function| {
            let has_large =
                chapter.iter().any(|other| other.name.strip_suffix("_c") == Some(&function.name));
            let large = if has_large { "(_c)" } else { "" };
            let removed = if function.has_flag("removed") { "†" } else { "" };
            format!("`{}{large}`{removed}", function.name.trim_start_matches("MPI_"))
        };
        let entries: Vec<_> =
            chapter.iter().filter(|function| !function.name.ends_with("_c")).map(entry).collect();
        let title = chapter[0].chapter.replace('_', " ");
        page += &format!(
            "\n## {}{}\n\n{}\n",
            title[..1].to_uppercase(),
            &title[1..],
            entries.join(", ")
        );
    }
    page
}
