//! Rigs: other machines, such as boards, on which tests run.
//!
//! A [`Rig`] works by calling `rig.sh` through a [`Transport`](transport::Transport). To reach rigs in a new way,
//! implement that trait in a file beside `ssh.rs`, and add the file's `open` function to [`TRANSPORTS`].

mod address;
mod script;
mod ssh;
mod ssh_settings;
mod transport;
mod watch;

use std::io;
use std::path::Path;

pub use address::RigAddress;
pub use script::Rig;
pub use transport::{Extras, Remote, RigError};
pub use watch::{RENEWAL, Status, Watched, watch};

use transport::{Open, Target};

/// The first that accepts a rig is used. ssh accepts any, so it comes last.
const TRANSPORTS: &[Open] = &[ssh::open];

/// Chooses the transport for a rig. Nothing is connected yet.
pub fn open(address: &RigAddress, spool: &Path, ssh_config: Option<&Path>) -> io::Result<Rig> {
    let host = &address.host;
    let target = Target { host, ssh_config };
    for open in TRANSPORTS {
        if let Some(transport) = open(&target)? {
            return Rig::new(address.clone(), spool, transport);
        }
    }
    unreachable!("ssh accepts any rig")
}
