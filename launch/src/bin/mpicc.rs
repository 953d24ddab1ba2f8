fn main() -> std::process::ExitCode {
    launch::conclude(launch::mpicc::main())
}
