//! Large bodies.

use bytes::Bytes;
use pokea_inbox::ports::Objects;

use super::unique;

pub async fn all(objects: &dyn Objects) {
    the_last_bytes_put_read_back_exactly(objects).await;
    deleting_twice_is_no_error(objects).await;
    names_list_in_byte_order_from_anywhere(objects).await;
}

async fn the_last_bytes_put_read_back_exactly(objects: &dyn Objects) {
    let name = format!("{}/member#1/hash", unique());
    assert_eq!(objects.get(&name).await.unwrap(), None);
    let largest = Bytes::from((0..=255).collect::<Vec<u8>>().repeat(3 * 4096));
    for bytes in [largest, Bytes::from_static(b"\xff\0"), Bytes::new()] {
        objects.put(&name, bytes.clone()).await.unwrap();
        assert!(
            objects.get(&name).await.unwrap().as_ref() == Some(&bytes),
            "{} bytes",
            bytes.len()
        );
    }
    objects.delete(&name).await.unwrap();
}

async fn deleting_twice_is_no_error(objects: &dyn Objects) {
    let name = unique();
    objects.put(&name, Bytes::from_static(b"body")).await.unwrap();
    for _ in 0..2 {
        objects.delete(&name).await.unwrap();
        assert_eq!(objects.get(&name).await.unwrap(), None);
    }
}

async fn names_list_in_byte_order_from_anywhere(objects: &dyn Objects) {
    let stem = unique();
    let names = ["-a", "/10", "/9", "/B", "/a", "/a/b", "0"].map(|end| format!("{stem}{end}"));
    for name in names.iter().rev() {
        objects.put(name, Bytes::from_static(b"body")).await.unwrap();
    }
    assert_eq!(objects.list(&stem, 7).await.unwrap(), names);
    assert_eq!(objects.list(&names[1], 3).await.unwrap(), names[2..5]);
    assert_eq!(objects.list(&format!("{stem}/C"), 1).await.unwrap(), names[4..5]);
    assert_eq!(objects.list("", 2).await.unwrap().len(), 2);
    for name in &names {
        objects.delete(name).await.unwrap();
    }
    assert!(!objects.list(&stem, 7).await.unwrap().iter().any(|name| name.starts_with(&stem)));
}
