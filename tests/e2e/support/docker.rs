//! The images of the container tests, and turns at changing networks.

use std::sync::{Once, RwLock};

use super::lab::{BINARY, Lab};
use super::shell::sh;

/// Chromium gives up its requests whenever a network comes or goes, so a browser takes this for itself.
pub static NETWORKS: RwLock<()> = RwLock::new(());

pub fn build_images(lab: &Lab) {
    static IMAGES: Once = Once::new();
    IMAGES.call_once(|| {
        drop(sh(
            &lab.root,
            &format!("{}/../tests/containers/images.sh {BINARY}", env!("CARGO_MANIFEST_DIR")),
        ))
    });
}
