//! The whole `pokea` command, whose `dev` runs these handlers.

fn main() -> std::process::ExitCode {
    pokea::main(loyalty::handlers())
}
