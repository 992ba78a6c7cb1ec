//! The service for looking after workers and tokens.

use polysect_proto::{DrainRequest, Empty, IssuedToken, Role, TokenInfo, TokenList, WorkerList, admin_server};
use polysect_store::files;
use tonic::{Request, Response, Result, Status};

use super::streams::Reply;
use crate::journal::database::Journal;
use crate::owner::Owner;
use crate::trust::Tokens;
use crate::wire::agents::write_worker;

pub struct Admin {
    pub owner: Owner,
    /// A local run has none.
    pub tokens: Option<Tokens>,
}

impl Admin {
    fn tokens(&self) -> Result<Tokens> {
        self.tokens
            .clone()
            .ok_or_else(|| Status::invalid_argument("only a fleet has tokens; give --coordinator"))
    }
}

#[tonic::async_trait]
impl admin_server::Admin for Admin {
    async fn list_workers(&self, _: Request<Empty>) -> Reply<WorkerList> {
        let listed = self.owner.ask(|shell| WorkerList {
            workers: shell.engine().workers().iter().map(write_worker).collect(),
            pools: shell.pools.clone(),
        });
        Ok(Response::new(listed.await))
    }

    async fn set_drained(&self, request: Request<DrainRequest>) -> Reply<WorkerList> {
        let DrainRequest { name, drained } = request.into_inner();
        self.owner
            .ask(move |shell| shell.set_drained(name.into(), drained))
            .await?;
        self.list_workers(Request::new(Empty {})).await
    }

    async fn list_tokens(&self, _: Request<Empty>) -> Reply<TokenList> {
        let stored = self.owner.ask(|shell| shell.journal.tokens()).await?;
        let tokens = stored.into_iter().map(|token| TokenInfo {
            name: token.name,
            role: token.role,
        });
        Ok(Response::new(TokenList {
            tokens: tokens.collect(),
        }))
    }

    async fn issue_token(&self, request: Request<TokenInfo>) -> Reply<IssuedToken> {
        let TokenInfo { name, role } = request.into_inner();
        let tokens = self.tokens()?;
        let role =
            Role::from_word(&role).ok_or_else(|| Status::invalid_argument("a token's role is `admin` or `agent`"))?;
        if !files::is_name(&name) || Role::from_word(&name).is_some_and(|named| named != role) {
            let rule = "a token's name is letters, digits and dashes, and not that of the other role";
            return Err(Status::invalid_argument(rule));
        }
        let issued = self
            .owner
            .ask(move |shell| tokens.issue(&shell.journal, &name, role))
            .await;
        let token = issued.map_err(|error| Status::internal(format!("{error:#}")))?;
        Ok(Response::new(IssuedToken {
            token: token.to_string(),
        }))
    }

    async fn revoke_token(&self, request: Request<TokenInfo>) -> Reply<Empty> {
        let name = request.into_inner().name;
        let tokens = self.tokens()?;
        self.owner
            .ask(move |shell| revoke(&tokens, &shell.journal, &name))
            .await?;
        Ok(Response::new(Empty {}))
    }
}

fn revoke(tokens: &Tokens, journal: &Journal, name: &str) -> Result<()> {
    let stored = journal.tokens()?;
    if !stored.iter().any(|token| token.name == name) {
        return Err(Status::not_found(format!(
            "there is no token named {name}; `polysect tokens` lists them"
        )));
    }
    if !stored
        .iter()
        .any(|token| token.name != name && token.role == Role::Admin.word())
    {
        return Err(Status::invalid_argument(format!(
            "{name} is the last admin's token; `polysect tokens issue {name} --role admin` replaces it"
        )));
    }
    Ok(tokens.revoke(journal, name)?)
}
