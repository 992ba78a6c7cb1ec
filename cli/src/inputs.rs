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
        let mut invocation = Invocation {
            repo: session.place.repo.clone().unwrap_or(".".to_owned()),
            folder: settings::here()?,
            config: session.place.config.clone(),
            ..Invocation::default()
        };
        let repo = match settings::options(&mut invocation.clone(), flags.clone())?.versions {
            Some(file) => repository::of_versions(&file, &session.state.0)?,
            None => repository::open_fresh(session.place.repo.as_deref(), &session.state.0)?,
        };
        // The invocation is stored, so a URL loses its password.
        invocation.repo = if is_url(&repo.location) {
            origin(&repo.location)
        } else {
            repo.location.clone()
        };

        Self::with_flags(repo, invocation, flags)
    }

    /// Lays this command's flags over an invocation.
    pub fn with_flags(repo: Repo, mut invocation: Invocation, flags: Options) -> Result<Self> {
        let options = settings::options(&mut invocation, flags)?;
        if options.versions.is_some() {
            // A version's hash changes when an earlier line does.
            invocation.pins.clear();
        }
        Ok(Self {
            repo,
            invocation,
            options,
        })
    }
}
