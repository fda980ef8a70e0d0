//! The handlers that every worker has.

mod alkax_refund;
mod myaza_status;

pub use self::{alkax_refund::AlkaxRefund, myaza_status::MyazaStatus};

fn check_pointer(setting: &str, pointer: &str) -> Result<(), String> {
    if pointer.starts_with('/') {
        return Ok(());
    }
    Err(format!("`{setting}` is a JSON pointer, so it starts with a slash: \"/{pointer}\""))
}
