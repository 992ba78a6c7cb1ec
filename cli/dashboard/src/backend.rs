//! Which coordinator the dashboard shows, and which tokens open it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use aws_lc_rs::constant_time::verify_slices_are_equal;
use polysect_proto::{Connection, Empty};

use crate::local::LocalRuns;
use crate::viewer::Viewer;

pub struct Backend(Access);

enum Access {
    Secret {
        secret: String,
        viewer: Viewer,
    },
    AdminToken {
        address: String,
        /// By token. Pages are fetched every second, which must not cost a TLS handshake each time.
        connections: Mutex<HashMap<String, Connection>>,
    },
}

impl Backend {
    /// For `polysect ui`: whoever has the secret acts as its user. `local` is None if the connection is to a fleet.
    pub fn for_one_user(connection: Connection, local: Option<Arc<dyn LocalRuns>>, secret: String) -> Self {
        let viewer = Viewer::new(connection, local);
        Self(Access::Secret { secret, viewer })
    }

    /// For the coordinator at this address: each visitor brings an admin's token.
    pub fn for_admins(address: String) -> Self {
        let connections = Mutex::default();
        Self(Access::AdminToken { address, connections })
    }

    pub(crate) fn is_for_admins(&self) -> bool {
        matches!(self.0, Access::AdminToken { .. })
    }

    pub(crate) async fn admit(&self, token: &str) -> Option<Viewer> {
        match &self.0 {
            Access::Secret { secret, viewer } => {
                verify_slices_are_equal(token.as_bytes(), secret.as_bytes()).ok()?;
                Some(viewer.clone())
            }
            Access::AdminToken { address, connections } => {
                let known = connections.lock().ok()?.get(token).cloned();
                let connection = match known {
                    Some(connection) => connection,
                    None => polysect_proto::connect_tls(address, &token.parse().ok()?).ok()?,
                };
                // Only an admin may make this call. It is made every time, since a token can be revoked.
                connection.admin().list_tokens(Empty {}).await.ok()?;
                connections.lock().ok()?.insert(token.to_owned(), connection.clone());
                Some(Viewer::new(connection, None))
            }
        }
    }
}
