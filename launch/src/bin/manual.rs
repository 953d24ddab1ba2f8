fn main() -> std::process::ExitCode {
    launch::conclude(launch::manual::main())
}
