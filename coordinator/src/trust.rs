//! The coordinator's certificate and tokens.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, RwLock};

use anyhow::Context;
use polysect_proto::{Role, Token, fingerprint};
use polysect_store::files;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Status};

use crate::journal::database::{Journal, JournalError};
use crate::journal::fleet::StoredToken;

pub struct Certificate {
    pub identity: tonic::transport::Identity,
    site: bool,
    fingerprint: [u8; 32],
}

impl Certificate {
    /// The site's certificate and key, or our own, which is made on first use.
    pub fn load(state_dir: &Path, site: Option<(&Path, &Path)>) -> anyhow::Result<Self> {
        let own = state_dir.join("tls.pem");
        if site.is_none() && !own.exists() {
            let made = rcgen::generate_simple_self_signed(["polysect".to_owned(), "localhost".to_owned()])?;
            files::replace(&own, (made.cert.pem() + &made.signing_key.serialize_pem()).as_bytes())?;
        }
        let (chain_path, key_path) = site.unwrap_or((&own, &own));
        let read = |path: &Path| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        let (chain, key) = (read(chain_path)?, read(key_path)?);
        let first = CertificateDer::from_pem_slice(&chain)
            .with_context(|| format!("{} holds no certificate in PEM form", chain_path.display()))?;
        Ok(Self {
            fingerprint: fingerprint(&first),
            site: site.is_some(),
            identity: tonic::transport::Identity::from_pem(chain, key),
        })
    }
}

/// Fires when the token that a call came with is revoked.
#[derive(Clone, Default)]
pub struct Revoked(pub CancellationToken);

impl Revoked {
    pub fn of<T>(request: &Request<T>) -> CancellationToken {
        request.extensions().get::<Self>().cloned().unwrap_or_default().0
    }

    pub fn status() -> Status {
        Status::unauthenticated("the token has been revoked")
    }
}

#[derive(Clone)]
struct Valid {
    name: String,
    role: Role,
    revoked: Revoked,
}

impl Valid {
    fn new(name: &str, role: Role) -> Self {
        Self {
            name: name.to_owned(),
            role,
            revoked: Revoked::default(),
        }
    }
}

#[derive(Clone)]
pub struct Tokens {
    /// By the hash of the secret.
    valid: Arc<RwLock<HashMap<String, Valid>>>,
    state_dir: PathBuf,
    site: bool,
    fingerprint: [u8; 32],
}

fn hash(token: &Token) -> String {
    hex::encode(fingerprint(&token.secret))
}

impl Tokens {
    /// Writes `admin.token` and `agent.token` where they are missing, and where the certificate has changed.
    pub fn open(state_dir: &Path, journal: &Journal, certificate: &Certificate) -> anyhow::Result<Self> {
        let entry = |token: StoredToken| Some((token.hash, Valid::new(&token.name, Role::from_word(&token.role)?)));
        let valid = Arc::new(RwLock::new(journal.tokens()?.into_iter().filter_map(entry).collect()));
        let tokens = Self {
            valid,
            state_dir: state_dir.to_owned(),
            site: certificate.site,
            fingerprint: certificate.fingerprint,
        };
        for role in [Role::Admin, Role::Agent] {
            let stored = fs::read_to_string(tokens.file(role)).unwrap_or_default();
            match stored.parse::<Token>().ok() {
                None => {
                    tokens.issue(journal, role.word(), role)?;
                }
                Some(old) if old.fingerprint != tokens.fingerprint => tokens.write(&Token {
                    site: tokens.site,
                    fingerprint: tokens.fingerprint,
                    ..old
                })?,
                Some(_) => {}
            }
        }
        Ok(tokens)
    }

    fn file(&self, role: Role) -> PathBuf {
        self.state_dir.join(format!("{}.token", role.word()))
    }

    fn write(&self, token: &Token) -> std::io::Result<()> {
        files::replace(&self.file(token.role), format!("{token}\n").as_bytes())
    }

    pub fn issue(&self, journal: &Journal, name: &str, role: Role) -> anyhow::Result<Token> {
        let mut token = Token {
            role,
            site: self.site,
            fingerprint: self.fingerprint,
            secret: [0; 32],
        };
        aws_lc_rs::rand::fill(&mut token.secret).context("the system gives no random numbers")?;
        journal.put_token(&StoredToken {
            name: name.to_owned(),
            role: role.word().to_owned(),
            hash: hash(&token),
        })?;
        self.cut_off(name);
        self.valid
            .write()
            .expect("no holder panics")
            .insert(hash(&token), Valid::new(name, role));
        if name == role.word() {
            self.write(&token)?;
        }
        Ok(token)
    }

    pub fn revoke(&self, journal: &Journal, name: &str) -> Result<(), JournalError> {
        journal.remove_token(name).map(|()| self.cut_off(name))
    }

    fn cut_off(&self, name: &str) {
        let mut valid = self.valid.write().expect("no holder panics");
        for (_, token) in valid.extract_if(|_, token| token.name == name) {
            token.revoked.0.cancel();
        }
    }

    /// The valid token that a call comes with.
    fn of_call(&self, request: &Request<()>) -> Option<Valid> {
        let header = request.metadata().get("authorization")?.to_str().ok()?;
        let token: Token = header.strip_prefix("Bearer ")?.parse().ok()?;
        let valid = self.valid.read().expect("no holder panics");
        valid
            .get(&hash(&token))
            .filter(|known| known.role == token.role)
            .cloned()
    }

    /// Lets through the calls that come with a token of this role.
    pub fn guard(&self, needed: Role) -> impl tonic::service::Interceptor + Clone + use<> {
        let tokens = self.clone();
        move |mut request: Request<()>| {
            let unknown = || Status::unauthenticated("the token is unknown here, or has been revoked");
            let Valid { role, revoked, .. } = tokens.of_call(&request).ok_or_else(unknown)?;
            if role != needed {
                let message = format!(
                    "this takes an {}'s token, and that is an {}'s",
                    needed.word(),
                    role.word()
                );
                return Err(Status::permission_denied(message));
            }
            request.extensions_mut().insert(revoked);
            Ok(request)
        }
    }
}
