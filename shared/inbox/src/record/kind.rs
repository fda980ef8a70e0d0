//! The kinds of small record that are found by name.

use crate::ports::Key;

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident = $prefix:literal, version $version:literal;)*) => {
        /// What a keyed record holds. Each kind has a version of its own, raised only when an
        /// earlier release could misread the record.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum RecordKind {
            $($(#[$doc])* $kind,)*
        }

        impl RecordKind {
            /// The start of its keys.
            pub fn prefix(self) -> &'static str {
                match self {
                    $(Self::$kind => $prefix,)*
                }
            }

            /// The newest version of its shape.
            pub fn version(self) -> u32 {
                match self {
                    $(Self::$kind => $version,)*
                }
            }

            /// The kind of the record under a key; `None` for an event or a delivery.
            pub fn of(key: &Key) -> Option<Self> {
                match key.group.split_once(':')?.0 {
                    $($prefix => Some(Self::$kind),)*
                    _ => None,
                }
            }
        }
    };
}

kinds! {
    /// A source's refusals, and the use of the keys under a name.
    Activity = "activity", version 1;
    /// A callback and its sealed secret.
    Callback = "callback", version 1;
    /// The callback that an attempt key was given.
    CallbackAttempt = "attempt", version 1;
    /// A subject's newest callback.
    CallbackSubject = "subject", version 1;
    /// How far the comparison with a sender's API has come.
    CatchUp = "catch-up", version 1;
    /// The first event that brought some content.
    ContentGuard = "content", version 1;
    /// Every destination's pause and health.
    DestinationStatuses = "board", version 1;
    /// The workers that run dispatchers.
    DispatcherPool = "dispatchers", version 1;
    /// One destination's dispatchers, and what they have learned.
    DispatchState = "dispatch", version 1;
    /// The event that emitted an effect.
    EffectName = "effect", version 1;
    /// When the latest erased request that claimed an event id came to the quarantine.
    ErasedRequest = "erased-request", version 1;
    /// How often a source's published keys have been fetched in this minute.
    FetchBudget = "fetches", version 1;
    /// A key that a sender has handed over in a handshake, sealed.
    HandedKey = "handed", version 1;
    /// Whether a long lane's deliveries of format 1 are in the log index.
    Format1Check = "format1", version 1;
    /// Whatever a handler keeps.
    HandlerRecord = "record", version 1;
    /// Keeps two commands from editing the keys at once.
    Lock = "lock", version 1;
    /// The last object that the sweeper has looked at.
    ObjectCursor = "objects", version 1;
    /// An entity's newest versions at one destination.
    OrderMark = "order", version 1;
    /// What a sender's key server last answered.
    PublishedKeys = "published", version 1;
    /// When to see whether an object is still needed.
    PurgeTicket = "purge", version 1;
    /// The refused requests that a source keeps.
    Quarantine = "quarantine", version 1;
    /// The values that a document of keys has just had.
    ReplacedSecrets = "replaced", version 1;
    /// A bulk replay that has not ended.
    Replay = "replay", version 1;
    /// The one event that a signature over less than the body vouches for.
    SignatureGuard = "signature", version 1;
    /// Every source that has been seen, and its past settings.
    Sources = "sources", version 1;
    /// How far the sweeper has come in each lane.
    SweepProgress = "sweep", version 1;
}
