fn main() -> std::process::ExitCode {
    launch::conclude(launch::mpiexec::main())
}
