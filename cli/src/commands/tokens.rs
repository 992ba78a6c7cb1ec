//! `polysect tokens`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use polysect_proto::{Empty, TokenInfo};
use polysect_store::files;

use crate::options::Place;
use crate::{settings, show};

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
    let session = super::workers::fleet(&args.place)?;
    let tokens = session
        .call(async |fleet| fleet.admin().list_tokens(Empty {}).await)
        .await?
        .tokens;
    match args.action.unwrap_or(Action::List) {
        Action::List if session.place.json => {
            out!(
                "{:#}",
                tokens
                    .into_iter()
                    .map(|token| serde_json::json!({"name": token.name, "role": token.role}))
                    .collect::<serde_json::Value>()
            );
        }
        Action::List => show::table(
            &tokens
                .into_iter()
                .map(|token| vec![token.name, token.role])
                .collect::<Vec<_>>(),
        ),
        Action::Issue { name, role, out } => {
            let role = role
                .or(tokens
                    .into_iter()
                    .find(|token| token.name == name)
                    .map(|token| token.role))
                .unwrap_or("agent".to_owned());
            let token = session
                .connection
                .admin()
                .issue_token(TokenInfo { name, role })
                .await?
                .into_inner()
                .token;
            match out
                .map(|path| settings::here().map(|here| here.join(path)))
                .transpose()?
            {
                // It cannot be asked for again.
                Some(path) => files::replace(&path, format!("{token}\n").as_bytes())
                    .inspect_err(|_| out!("{token}"))
                    .with_context(|| format!("cannot write {}", path.display()))?,
                None => out!("{token}"),
            }
        }
        Action::Revoke { name } => drop(
            session
                .connection
                .admin()
                .revoke_token(TokenInfo {
                    name,
                    role: String::new(),
                })
                .await?,
        ),
    }
    Ok(())
}
