//! `pokea secret` and `pokea callback`.

use serde_json::{Value, json};

use crate::project::{Project, SHIPPED, eventually};

fn stored(project: &Project, side: &str) -> Value {
    serde_json::from_str(&project.read(&format!(".pokea/{side}-keys.json"))).unwrap()
}

/// The status that an event signed with `key` gets.
fn status_with(project: &Project, key: &str) -> Value {
    let sent = project.command("send kyc --json").env("POKEA_SECRET", key).output().unwrap();
    serde_json::from_slice::<Value>(&sent.stdout).unwrap()["status"].clone()
}

#[test]
fn a_key_is_the_same_however_it_was_saved() {
    let project = Project::new(SHIPPED);
    for saved in ["k3y", "k3y\n", "k3y\r\n", "\u{feff}k3y\r\n", "k3y\n\n"] {
        project.pipe(saved, "secret add kyc").ok();
    }
    assert_eq!(stored(&project, "source"), json!({ "kyc": [{ "key": "k3y" }] }));
}

#[test]
fn a_doubtful_key_is_refused_and_not_repeated() {
    let project = Project::new(SHIPPED);
    for (input, arguments, words) in [
        ("\n", "kyc", "empty"),
        ("MARKER \n", "kyc", "white space"),
        ("\"MARKER\"", "kyc", "quotes"),
        ("MAR\u{200b}MARKER", "kyc", "invisible"),
        ("MARKER\nMARKER", "kyc", "several lines"),
        ("MARKER!", "app", "whsec_"),
        ("MARKER", "callback-sealing", "32 characters"),
        ("MARKER", "kyx", "did you mean"),
        ("", "kyc MARKER", "never an argument"),
        ("", "kyc MARKER MARKER", "never an argument"),
        ("", "MARKER", "use one of"),
    ] {
        let failed = project.pipe(input, &format!("secret add {arguments}")).fails_with(words);
        assert!(!failed.err.contains("MARKER"), "{failed:?}");
    }
    assert!(project.json("secret list").iter().all(|name| name["keys"] == json!([])));
}

#[test]
fn a_rotation_refuses_no_honest_request() {
    let project = Project::new(SHIPPED);
    project.pipe("old", "secret add kyc").ok();
    let _dev = project.dev();
    eventually("a 401", || status_with(&project, "new") == 401);
    project.run("secret expect kyc").ok();
    eventually("a 503", || status_with(&project, "new") == 503);
    project.pipe("new", "secret add kyc").ok();
    project.run("secret retire kyc").ok();
    eventually("both keys", || ["new", "old"].map(|key| status_with(&project, key)) == [200, 200]);
    project.run("secret retire kyc --grace 0s").ok();
    eventually("one key", || ["new", "old"].map(|key| status_with(&project, key)) == [200, 401]);
}

#[test]
fn a_mistyped_key_does_not_end_the_expectation() {
    let project = Project::new(SHIPPED);
    project.pipe("old", "secret add kyc").ok();
    let _dev = project.dev();
    project.run("secret expect kyc").ok();
    project.pipe("mistyped", "secret add kyc").ok();
    assert_eq!(status_with(&project, "new"), 503);
    project.pipe("new", "secret add kyc").ok();
    assert_eq!(status_with(&project, "new"), 200);
    eventually("a 401", || status_with(&project, "a stranger's") == 401);
}

#[test]
fn rotating_one_endpoints_key_leaves_the_others() {
    let project = Project::new(SHIPPED);
    for (key, label) in [("platform", ""), ("connect", " --label connect"), ("rolled", "")] {
        project.pipe(key, &format!("secret add kyc{label}")).ok();
    }
    let _dev = project.dev();
    project.run("secret retire kyc --grace 0s").ok();
    let statuses = || ["platform", "connect", "rolled"].map(|key| status_with(&project, key));
    eventually("two keys", || statuses() == [401, 200, 200]);
    let connect = || project.json("secret list kyc")[0]["keys"][1].clone();
    eventually("its use", || connect()["last_verified"].is_string());
    assert_eq!(connect()["label"], "connect");
}

#[test]
fn of_several_unlabelled_keys_none_is_retired_by_guess() {
    let project = Project::new(SHIPPED);
    for key in ["platform", "connect", "rolled"] {
        project.pipe(key, "secret add kyc").ok();
    }
    project.run("secret retire kyc").fails_with("several older keys");
}

