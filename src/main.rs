//! The `nomad-watchdog` binary.

fn main() -> std::process::ExitCode {
    nomad_watchdog::main()
}
