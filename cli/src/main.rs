//! The `pokea` command, with the built-in handlers.

/// Under load, `pokea dev` often frees memory on another thread than the one that allocated it,
/// which mimalloc does quickly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    pokea::main(pokea::Handlers::builtin())
}
