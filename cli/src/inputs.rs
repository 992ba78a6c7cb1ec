//! What a spec is made from: the repository, the merged options, and how they were given.

use anyhow::Result;
use polysect_client::invocation::Invocation;
use polysect_repo::user::Repo;
use polysect_repo::user::location::{is_url, origin};

use crate::options::Options;
use crate::session::Session;
use crate::{repository, settings};

pub struct Inputs {
    pub repo: Repo,
    pub invocation: Invocation,
    pub options: Options,
}

impl Inputs {
    /// For a new bisect of the repository that the session names.
    pub fn new(session: &Session, flags: Options) -> Result<Self> {
        let repo = repository::open_fresh(session.place.repo.as_deref(), &session.state.0)?;
        // The invocation is stored, so a URL loses its password.
        let location = if is_url(&repo.location) {
            origin(&repo.location)
        } else {
            repo.location.clone()
        };
        let invocation = Invocation {
            repo: location,
            folder: settings::here()?,
            config: session.place.config.clone(),
            ..Invocation::default()
        };
        Self::with_flags(repo, invocation, flags)
    }

    /// Lays this command's flags over an invocation.
    pub fn with_flags(repo: Repo, mut invocation: Invocation, flags: Options) -> Result<Self> {
        let options = settings::options(&mut invocation, flags)?;
        Ok(Self {
            repo,
            invocation,
            options,
        })
    }
}
