use std::time::Duration;

use jiff::SignedDuration;
use pokea_verify::{Refusal, Settings};

use crate::support::*;

#[test]
fn the_window_includes_its_ends_and_a_source_may_replace_it() {
    let (myaza, linear) = (builtin("myaza"), builtin("linear"));
    let narrow =
        linear.with(Settings { window: Some(Duration::from_secs(10)), endpoint_id: None }).unwrap();
    for (scheme, behind, ahead) in [(myaza, 300, 300), (linear, 8 * 3600, 60), (narrow, 10, 10)] {
        let judge = |seconds| {
            refusal(
                &scheme,
                &sign_sample(&scheme, &[KEY], NOW + SignedDuration::from_secs(seconds)),
            )
        };
        assert_eq!([-behind, ahead].map(judge), [None; 2]);
        assert_eq!([-behind - 1, ahead + 1].map(judge), [Some(Refusal::Timestamp); 2]);
    }
}

#[test]
fn the_window_header_only_narrows() {
    let scheme = builtin("myaza");
    let judge = |age, window| {
        let request = sign_sample(&scheme, &[KEY], NOW - SignedDuration::from_secs(age));
        refusal(&scheme, &with_header(request, "x-myaza-replay-window", window))
    };
    assert_eq!([judge(100, "60"), judge(400, "9999")], [Some(Refusal::Timestamp); 2]);
    for nonsense in ["", "0", "-5", "+5", "soon", "1.5", "99999999999999999999999"] {
        assert_eq!(judge(100, nonsense), None, "{nonsense}");
    }
}

#[test]
fn a_retry_that_keeps_its_first_signature_is_accepted() {
    // Minutes from the first attempt to the last retry.
    let retries = [("linear", 421), ("mailgun", 485), ("zoom", 85)];
    for (name, minutes) in retries {
        let scheme = builtin(name);
        let retry = sign_sample(&scheme, &[KEY], NOW - SignedDuration::from_mins(minutes));
        assert_eq!(refusal(&scheme, &retry), None, "{name}");
    }
}
