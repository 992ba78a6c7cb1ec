//! Saves a patch that polysect made, so that the user can apply it too.

use std::path::PathBuf;

use polysect_store::files;

use crate::session::Session;

/// Writes `NAME.patch` into the bisect's folder.
pub fn write(session: &Session, id: &str, name: &str, patch: &[u8]) -> PathBuf {
    let folder = session.state.bisect(id);
    let path = folder.join(format!("{name}.patch"));
    if let Err(error) = files::private_dir(&folder).and_then(|()| files::replace(&path, patch)) {
        say!("warning: {} could not be written: {error}", path.display());
    }
    path
}

/// The same, and returns the flag that applies it to the range.
pub fn save(session: &Session, id: &str, name: &str, range: &str, patch: &[u8]) -> String {
    let value = format!("{range}={}", write(session, id, name, patch).display());
    format!("--patch {}", shell_words::quote(&value))
}
