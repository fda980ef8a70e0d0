//! What the repository publishes about the format agrees with the parser.

use std::{fs, path::PathBuf};

use pokea_inbox::{Config, config::json_schema};

fn at_root(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "..", "..", name].iter().collect()
}

#[test]
fn the_json_schema_is_current() {
    let (path, schema) = (at_root("pokea.schema.json"), json_schema());
    if std::env::var_os("POKEA_BLESS").is_some() {
        fs::write(&path, format!("{schema:#}\n")).unwrap();
    }
    let published: serde_json::Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    assert!(published == schema, "pokea.schema.json is stale: run this test with POKEA_BLESS=1");
}

#[test]
fn the_examples_in_the_reference_make_one_sound_file() {
    let page = fs::read_to_string(at_root("docs/configuration.md")).unwrap();
    let examples = page.split("```toml").skip(1).map(|rest| rest.split("```").next().unwrap());
    let config = Config::parse(&examples.collect::<String>()).unwrap();
    assert!(config.routes.iter().any(|route| route.reconcile.is_some()));
}
