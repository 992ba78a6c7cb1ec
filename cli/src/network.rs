//! Connects to and listens on the addresses that the user gives.

use std::path::Path;

use anyhow::Result;
use polysect_client::error::usage;
use polysect_proto::{Connection, Token};
use tokio::net::TcpListener;

use crate::user_file;

pub fn connect(address: &str, token_file: Option<&Path>) -> Result<Connection> {
    let Some(path) = token_file else {
        return Err(usage(
            "--coordinator needs --token-file; the coordinator wrote its tokens into its state folder",
        ));
    };
    let content = user_file::read("the token", path)?;
    let token: Token = String::from_utf8_lossy(&content)
        .parse()
        .map_err(|error| user_file::mistake(path, error))?;
    polysect_proto::connect_tls(address, &token).map_err(|error| usage(format!("--coordinator: {error}")))
}

pub async fn listen(address: &str) -> Result<TcpListener> {
    let bound = TcpListener::bind(address).await;
    bound.map_err(|error| usage(format!("cannot listen on {address}: {error}")))
}
