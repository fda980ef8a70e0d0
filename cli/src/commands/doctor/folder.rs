//! The checks of a local data folder.

use pokea_local::Local;

use super::Finding;

const CHECK: &str = "data";
/// With less free space, the next large event or the next checkpoint of SQLite's log can fail.
const MIN_FREE_BYTES: u64 = 4 * 1024 * 1024;

pub async fn examine(local: &Local) -> Vec<Finding> {
    let database = match local.is_sound().await {
        Ok(true) => Finding::ok(CHECK, "the database is sound"),
        Ok(false) | Err(_) => Finding::error(
            CHECK,
            "the database is damaged, or cannot be read",
            "stop `pokea dev`, copy the folder, and restore a backup or run `sqlite3 inbox.db .recover`",
        ),
    };
    let disk = local.free_bytes().map_or_else(|error| Finding::failed(CHECK, &error.into()), disk);
    vec![database, disk]
}

fn disk(free_bytes: u64) -> Finding {
    if free_bytes < MIN_FREE_BYTES {
        let message =
            format!("the disk has only {} KiB free, so senders may get 503", free_bytes / 1024);
        return Finding::error(
            CHECK,
            message,
            "free some space, or shorten the sources' `retention`",
        );
    }
    Finding::ok(CHECK, format!("the disk has {} MiB free", free_bytes / 1024 / 1024))
}

#[cfg(test)]
mod tests {
    use super::{super::Level, *};

    #[test]
    fn a_full_disk_is_an_error_and_a_small_one_is_not() {
        assert!(disk(0).level == Level::Error && disk(15_000_000).level == Level::Ok);
    }
}
