//! The `pokea` command, with the built-in handlers.

fn main() -> std::process::ExitCode {
    pokea::main(pokea::Handlers::builtin())
}
