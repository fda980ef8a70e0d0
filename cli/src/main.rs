//! The `pokea` command, with the built-in handlers.

/// Under load, `pokea dev` frees much on one thread that it allocated on another.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    pokea::main(pokea::Handlers::builtin())
}
