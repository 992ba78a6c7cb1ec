//! What all of an agent's steps share.

use std::io;
use std::sync::{Mutex, OnceLock, PoisonError};

use crate::checkout::reuse::Reusable;
use crate::config::Config;
use crate::lease::Lease;
use crate::outside::{Home, Reads, Writes};
use crate::rig::{self, Rig};
use crate::transfer::Transfers;

pub struct Agent {
    pub config: Config,
    pub transfers: Transfers,
    pub reusable: Reusable,
    rigs: Vec<Rig>,
    /// Only a local agent watches, and it serves one checkout. None if the system allows no watch.
    reads: OnceLock<Option<Mutex<Reads>>>,
    writes: OnceLock<Option<Mutex<Writes>>>,
}

impl Agent {
    pub fn new(config: Config, transfers: Transfers) -> io::Result<Self> {
        let open = |address| rig::open(address, &config.spool, config.ssh_config.as_deref());
        let rigs = config.rigs.iter().map(open).collect::<io::Result<_>>()?;
        Ok(Self {
            config,
            transfers,
            reusable: Reusable::default(),
            rigs,
            reads: OnceLock::new(),
            writes: OnceLock::new(),
        })
    }

    /// None if the system allows no watch.
    pub fn with_writes<T>(&self, work: impl FnOnce(&mut Writes) -> T) -> Option<T> {
        let writes = self.writes.get_or_init(|| {
            let warn = |error: &io::Error| tracing::warn!("caches in the home folder will go unnoticed: {error}");
            Writes::watch(Home::of_user(&self.config.state_dir))
                .inspect_err(warn)
                .ok()
                .map(Mutex::new)
        });
        Some(work(
            &mut writes.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner),
        ))
    }

    /// None unless the user's checkout is watched. `work` also gets the files there that may be read.
    pub fn with_reads<T>(&self, lease: &Lease, work: impl FnOnce(&mut Reads, &[String]) -> T) -> Option<T> {
        let watched = lease.settings.watched.as_ref()?;
        let reads = self.reads.get_or_init(|| {
            let warn = |error: &io::Error| tracing::warn!("steps that read your checkout will go unnoticed: {error}");
            Reads::watch(&watched.root).inspect_err(warn).ok().map(Mutex::new)
        });
        let mut reads = reads.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner);
        Some(work(&mut reads, &watched.named))
    }

    pub fn rig(&self, host: &str) -> Option<&Rig> {
        self.rigs.iter().find(|rig| rig.host() == host)
    }
}