#[test]
fn a_made_up_key_is_reported_and_ends_with_the_real_one() {
    let project = Project::new(SHIPPED);
    let _dev = project.dev();
    let is_reported =
        || project.run("doctor").out.contains(r#""kyc" has only a key that `pokea dev` made up"#);
    assert!(is_reported());
    project.pipe("real", "secret add kyc").ok();
    assert_eq!(stored(&project, "source")["kyc"], json!([{ "key": "real" }]));
    assert!(!is_reported());
}

#[test]
fn the_last_key_is_retired_only_by_name_and_with_consent() {
    let project = Project::new(SHIPPED);
    let added = project.pipe("key", "secret add kyc --json").ok().lines();
    let retire = format!("secret retire kyc {}", added[0]["fingerprint"].as_str().unwrap());
    project.run("secret retire kyc --yes").fails_with("no key but its newest");
    project.run(&retire).fails_with("left without a key");
    let soon = project.json(&format!("{retire} --grace 1h --yes"));
    assert_eq!(project.json(&format!("{retire} --grace 9h --yes")), soon);
    let doctor = project.run("doctor");
    assert!(doctor.code == 1 && doctor.out.contains("last key of source \"kyc\""), "{doctor:?}");
}

#[test]
fn a_name_on_both_sides_is_not_guessed() {
    let project = Project::new(
        &SHIPPED.replace("destinations.app", "destinations.kyc").replace("\"app\"", "\"kyc\""),
    );
    project.run("secret add kyc --generate").fails_with("same name");
}

#[test]
fn a_generated_key_is_printed_once() {
    let project = Project::new(SHIPPED);
    let key = project.run("secret add app --generate").ok().out;
    assert_eq!(stored(&project, "destination")["app"][0]["key"], key.trim());
    assert!(!project.run("secret list --json").ok().out.contains(key.trim()));
}

#[test]
fn verify_tokens_and_header_secrets_have_names_too() {
    let project = Project::new(
        "environment = 'test'\nsources.page.scheme = 'meta'\n[destinations.app]\n\
         url = 'https://app.invalid'\nheaders.authorization.secret = 'api-token'",
    );
    project.pipe("one", "secret add page.verify-token").ok();
    project.pipe("two", "secret add api-token").ok();
    assert_eq!(stored(&project, "source")["page.verify-token"][0]["key"], "one");
    assert_eq!(stored(&project, "destination")["api-token"][0]["key"], "two");
}

#[test]
fn a_generated_url_secret_is_printed_as_the_url_and_appears_nowhere_else() {
    let project = Project::new(
        "environment = 'test'\nsources.pay.scheme = 'mpesa-daraja'\n\
         sources.hub = { scheme = 'github', settings.secret_in = 'query:token' }",
    );
    let path = project.run("secret add pay --generate").ok().out;
    assert!(path.starts_with("/webhooks/pay/"), "{path}");
    project.pipe("key", "secret add hub").ok();
    project.pipe("guessable", "secret add hub.url-secret").fails_with("16 or more");
    let _dev = project.dev();
    let added = project.json("secret add hub.url-secret --generate").remove(0);
    let secret = added["key"].as_str().unwrap();
    assert_eq!(
        added["url"],
        format!("{}/webhooks/hub?token={secret}", project.read(".pokea/inbox.url"))
    );

    for source in ["pay", "hub"] {
        assert_eq!(project.send("", &format!("{source} --id evt_1"))["outcome"], "accepted");
    }
    let seen = project.read("dev.log") + &project.run("events list --json").ok().out;
    assert!(!seen.contains(secret) && !seen.contains(path.trim().rsplit('/').next().unwrap()));
}

#[test]
fn an_encrypted_sample_is_sent_and_decrypted() {
    let project = Project::new(
        r#"environment = 'test'
        sources.pay.scheme = 'sealed'
        [schemes.sealed]
        signature = 'header:Signature'
        encrypted = { ciphertext = '/data', nonce = '/nonce' }
        id = '/plaintext/id'
        sample.body = '{"nonce":"","data":{"id":"$id"}}'"#,
    );
    let _dev = project.dev();
    assert_eq!(project.send("", "pay --id evt_1")["outcome"], "accepted");
    assert_eq!(project.ids("--source pay"), ["evt_1"]);
}

#[test]
fn keys_that_cannot_be_read_are_never_overwritten() {
    let project = Project::new(SHIPPED);
    project.pipe("key", "secret add kyc").ok();
    for damaged in [r#"{"kyc": "MARKER",}"#, r#"{"kyc": [{"kye": "MARKER"}]}"#] {
        project.write(".pokea/source-keys.json", damaged);
        assert!(
            !project.pipe("key", "secret add kyc").fails_with("by hand").err.contains("MARKER")
        );
        assert_eq!(project.read(".pokea/source-keys.json"), damaged);
    }
}

#[test]
fn keys_added_at_the_same_time_are_all_kept() {
    let project = Project::new(SHIPPED);
    let adding: Vec<_> =
        (0..8).map(|_| project.command("secret add kyc --generate").spawn().unwrap()).collect();
    assert!(adding.into_iter().all(|child| child.wait_with_output().unwrap().status.success()));
    assert_eq!(stored(&project, "source")["kyc"].as_array().unwrap().len(), 8);
}

#[test]
fn a_callback_outlives_its_sealing_key() {
    let project = Project::new(SHIPPED);
    let _dev = project.dev();
    let callback = project.json("callback returns customer first").remove(0);
    let sealing = project.json("secret list callback-sealing").remove(0);
    let only = sealing["keys"][0]["fingerprint"].as_str().unwrap();
    project.run(&format!("secret retire callback-sealing {only} --yes")).fails_with("newer");

    assert_eq!(project.run("secret add callback-sealing --generate").ok().out, "");
    project.run("secret retire callback-sealing --grace 0s").ok();
    assert_eq!(project.json("callback returns customer first")[0], callback);
    let reference = callback["reference"].as_str().unwrap();
    assert_eq!(project.send("", &format!("returns --reference {reference}"))["status"], 200);
}

#[test]
fn a_senders_callback_secret_is_imported() {
    let project = Project::new(SHIPPED);
    let awaited = project.json("callback returns customer first --await-secret").remove(0);
    assert_eq!(awaited["secret"], Value::Null);
    project.pipe("theirs\r\n", "callback returns customer first --import").ok();
    let imported = project.json("callback returns customer first").remove(0);
    assert_eq!((&imported["path"], &imported["secret"]), (&awaited["path"], &json!("theirs")));
    project.run("callback kyc customer first").fails_with("no callbacks");
}

#[test]
fn an_event_through_a_replaced_callback_is_shown_as_superseded() {
    let project = Project::new(SHIPPED);
    let _dev = project.dev();
    let first = project.json("callback returns customer first").remove(0);
    project.run("callback returns customer second").ok();
    project
        .send("", &format!("returns --id a --reference {}", first["reference"].as_str().unwrap()));
    eventually("its line", || project.read("dev.log").contains("superseded returns  a"));
}
