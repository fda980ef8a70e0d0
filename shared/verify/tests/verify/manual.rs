use std::{collections::BTreeMap, fs, path::PathBuf};

use pokea_verify::{Description, Scheme};

use crate::support::{KEY, NOW, event, sign_sample};

fn page(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../docs").join(name)
}

fn read(name: &str) -> String {
    fs::read_to_string(page(name)).unwrap().replace("\r\n", "\n")
}

#[test]
fn each_example_in_the_manual_is_a_short_working_scheme() {
    let text = read("schemes.md");
    let examples: Vec<_> =
        text.split("```toml").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    assert!(examples.len() >= 3);
    for example in examples {
        assert!(example.lines().count() < 15);
        let mut file: BTreeMap<String, BTreeMap<String, Description>> =
            toml::from_str(example).unwrap();
        let scheme = Scheme::new(file.remove("schemes").unwrap().pop_first().unwrap().1).unwrap();
        assert!(event(&scheme, &sign_sample(&scheme, &[KEY], NOW)).reply().status().is_success());
    }
}
