//! Finding a sender.

use serde_json::Value;

use crate::project::Project;

const OWN: &str = "environment = 'test'\n[schemes.acme]\nextends = 'github'";

fn found(project: &Project, words: &str) -> Vec<Value> {
    project.json(&format!("schemes {words}")).iter().map(|it| it["name"].clone()).collect()
}

#[test]
fn a_sender_is_found_by_any_of_its_names() {
    let project = Project::new(OWN);
    assert_eq!(found(&project, "WhatsApp"), ["meta"]);
    assert_eq!(found(&project, "checkout.com"), ["checkout-com"]);
    assert_eq!(found(&project, "teams microsoft"), ["microsoft-teams"]);
    assert_eq!(found(&project, "flutter"), ["flutterwave", "flutterwave-v3"]);
    assert_eq!(found(&project, "acm"), ["acme"]);
    project.run("schemes strpe").fails_with("did you mean \"stripe\"");
    project.run("schemes ramp").fails_with("how to describe another");
}

#[test]
fn a_schemes_own_name_shows_it_alone_with_its_evidence() {
    let project = Project::new(OWN);
    assert_eq!(found(&project, "gitlab"), ["gitlab"]);
    let shown = project.run("schemes gitlab").ok().out;
    assert!(shown.contains("Key: ") && shown.contains("See also: gitlab-token"), "{shown}");
    for (name, evidence) in [("stripe", "sdk"), ("gitlab", "docs"), ("yoco", "second-hand")] {
        assert_eq!(project.json(&format!("schemes {name}"))[0]["evidence"], evidence);
    }
    assert_eq!(project.json("schemes acme")[0]["evidence"], Value::Null);
}

#[test]
fn a_key_of_the_wrong_form_is_refused_and_a_generated_one_has_the_right_form() {
    let project = Project::new("environment = 'test'\n[sources.pay]\nscheme = 'stripe'");
    let refused =
        project.pipe("sk_live_MARKER", "secret add pay").fails_with("starts with `whsec_`");
    assert!(refused.err.contains("signing secret") && !refused.err.contains("MARKER"));
    assert!(project.run("secret add pay --generate").ok().out.starts_with("whsec_"));
}

#[test]
fn a_projects_own_scheme_outlives_a_built_in_one_of_its_name() {
    let project = Project::new(
        "environment = 'test'\n[schemes.polar]\nextends = 'paystack'\n[sources.pay]\nscheme = 'polar'",
    );
    assert_eq!(project.json("schemes polar")[0]["window_seconds"], Value::Null);
    project.pipe("key", "secret add pay").ok();
    let request = project.json("send pay --lambda-event").remove(0);
    assert!(request["headers"]["x-paystack-signature"].is_string(), "{request}");
}
