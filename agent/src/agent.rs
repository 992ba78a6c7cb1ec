//! What all of an agent's steps share.

use std::io;

use crate::checkout::reuse::Reusable;
use crate::config::Config;
use crate::rig::{self, Rig};
use crate::transfer::Transfers;

pub struct Agent {
    pub config: Config,
    pub transfers: Transfers,
    pub reusable: Reusable,
    rigs: Vec<Rig>,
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
        })
    }

    pub fn rig(&self, host: &str) -> Option<&Rig> {
        self.rigs.iter().find(|rig| rig.host() == host)
    }
}
