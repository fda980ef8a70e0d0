//! X.509 certificates, and the chains that vouch for them.

use std::time::Duration;

use jiff::Timestamp;
use rustls_pki_types::{CertificateDer, UnixTime};
use webpki::{EndEntityCert, ExtendedKeyUsageValidator, KeyPurposeIdIter, VerifiedPath};
use x509_cert::{
    Certificate,
    der::{
        Decode,
        oid::{
            ObjectIdentifier,
            db::{rfc4519::COMMON_NAME, rfc5280::ID_AD_CA_ISSUERS},
        },
    },
    ext::pkix::{AccessDescription, AuthorityInfoAccessSyntax, name::GeneralName},
};

use crate::{
    Invalid, KeyProblem, OneOrMore,
    crypto::sha256,
    description::{public_key::CertificateDescription, settings::Values},
    public::pem_blocks,
};

/// The most certificates in a chain. Each may cost a signature check before the request is proven.
pub(crate) const MAX_CHAIN: usize = 5;

#[derive(Debug)]
pub(crate) struct ChainRules {
    roots: Vec<Root>,
    names: Vec<String>,
    extensions: Vec<ObjectIdentifier>,
}

#[derive(Debug, PartialEq)]
enum Root {
    Public,
    Certificate(Vec<u8>),
    Fingerprint([u8; 32]),
}

impl Root {
    fn parse(text: &str) -> Option<Vec<Self>> {
        match text.strip_prefix("sha256:") {
            _ if text == "public" => Some(vec![Self::Public]),
            Some(digits) => {
                let fingerprint = hex::decode(digits.trim().replace(':', "")).ok()?;
                Some(vec![Self::Fingerprint(fingerprint.try_into().ok()?)])
            }
            None => {
                let valid = |der: &Vec<u8>| Certificate::from_der(der).is_ok();
                let roots = pem_blocks(text).map(|der| der.filter(valid).map(Self::Certificate));
                roots.collect::<Option<Vec<_>>>().filter(|roots| !roots.is_empty())
            }
        }
    }
}

/// A webhook's signing certificate may name any extended key usage, since none is defined for webhooks.
struct AnyPurpose;

impl ExtendedKeyUsageValidator for AnyPurpose {
    fn validate(&self, _: KeyPurposeIdIter<'_, '_>) -> Result<(), webpki::Error> {
        Ok(())
    }
}

impl ChainRules {
    pub(crate) fn new(d: &CertificateDescription) -> Result<Self, Invalid> {
        let invalid = |problem, help| Invalid::new("public_key", problem, help);
        let roots: Option<Vec<_>> =
            d.roots.as_slice().iter().map(|text| Root::parse(text)).collect();
        let roots = roots.filter(|roots| !roots.is_empty()).ok_or_else(|| {
            invalid(
                "a root cannot be read",
                "write `public`, `sha256:` and 64 hex digits, or a certificate in PEM",
            )
        })?;
        let extensions: Result<_, _> =
            d.extensions.iter().map(|it| ObjectIdentifier::new(it)).collect();
        let rules = Self {
            roots: roots.into_iter().flatten().collect(),
            names: d.name.iter().flat_map(OneOrMore::as_slice).cloned().collect(),
            extensions: extensions.map_err(|_| {
                invalid(
                    "an extension is not an object identifier",
                    "write it like `1.2.840.113635.100.6.11.1`",
                )
            })?,
        };
        if rules.needs_public_roots() && rules.names.is_empty() {
            return Err(invalid(
                "anyone can get a certificate from a public root",
                "add the certificate's `name`",
            ));
        }
        Ok(rules)
    }

    pub(crate) fn needs_public_roots(&self) -> bool {
        self.roots.contains(&Root::Public)
    }

