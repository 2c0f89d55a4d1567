//! SSH signatures, as `ssh-keygen -Y` makes and checks them.

use std::fmt;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use ssh_key::{HashAlg, PublicKey, SshSig};

use crate::error::{At, Error, Result, ensure, error};

/// Keeps a signature that was made for a commit or a login from counting for a package.
const NAMESPACE: &str = "rolecast-package";

/// A publisher's public key. It is parsed from, and shown as, a line of an OpenSSH `.pub` file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Signer(PublicKey);

impl Signer {
    /// As `ssh-keygen -l` shows it: `SHA256:…`.
    pub fn fingerprint(&self) -> String {
        self.0.fingerprint(HashAlg::Sha256).to_string()
    }
}

impl FromStr for Signer {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self> {
        let key = PublicKey::from_openssh(line.trim()).map_err(|_| {
            error!("this is not an SSH public key: give the line of a .pub file, as in ssh-ed25519 AAAA…")
        })?;
        // The comment is dropped, so that equal keys compare equal.
        Ok(Self(key.key_data().clone().into()))
    }
}

impl TryFrom<String> for Signer {
    type Error = Error;

    fn try_from(line: String) -> Result<Self> {
        line.parse()
    }
}

impl From<Signer> for String {
    fn from(signer: Signer) -> Self {
        signer.to_string()
    }
}

impl fmt::Display for Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.to_openssh().map_err(|_| fmt::Error)?.trim_end())
    }
}

pub fn verify(message: &[u8], armored: &[u8]) -> Result<Signer> {
    let signature = SshSig::from_pem(armored).at("its signature cannot be read")?;
    let key = PublicKey::from(signature.public_key().clone());
    key.verify(NAMESPACE, message, &signature).map_err(|problem| {
        error!("its signature does not hold ({problem}): its key is not Ed25519, RSA or P-256, or it was altered")
    })?;
    Ok(Signer(key))
}

/// `ssh-keygen` asks for the passphrase, talks to the agent and drives security keys, so no secret passes through here.
pub fn sign(message: &[u8], key: &Path) -> Result<Vec<u8>> {
    let mut child = Command::new("ssh-keygen")
        .args(["-q", "-Y", "sign", "-n", NAMESPACE, "-f"])
        .arg(std::path::absolute(key).at(key.display())?)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .at("signing needs ssh-keygen, from OpenSSH 8.1 or later")?;
    let sent = child.stdin.take().is_some_and(|mut input| input.write_all(message).is_ok());
    let output = child.wait_with_output().at("ssh-keygen")?;
    ensure!(
        sent && output.status.success(),
        "{}: cannot sign with it ({}). Name a private key, or the .pub file of a key in ssh-agent",
        key.display(),
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(output.stdout)
}
