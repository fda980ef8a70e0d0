//! A scheme's documentation: its sender, its secret, and the evidence that it is right.

use serde::{Deserialize, Serialize};

/// Facts about a scheme, for people.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct About {
    /// The sender's name, and in brackets the products that the scheme is for.
    pub sender: String,
    /// Which secret to use, and where it is found.
    pub secret: String,
    /// The sender's SDK that agrees with the test vectors, if one was run.
    pub sdk: Option<String>,
    /// The sender's own documentation or code that the description is based on, if no SDK was run.
    pub basis: Option<String>,
    /// The third-party sources that the description is based on, if the sender's own were not found.
    pub second_hand: Option<String>,
    /// What was chosen where the sender leaves a verdict to the receiver, and why.
    pub policy: Option<String>,
    /// Anything else that a user should know.
    pub notes: Option<String>,
}

/// How well a scheme's signature is established.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Evidence {
    /// The sender's own library agreed with the test vectors.
    Sdk,
    /// The sender's own documentation or code describes the signature.
    Docs,
    /// Only third parties describe the signature.
    SecondHand,
}

impl Evidence {
    /// The label for this evidence in the table of senders.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sdk => "SDK",
            Self::Docs => "docs",
            Self::SecondHand => "second-hand",
        }
    }
}

impl About {
    /// The best evidence for the scheme, and its source.
    pub fn evidence(&self) -> Option<(Evidence, &str)> {
        let best_first = [
            (Evidence::Sdk, &self.sdk),
            (Evidence::Docs, &self.basis),
            (Evidence::SecondHand, &self.second_hand),
        ];
        best_first.into_iter().find_map(|(kind, source)| Some((kind, source.as_deref()?)))
    }
}
