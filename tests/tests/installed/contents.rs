//! What the installed files hold.

use std::process::Command;

use tests::{customer, dist};
use xtask::{capture, tree};

#[test]
fn no_file_names_a_folder_of_the_machine_that_built_it() {
    let mut grep = Command::new("grep");
    grep.args(["--recursive", "--files-with-matches", "--fixed-strings"]);
    for (folder, _) in xtask::dist::private_folders().unwrap() {
        grep.arg("-e").arg(folder.join(""));
    }
    let found = grep.arg(&dist().prefix).output().unwrap();
    assert_eq!(found.status.code(), Some(1), "{}", String::from_utf8_lossy(&found.stdout));
}

#[test]
fn programs_and_libraries_need_only_libc_and_libgcc() {
    // An older glibc comes in several parts.
    let allowed =
        ["[libc.", "[libgcc_s.", "[ld-linux", "[libpthread.", "[libdl.", "[librt.", "[libutil."];
    let paths = tree::list(&dist().prefix).unwrap().into_iter().map(|it| dist().prefix.join(it));
    let is_elf = |bytes: Vec<u8>| bytes.starts_with(b"\x7fELF");
    let binaries: Vec<_> =
        paths.filter(|it| !it.is_symlink() && std::fs::read(it).is_ok_and(is_elf)).collect();
    assert!(binaries.contains(&dist().lib().join("libmpi.so.12")), "{binaries:?}");
    for binary in binaries {
        let dynamic = capture(Command::new("readelf").arg("--dynamic").arg(&binary)).unwrap();
        assert!(!dynamic.contains("PATH)"), "{binary:?} has a run path:\n{dynamic}");
        for needed in dynamic.lines().filter(|line| line.contains("(NEEDED)")) {
            assert!(allowed.iter().any(|name| needed.contains(name)), "{binary:?}: {needed}");
        }
    }
}

#[test]
fn man_has_a_clean_page_for_each_program_and_for_the_settings() {
    let script = r#"set +x; export PATH=$1/bin:$PATH MANWIDTH=200; unset MANPATH
        for page in $(ls "$1/bin") keel-doctor keel-settings; do man --warnings "$page"; done"#;
    let Some(outcome) = customer::run(script, &[&dist().prefix]) else { return };
    assert_eq!(outcome.stderr, "+ set +x\n");
    let settings = base::settings::DECLARATIONS.iter().map(|each| each.name);
    for word in settings.chain(["--machinefile", "--showme:link", "OMPI_FC", "--json"]) {
        assert!(outcome.stdout.contains(word), "no page has {word}");
    }
}

#[test]
fn bash_completes_flags_and_commands() {
    let script = r#"completions=$1/share/bash-completion/completions; set +eu
        for line in "mpirun --keep" "keel doc"; do
            COMP_WORDS=($line) COMP_CWORD=1
            . "$completions/${COMP_WORDS[0]}"
            "_${COMP_WORDS[0]}" "${COMP_WORDS[@]}" "${COMP_WORDS[0]}"
            echo "${COMPREPLY[*]}"
        done"#;
    let Some(outcome) = customer::run(script, &[&dist().prefix]) else { return };
    assert_eq!(outcome.stdout, "--keep-going\ndoctor\n");
}
