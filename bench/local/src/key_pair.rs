//! Key pairs for the schemes that need one. OpenSSL makes them, since ring cannot make or use them all.

use std::{
    io::Write,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use pokea_verify::Algorithm;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

pub struct KeyPair {
    algorithm: Algorithm,
    private: NamedTempFile,
}

impl KeyPair {
    pub fn new(algorithm: Algorithm) -> Result<Self> {
        let kind = match algorithm {
            Algorithm::Ed25519 | Algorithm::Ed25519Sha256 => "ed25519",
            Algorithm::EcdsaP256 | Algorithm::EcdsaP256Sha1 => "EC -pkeyopt group:P-256",
            Algorithm::EcdsaP384 => "EC -pkeyopt group:P-384",
            Algorithm::EcdsaP521 => "EC -pkeyopt group:P-521",
            _ => "RSA -pkeyopt rsa_keygen_bits:2048",
        };
        let private = file(&openssl(&format!("genpkey -algorithm {kind}"), &[])?)?;
        Ok(Self { algorithm, private })
    }

    /// In PEM.
    pub fn public(&self) -> Result<String> {
        Ok(String::from_utf8(openssl("pkey -pubout", &[("-in", &self.private)])?)?)
    }

    pub fn sign(&self, message: &[u8]) -> Result<Vec<u8>> {
        let (digest, is_prehashed) =
            (Sha256::digest(message), self.algorithm == Algorithm::Ed25519Sha256);
        let message = file(if is_prehashed { &digest } else { message })?;
        let hash = match self.algorithm {
            Algorithm::Ed25519 | Algorithm::Ed25519Sha256 => "",
            Algorithm::RsaSha1 | Algorithm::EcdsaP256Sha1 => "-digest sha1",
            Algorithm::EcdsaP384 => "-digest sha384",
            Algorithm::RsaSha512 | Algorithm::EcdsaP521 => "-digest sha512",
            _ => "-digest sha256",
        };
        openssl(
            &format!("pkeyutl -sign -rawin {hash}"),
            &[("-inkey", &self.private), ("-in", &message)],
        )
    }
}

fn file(bytes: &[u8]) -> Result<NamedTempFile> {
    let mut file = NamedTempFile::new()?;
    file.write_all(bytes)?;
    Ok(file)
}

fn openssl(arguments: &str, files: &[(&str, &NamedTempFile)]) -> Result<Vec<u8>> {
    let mut command = Command::new("openssl");
    command.args(arguments.split_whitespace()).stdin(Stdio::null());
    for (option, file) in files {
        command.arg(option).arg(file.path());
    }
    let output = command.output().context("this benchmark needs OpenSSL 3")?;
    ensure!(
        output.status.success(),
        "openssl {arguments}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(output.stdout)
}
