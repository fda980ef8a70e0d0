use bytes::Bytes;
use pokea_verify::{Id, Refusal, Signed, Verdict};

use crate::support::*;

fn adyen_batch(references: &[&str]) -> Signed {
    let item = |reference| {
        format!(
            r#"{{"NotificationRequestItem":{{"additionalData":{{"hmacSignature":""}},"amount":{{"value":1130}},
            "eventCode":"REFUND","pspReference":"{reference}","success":"false"}}}}"#
        )
    };
    let items: Vec<_> = references.iter().map(item).collect();
    sign(
        &builtin("adyen"),
        "",
        format!(r#"{{"live":"false","notificationItems":[{}]}}"#, items.join(",")),
    )
}

#[test]
fn an_item_is_the_same_event_in_any_batch() {
    let scheme = builtin("adyen");
    let (first, second) =
        (event(&scheme, &adyen_batch(&["A", "B"])), event(&scheme, &adyen_batch(&["B"])));
    assert_eq!((first.is_batch(), first.id()), (true, &Id::Content));
    let (first, second) =
        (scheme.split(first.body()).unwrap(), scheme.split(second.body()).unwrap());
    assert_eq!(first.envelope, r#"{"live":"false","notificationItems":[]}"#);
    let (again, once) = (&second.items[0], &first.items[1]);
    assert_eq!(
        (again.id(), again.event_type(), again.is_batch()),
        (&Id::Given("REFUND:B".into()), "REFUND", false)
    );
    assert_eq!((once.id(), once.content_hash()), (again.id(), again.content_hash()));
}

#[test]
fn an_item_sent_again_under_a_newer_key_is_a_duplicate() {
    let scheme = builtin("adyen");
    let hashes = |key| {
        let verdict = judge_with(&scheme, &sign_sample(&scheme, &[key], NOW), &[key]);
        let Ok(Verdict::Event(batch)) = verdict else { panic!("{verdict:?}") };
        (batch.content_hash(), scheme.split(batch.body()).unwrap().items[0].content_hash())
    };
    assert_eq!(hashes(KEY), hashes(OTHER_KEY));
}

#[test]
fn every_item_must_verify() {
    let (scheme, batch) = (builtin("adyen"), adyen_batch(&["A", "B", "C"]));
    for reference in ["\"A\"", "\"B\"", "\"C\""] {
        assert_eq!(refusal(&scheme, &edited(&batch, reference, "\"X\"")), Some(Refusal::Signature));
    }
    assert_eq!(refusal(&scheme, &edited(&batch, "}}]", "}},{}]")), Some(Refusal::Missing));
    assert_eq!(refusal(&scheme, &adyen_batch(&[])), Some(Refusal::Missing));
}

#[test]
fn a_signed_field_cannot_be_overridden_by_one_that_another_parser_prefers() {
    let (scheme, batch) = (builtin("adyen"), adyen_batch(&["A"]));
    let edits = [
        (r#""false"}}"#, r#""false","success":"true"}}"#),
        (r#""false"}}"#, r#""false","succ\u0065ss":"true"}}"#),
        (r#""false"}}"#, r#""false","Success":"true"}}"#),
        (r#""false"}}"#, r#""false","ſuccess":"true"}}"#),
        (r#""false"}}"#, r#""false","amount":{"value":9}}}"#),
        (r#""false"}}"#, r#""false","merchantReference":["order-9"]}}"#),
        ("]}", r#"],"notificationItems":[{"forged":1}]}"#),
        ("]}", r#"]}{"notificationItems":[]}"#),
    ];
    for (from, to) in edits {
        assert_eq!(refusal(&scheme, &edited(&batch, from, to)), Some(Refusal::Malformed), "{to}");
    }
}

#[test]
fn a_batch_that_differs_only_in_volatile_fields_is_a_duplicate() {
    let scheme = builtin("hubspot");
    let hash = |attempt: u8| {
        let body = format!(
            r#"[{{"eventId":1,"attemptNumber":{attempt}}},{{"eventId":2,"attemptNumber":{attempt}}}]"#
        );
        event(&scheme, &sign(&scheme, "", body)).content_hash()
    };
    assert_eq!(hash(0), hash(10));
}

#[test]
fn items_keep_their_bytes_and_need_no_id() {
    let batch = builtin("sendgrid")
        .split(&"\u{feff}[ {\"sg_event_id\" : \"a\"},\r\n{ }, 7]\r\n".into())
        .unwrap();
    let items: Vec<_> =
        batch.items.iter().map(|item| (item.id().clone(), item.body().clone())).collect();
    let expected = [
        (Id::Given("a".into()), "{\"sg_event_id\" : \"a\"}"),
        (Id::Content, "{ }"),
        (Id::Content, "7"),
    ];
    assert_eq!(items, expected.map(|(id, body)| (id, Bytes::from(body))));
}

#[test]
fn what_cannot_be_split_without_loss_is_left_whole() {
    for body in ["", "[]", "{}", "[{},", "[{}] [{}]", "[{} {}]"] {
        assert!(builtin("sendgrid").split(&body.into()).is_none(), "{body}");
    }
    assert!(builtin("stripe").split(&"[{}]".into()).is_none());
}

#[test]
fn a_huge_batch_is_split() {
    let items: Vec<_> = (0..20_000).map(|id| format!(r#"{{"sg_event_id":{id}}}"#)).collect();
    let batch = builtin("sendgrid").split(&format!("[{}]", items.join(",")).into()).unwrap();
    assert_eq!(batch.items.last().unwrap().id(), &Id::Given("19999".into()));
}
