use std::process::ExitCode;

fn main() -> ExitCode {
    sluice_agent::command::main()
}
