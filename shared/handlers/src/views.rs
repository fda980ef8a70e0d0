//! Typed views of Myaza's and Alkax's payloads, for [`Incoming::json`](crate::Incoming::json).
//!
//! Only the fields that the senders document have names here. The rest stay JSON, or take a type
//! of your own. None of these is `Debug`, because payloads do not belong in logs.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value};

/// Myaza's two shapes.
#[derive(Clone, Deserialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Myaza<Data = Value> {
    /// Every event but the status update.
    Envelope {
        /// The signed event id.
        id: String,
        /// The signed type.
        event: String,
        /// When the event was created.
        created_at: Timestamp,
        /// Depends on the type.
        data: Data,
    },
    /// `verification.status_updated`, which is flat and has no id.
    StatusUpdated {
        /// When the status changed. The event with the latest time has the current status.
        changed_at: Timestamp,
        /// The other fields. Integrations read `verificationId` and `status` from these.
        #[serde(flatten)]
        fields: Map<String, Value>,
    },
}

/// What all of Alkax's events have.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Alkax<Data = Value> {
    /// The signed event id.
    pub event_id: String,
    /// The signed type.
    #[serde(rename = "type")]
    pub event_type: String,
    /// When the event happened.
    pub occurred_at: Timestamp,
    /// The fields that depend on the kind of event.
    #[serde(flatten)]
    pub shape: AlkaxShape<Data>,
}

/// Alkax's three shapes. The signature's `v1=` prefix does not indicate the shape.
#[derive(Clone, Deserialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum AlkaxShape<Data = Value> {
    /// A subscription's event.
    Subscription {
        /// A return, or a verification's `id`, numeric `status` and `expiresAt`.
        data: Data,
    },
    /// A callback that asked for the second schema.
    CallbackV2 {
        /// The schema's version, as Alkax sent it.
        schema_version: Value,
        /// In camelCase, with a textual status.
        request: Data,
    },
    /// A callback in the default schema.
    CallbackV1 {
        /// In PascalCase, with a numeric status.
        request: Data,
    },
}
