//! What `cargo xtask dist` lays out.

use std::process::Command;

use tests::dist;
use xtask::capture;

use crate::{sorted, user};

fn readelf(flags: &[&str]) -> String {
    capture(Command::new("readelf").args(flags).arg(dist().lib().join("libmpi.so.12"))).unwrap()
}

#[test]
fn a_moved_installation_compiles_and_runs_with_its_own_files() {
    let folder = tempfile::Builder::new().prefix("moved keel").tempdir().unwrap();
    let script = r#"set -e; cd "$0"; cp -a "$1" keel
        keel/bin/mpicc "$2" -o hello
        keel/bin/mpirun -np 2 hello
        ./hello alone
        ldd hello | grep -c "$(pwd -P)/keel/lib/libmpi.so.12""#;
    let source = xtask::root().join("tests/c/launch/hello.c");
    let job = user(script).args([folder.path(), &dist().prefix, &source]).run().success();
    assert_eq!(sorted(&job.stdout), ["1", "rank 0 of 1 alone", "rank 0 of 2", "rank 1 of 2"]);
}

#[test]
fn what_mpicc_shows_is_a_command_that_works() {
    let folder = tempfile::tempdir().unwrap();
    let script =
        r#"cd "$0" && line=$(mpicc -show "$1") && [ ! -e a.out ] && eval "$line" && ./a.out"#;
    let source = xtask::root().join("tests/c/launch/hello.c");
    assert_eq!(user(script).args([folder.path(), &source]).run().success().stdout, "rank 0 of 1\n");
}

#[test]
fn a_missing_compiler_is_named() {
    user("mpicc a.c").env("MPICH_CC", "no-such-cc").run().fails_saying(&["no-such-cc"]);
}

#[test]
fn the_library_has_its_soname_and_is_never_unloaded() {
    let dynamic = readelf(&["--dynamic"]);
    assert!(
        dynamic.contains("soname: [libmpi.so.12]") && dynamic.contains("NODELETE"),
        "{dynamic}"
    );
}

#[test]
fn the_library_exports_only_mpi_names_and_each_function_twice() {
    let table = readelf(&["--dyn-syms", "--wide"]);
    let rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let defined: Vec<_> = rows
        .filter_map(|row| match row[..] {
            [_, _, _, kind @ ("FUNC" | "OBJECT"), binding, _, section, name]
                if section != "UND" =>
            {
                Some((kind, binding, name))
            }
            _ => None,
        })
        .collect();
    assert!(defined.contains(&("FUNC", "WEAK", "MPI_Init")), "{table}");
    assert!(defined.contains(&("FUNC", "GLOBAL", "PMPI_Init")), "{table}");
    let functions = defined.iter().filter(|each| each.0 == "FUNC").map(|each| each.2);
    let functions = std::collections::HashSet::<_>::from_iter(functions);
    for &(kind, _, name) in &defined {
        let starts = ["MPI", "PMPI", "mpi", "pmpi", "__mpi_"];
        let is_for_modules = name.starts_with("keel_") && name.ends_with('_');
        assert!(
            starts.iter().any(|start| name.starts_with(start)) || is_for_modules,
            "{name} is exported"
        );
        if kind == "FUNC" && name.starts_with("MPI_") {
            assert!(functions.contains(&*format!("P{name}")), "no P{name}");
        }
    }
}

#[test]
fn keel_info_gives_each_component_and_where_each_setting_came_from() {
    let run = |script| user(script).env("OMPI_MCA_btl", "tcp").run().success().stdout;
    assert!(run("keel info").contains("KEEL_BTL=tcp (from OMPI_MCA_btl"));

    let info: serde_json::Value = serde_json::from_str(&run("keel info --json")).unwrap();
    assert_eq!(info["version"], base::VERSION);
    assert_eq!(info["settings"].as_array().unwrap().len(), base::settings::DECLARATIONS.len());
    for (name, usable) in [("pmi1", false), ("singleton", true), ("sm", false), ("tcp", true)] {
        let components = info["components"].as_array().unwrap();
        let component = components.iter().find(|each| each["name"] == name).expect(name);
        assert_eq!(component["usable"], usable, "{component}");
        assert_eq!(component["reason"].is_null(), usable, "{component}");
    }
}
