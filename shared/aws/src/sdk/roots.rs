//! The certificates that AWS's endpoints must chain to.

use std::{env, fs};

use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};

use super::SdkSetupError;

const AMAZON: &[u8] = include_bytes!("amazon-roots.pem");

/// Regions whose endpoints may chain to other roots than Amazon's.
const OTHER_PARTITIONS: [&str; 4] = ["cn-", "eusc-", "eu-iso", "us-iso"];

/// Amazon's roots and those of `AWS_CA_BUNDLE`. Reading the system's as well would take longer
/// than the rest of a cold start.
pub(super) fn for_region(region: &str) -> Result<RootCertStore, SdkSetupError> {
    let mut roots = RootCertStore::empty();
    for pem in [AMAZON].into_iter().chain(bundle()?.as_deref()) {
        roots.extend(parse(pem).ok_or(SdkSetupError::CaBundle)?.roots);
    }
    if OTHER_PARTITIONS.iter().any(|prefix| region.starts_with(prefix)) {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    Ok(roots)
}

/// The file that `AWS_CA_BUNDLE` names. It is checked here because the SDK panics on a bad one.
pub(super) fn bundle() -> Result<Option<Vec<u8>>, SdkSetupError> {
    let read = |path| fs::read(path).ok().filter(|pem| parse(pem).is_some());
    let path = env::var_os("AWS_CA_BUNDLE").filter(|path| !path.is_empty());
    path.map(|path| read(path).ok_or(SdkSetupError::CaBundle)).transpose()
}

fn parse(pem: &[u8]) -> Option<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(pem) {
        roots.add(certificate.ok()?).ok()?;
    }
    (!roots.is_empty()).then_some(roots)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_five_of_amazons_roots_are_built_in() {
        assert_eq!(parse(AMAZON).unwrap().len(), 5);
    }

    #[test]
    fn a_bundle_saved_on_windows_is_taken_whole() {
        let saved = str::from_utf8(AMAZON).unwrap().replace('\n', "\r\n");
        assert_eq!(parse(saved.as_bytes()).unwrap().len(), 5);
    }

    #[test]
    fn a_bundle_without_usable_certificates_is_refused() {
        assert!(parse(b"no certificate here").is_none());
        assert!(parse(b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n").is_none());
    }
}
