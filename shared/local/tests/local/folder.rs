use std::fs;

use pokea_local::{Error, Local};
use secrecy::ExposeSecret;
use tempfile::tempdir;

#[tokio::test]
async fn keys_last_from_one_opening_to_the_next_each_in_its_own_vault() {
    let folder = tempdir().unwrap();
    let vault = Local::open(folder.path()).unwrap().source_keys();
    for text in ["a first and longer text", "second"] {
        vault.write(text.into()).await.unwrap();
    }
    let again = Local::open(folder.path()).unwrap();
    assert_eq!(again.source_keys().read().await.unwrap().unwrap().expose_secret(), "second");
    assert!(again.destination_keys().read().await.unwrap().is_none());
}

#[cfg(unix)]
#[tokio::test]
async fn only_the_owner_can_read_the_folder_and_git_ignores_all_of_it() {
    use std::{os::unix::fs::PermissionsExt, process::Command};

    let project = tempdir().unwrap();
    let folder = project.path().join("nested/.pokea");
    let local = Local::open(&folder).unwrap();
    local.source_keys().write("{}".into()).await.unwrap();
    local.destination_keys().write("{}".into()).await.unwrap();

    let mode = |name| fs::metadata(folder.join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode("."), 0o700);
    for name in ["inbox.db", "inbox.db-wal", "source-keys.json", "destination-keys.json"] {
        assert_eq!(mode(name), 0o600, "{name}");
    }
    let git = |args: &[&str]| {
        let output =
            Command::new("git").args(args).current_dir(&project).env_remove("GIT_DIR").output();
        output.ok().filter(|output| output.status.success()).unwrap().stdout
    };
    git(&["init"]);
    assert_eq!(git(&["status", "--porcelain"]), b"");
}

#[test]
fn a_persons_own_gitignore_is_added_to_once() {
    let folder = tempdir().unwrap();
    let path = folder.path().join(".gitignore");
    fs::write(&path, "target").unwrap();
    for _ in 0..2 {
        Local::open(folder.path()).unwrap();
    }
    let text = fs::read_to_string(path).unwrap();
    assert!(text.starts_with("target\n") && text.matches("/source-keys.json\n").count() == 1);
}

#[test]
fn many_can_open_a_new_folder_at_once() {
    let folder = tempdir().unwrap();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| Local::open(folder.path().join("new")).unwrap());
        }
    });
}

#[test]
fn a_newer_or_foreign_database_is_refused_and_left_as_it_is() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("inbox.db");
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let newer = fs::read(&path).unwrap();
    assert!(matches!(Local::open(folder.path()), Err(Error::Newer(_))));
    assert_eq!(fs::read(&path).unwrap(), newer);

    let foreign = "not a database\n".repeat(100);
    fs::write(&path, &foreign).unwrap();
    assert!(matches!(Local::open(folder.path()), Err(Error::Database { .. })));
    assert_eq!(fs::read_to_string(&path).unwrap(), foreign);
}