    /// Checks a chain that starts with its leaf, and returns the earliest expiry in the chain.
    pub(crate) fn check(
        &self,
        chain: &[Vec<u8>],
        public_roots: &[Vec<u8>],
        settings: &Values,
        now: Timestamp,
    ) -> Result<Timestamp, KeyProblem> {
        let (leaf, others) = chain.split_first().ok_or(KeyProblem::Unreadable)?;
        if chain.len() > MAX_CHAIN {
            return Err(KeyProblem::Untrusted);
        }
        let roots = self.roots.iter().flat_map(|root| match root {
            Root::Public => public_roots.iter().collect(),
            Root::Certificate(der) => vec![der],
            // The chain may supply its own root: the pinned hash proves that it is the right one.
            Root::Fingerprint(pinned) => {
                others.iter().filter(|der| sha256(&[der]) == *pinned).collect()
            }
        });
        let roots: Vec<_> = roots.map(|der| CertificateDer::from_slice(der)).collect();
        let anchors: Vec<_> =
            roots.iter().filter_map(|root| webpki::anchor_from_trusted_cert(root).ok()).collect();
        let others: Vec<_> = others.iter().map(|der| CertificateDer::from_slice(der)).collect();
        let leaf = CertificateDer::from_slice(leaf);
        let leaf = EndEntityCert::try_from(&leaf).map_err(|_| KeyProblem::Unreadable)?;
        let time =
            UnixTime::since_unix_epoch(Duration::from_secs(now.as_second().max(0).unsigned_abs()));
        let algorithms = webpki::ALL_VERIFICATION_ALGS;
        let path =
            leaf.verify_for_usage(algorithms, &anchors, &others, time, AnyPurpose, None, None);
        let path = path.map_err(|error| match error {
            webpki::Error::CertExpired { .. } | webpki::Error::CertNotValidYet { .. } => {
                KeyProblem::Dates
            }
            _ => KeyProblem::Untrusted,
        })?;
        self.check_path(&path, settings)
    }

    fn check_path(
        &self,
        path: &VerifiedPath<'_>,
        settings: &Values,
    ) -> Result<Timestamp, KeyProblem> {
        let ders = [path.end_entity().der()].into_iter();
        let ders = ders.chain(path.intermediate_certificates().map(|it| it.der()));
        let path: Result<Vec<_>, _> = ders.map(|der| Certificate::from_der(&der)).collect();
        let path = path.map_err(|_| KeyProblem::Unreadable)?;

        let attributes = path[0].tbs_certificate.subject.0.iter().flat_map(|name| name.0.iter());
        let names = attributes.filter(|it| it.oid == COMMON_NAME).map(|it| it.value.value());
        let is_named = |wanted: &String| {
            settings.fill(wanted).is_some_and(|wanted| names.clone().eq([wanted.as_bytes()]))
        };
        if !self.names.is_empty() && !self.names.iter().any(is_named) {
            return Err(KeyProblem::OtherName);
        }
        let is_marked = |(certificate, wanted): (&Certificate, &ObjectIdentifier)| {
            certificate.tbs_certificate.extensions.iter().flatten().any(|it| it.extn_id == *wanted)
        };
        let all_marked =
            path.len() == self.extensions.len() && path.iter().zip(&self.extensions).all(is_marked);
        if !self.extensions.is_empty() && !all_marked {
            return Err(KeyProblem::Extension);
        }
        path.iter().filter_map(expiry).min().ok_or(KeyProblem::Unreadable)
    }
}

/// The URLs that a certificate gives for its issuer's certificate.
pub(crate) fn issuer_urls(der: &[u8]) -> Vec<String> {
    let certificate = Certificate::from_der(der).ok();
    let access =
        certificate.and_then(|it| it.tbs_certificate.get::<AuthorityInfoAccessSyntax>().ok()?);
    let url = |access: AccessDescription| match access.access_location {
        GeneralName::UniformResourceIdentifier(url) if access.access_method == ID_AD_CA_ISSUERS => {
            Some(url.to_string())
        }
        _ => None,
    };
    access.into_iter().flat_map(|(_, list)| list.0).filter_map(url).collect()
}

fn expiry(certificate: &Certificate) -> Option<Timestamp> {
    let since_epoch = certificate.tbs_certificate.validity.not_after.to_unix_duration();
    // The end of the year 9999 means "never expires", and is beyond `Timestamp::MAX`.
    Some(Timestamp::from_second(since_epoch.as_secs().try_into().ok()?).unwrap_or(Timestamp::MAX))
}
