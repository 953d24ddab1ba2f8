//! Each build system finds Keel, on a machine that has two other MPIs.

use tests::{customer, dist};

/// Runs `script` with a copy of Keel in `$keel`, a folder of the given name.
fn with_keel_in(name: &str, script: &str) {
    let script = format!("keel=$PWD/$2; cp -a \"$1/.\" \"$keel\"\n{script}");
    customer::run(&script, &[&dist().prefix, &name]);
}

const LOAD_MODULE: &str = r#"eval "$(MODULEPATH=$keel/share/modulefiles modulecmd bash load keel)"
    unset LD_LIBRARY_PATH"#;

#[test]
fn a_cmake_project_in_three_languages_passes_its_tests() {
    with_keel_in(
        "my keel",
        r#"cmake -G Ninja -S "$TESTS/projects/cmake" -B build -DMPI_HOME="$keel"
        cmake --build build
        grep -Fx "MPIEXEC_EXECUTABLE:FILEPATH=$keel/bin/mpiexec" build/CMakeCache.txt
        for language in C CXX Fortran; do loads build/in_$language "$keel"; done
        ctest --test-dir build --output-on-failure | tee results
        grep "0 tests failed out of 3" results"#,
    );
}

#[test]
fn meson_finds_a_loaded_module_by_either_method() {
    let script = r#"for method in auto config-tool; do
            meson setup -Dmethod=$method $method "$TESTS/projects/meson"
            ninja -C $method
            for program in $method/in_{c,fortran}; do
                ldd $program | grep "libmpi.so.12 => $keel/"
                on_four_ranks mpiexec $program
            done
        done"#;
    with_keel_in("my keel", &format!("{LOAD_MODULE}\n{script}"));
}

#[test]
fn pkg_config_gives_the_flags_of_either_abi() {
    let script = r#"for pair in mpi:libmpi.so.12 keel-abi:libmpi_abi.so.1; do
            eval cc '"$TESTS/c/launch/hello.c"' "$(pkg-config --cflags --libs ${pair%:*})" -o hello
            ldd hello | grep "${pair#*:} => $keel/"
            on_four_ranks mpiexec ./hello
        done"#;
    with_keel_in("my keel", &format!("{LOAD_MODULE}\n{script}"));
}

#[test]
fn any_name_for_gfortran_gets_the_flag_that_mpif_h_needs() {
    with_keel_in(
        "keel",
        r#"ln -s "$(command -v gfortran)" fc
        [ "$(OMPI_FC=./fc keel/bin/mpifort -showme:compile)" = "-I$keel/include -fallow-argument-mismatch" ]
        [ "$(OMPI_FC=true keel/bin/mpifort -showme:compile)" = "-I$keel/include" ]"#,
    );
}
