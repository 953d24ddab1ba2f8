//! Which compiler a wrapper runs.

use std::ffi::OsString;
use std::process::Command;

pub struct Language {
    name: &'static str,
    /// In the flags and the variables that choose a compiler, best first.
    keys: &'static [&'static str],
    usual_compiler: &'static str,
}

const C: Language = Language { name: "C", keys: &["cc"], usual_compiler: "cc" };
const CXX: Language = Language { name: "C++", keys: &["cxx"], usual_compiler: "c++" };
const FORTRAN: Language =
    Language { name: "Fortran", keys: &["fc", "f90", "f77"], usual_compiler: "gfortran" };

/// How each language's compiler is chosen, in words.
pub fn choices() -> String {
    let choice = |language: Language| {
        let flags = language.keys.iter().map(|key| format!("-{key}=COMMAND"));
        let ways = flags.chain(language.variables()).collect::<Vec<_>>().join(", ");
        let Language { name, usual_compiler, .. } = language;
        format!("The compiler for {name} is the first of {ways} and {usual_compiler}.")
    };
    [C, CXX, FORTRAN].map(choice).join("\n\n")
}

impl Language {
    pub fn of_wrapper(name: &str) -> Self {
        match name {
            _ if name.starts_with("mpif") => FORTRAN,
            _ if name.starts_with("mpicxx") || name.starts_with("mpic++") => CXX,
            _ => C,
        }
    }

    fn variables(&self) -> impl Iterator<Item = String> {
        ["MPICH", "OMPI", "I_MPI"].into_iter().flat_map(|vendor| {
            self.keys.iter().map(move |key| format!("{vendor}_{}", key.to_uppercase()))
        })
    }

    /// The compiler that `argument` names, if it is a flag that does so.
    pub fn chosen_by<'a>(&self, argument: &'a str) -> Option<&'a str> {
        let (key, compiler) = argument.strip_prefix('-')?.split_once('=')?;
        self.keys.contains(&key).then_some(compiler)
    }

    /// At least one word.
    pub fn compiler(
        &self,
        chosen: Option<String>,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Vec<OsString> {
        let mut given = chosen.into_iter().chain(self.variables().filter_map(|it| variable(&it)));
        let line = given.find(|line| !line.trim().is_empty());
        line.as_deref().unwrap_or(self.usual_compiler).split_whitespace().map(Into::into).collect()
    }

    /// Under `mpif.h`, each call to one procedure may pass a buffer of another type. gfortran
    /// refuses that from version 10, and may go by any name, so it is asked.
    pub fn flag_for(&self, compiler: &[OsString]) -> Option<&'static str> {
        (self.name == FORTRAN.name).then_some(())?;
        let said =
            Command::new(&compiler[0]).args(&compiler[1..]).arg("--version").output().ok()?;
        (gfortran_major(&String::from_utf8_lossy(&said.stdout))? >= 10)
            .then_some("-fallow-argument-mismatch")
    }
}

fn gfortran_major(banner: &str) -> Option<u32> {
    let (_, version) = banner.strip_prefix("GNU Fortran (")?.split_once(") ")?;
    version.split('.').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::gfortran_major;

    #[test]
    fn the_version_follows_the_packagers_name() {
        assert_eq!(gfortran_major("GNU Fortran (Debian 12.2.0-14) 12.2.0\n"), Some(12));
        assert_eq!(gfortran_major("GNU Fortran (GCC) 8.5.0 20210514 (Red Hat 8.5.0-4)"), Some(8));
        assert_eq!(gfortran_major("flang version 19.1.0"), None);
    }
}
