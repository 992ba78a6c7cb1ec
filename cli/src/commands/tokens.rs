//! `polysect tokens`: lists, issues and revokes a fleet's tokens.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use polysect_proto::{Empty, TokenInfo};
use polysect_store::files;
use serde_json::json;

use crate::place::Place;
use crate::session::Session;
use crate::settings;
use crate::terminal::{print, table};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show each token's name and role (the default)
    List,
    /// Make a token. One of the same name stops working at once
    Issue {
        name: String,
        /// [default: the role of the token that it replaces, or agent]
        #[arg(long, value_parser = ["admin", "agent"])]
        role: Option<String>,
        /// Write it here, readable only by you [default: stdout]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Cut off whoever uses a token
    Revoke { name: String },
}

pub async fn run(args: Args) -> Result<()> {
    let session = Session::open_fleet(&args.place)?;
    let listed = session.call(async |fleet| fleet.admin().list_tokens(Empty {}).await);
    let tokens = listed.await?.tokens.into_iter();
    let mut admin = session.connection.admin();
    match args.action.unwrap_or(Action::List) {
        Action::List if session.place.json => {
            print::json_list(tokens.map(|token| json!({"name": token.name, "role": token.role})));
        }
        Action::List => table::print(tokens.map(|token| [token.name, token.role])),
        Action::Issue { name, role, out } => {
            let mut replaced = tokens.filter(|token| token.name == name);
            let usual_role = replaced.next().map_or("agent".to_owned(), |token| token.role);
            let role = role.unwrap_or(usual_role);
            let token = admin.issue_token(TokenInfo { name, role }).await?.into_inner().token;
            match out {
                Some(path) => save(&token, &settings::here()?.join(path))?,
                None => out!("{token}"),
            }
        }
        Action::Revoke { name } => {
            let role = String::new();
            admin.revoke_token(TokenInfo { name, role }).await?;
        }
    }
    Ok(())
}

/// If the file cannot be written, the token is printed, since the coordinator will not tell it again.
fn save(token: &str, path: &Path) -> Result<()> {
    files::replace(path, format!("{token}\n").as_bytes())
        .inspect_err(|_| out!("{token}"))
        .with_context(|| format!("cannot write {}", path.display()))
}
