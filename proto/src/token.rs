//! Tokens: a secret, and the fingerprint of the coordinator that may be shown it.

use std::fmt;
use std::str::FromStr;

use aws_lc_rs::digest::{SHA256, digest};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Admin,
    Agent,
}

impl Role {
    pub fn word(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::Agent => "agent",
        }
    }

    pub fn from_word(word: &str) -> Option<Self> {
        [Self::Admin, Self::Agent].into_iter().find(|role| role.word() == word)
    }
}

/// Written as `polysect.ROLE.own|site.FINGERPRINT.SECRET`.
#[derive(Clone, PartialEq, Eq)]
pub struct Token {
    pub role: Role,
    /// The coordinator has the site's certificate, which may be renewed: one that the system trusts will do too.
    pub site: bool,
    pub fingerprint: [u8; 32],
    pub secret: [u8; 32],
}

#[derive(Debug, thiserror::Error)]
#[error("not a polysect token")]
pub struct TokenError;

/// The SHA-256 of a certificate in DER form.
pub fn fingerprint(certificate: &[u8]) -> [u8; 32] {
    digest(&SHA256, certificate)
        .as_ref()
        .try_into()
        .expect("SHA-256 has 32 bytes")
}

impl FromStr for Token {
    type Err = TokenError;

    fn from_str(text: &str) -> Result<Self, TokenError> {
        let bytes = |text: &str| <[u8; 32] as hex::FromHex>::from_hex(text).map_err(|_| TokenError);
        let parts: Vec<&str> = text.trim_start_matches('\u{feff}').trim().split('.').collect();
        let ["polysect", role, trust @ ("own" | "site"), fingerprint, secret] = parts[..] else {
            return Err(TokenError);
        };
        let role = Role::from_word(role).ok_or(TokenError)?;
        Ok(Self {
            role,
            site: trust == "site",
            fingerprint: bytes(fingerprint)?,
            secret: bytes(secret)?,
        })
    }
}

impl fmt::Display for Token {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let trust = if self.site { "site" } else { "own" };
        write!(
            out,
            "polysect.{}.{trust}.{}.{}",
            self.role.word(),
            hex::encode(self.fingerprint),
            hex::encode(self.secret)
        )
    }
}
