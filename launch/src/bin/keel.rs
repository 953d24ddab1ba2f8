fn main() -> std::process::ExitCode {
    launch::conclude(launch::keel::main())
}
