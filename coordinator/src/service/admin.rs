//! The service for looking after workers and tokens.

use polysect_proto::{DrainRequest, Empty, IssuedToken, Role, TokenInfo, TokenList, WorkerList, admin_server};
use polysect_store::files;
use tonic::{Request, Response, Status};

use super::Reply;
use crate::owner::Owner;
use crate::trust::Tokens;

pub struct Admin {
    pub owner: Owner,
    /// A local run has none.
    pub tokens: Option<Tokens>,
}

impl Admin {
    fn tokens(&self) -> Result<Tokens, Status> {
        self.tokens
            .clone()
            .ok_or_else(|| Status::invalid_argument("only a fleet has tokens; give --coordinator"))
    }
}

#[tonic::async_trait]
impl admin_server::Admin for Admin {
    async fn list_workers(&self, _: Request<Empty>) -> Reply<WorkerList> {
        let listed = self.owner.ask(|scheduler| WorkerList {
            workers: scheduler.workers(),
            pools: scheduler.pools.clone(),
        });
        Ok(Response::new(listed.await))
    }

    async fn set_drained(&self, request: Request<DrainRequest>) -> Reply<WorkerList> {
        let DrainRequest { name, drained } = request.into_inner();
        self.owner
            .ask(move |scheduler| scheduler.set_drained(name, drained))
            .await?;
        self.list_workers(Request::new(Empty {})).await
    }

    async fn list_tokens(&self, _: Request<Empty>) -> Reply<TokenList> {
        let stored = self.owner.ask(|scheduler| scheduler.journal.tokens()).await?;
        Ok(Response::new(TokenList {
            tokens: stored
                .into_iter()
                .map(|token| TokenInfo {
                    name: token.name,
                    role: token.role,
                })
                .collect(),
        }))
    }

    async fn issue_token(&self, request: Request<TokenInfo>) -> Reply<IssuedToken> {
        let (TokenInfo { name, role }, tokens) = (request.into_inner(), self.tokens()?);
        let role =
            Role::from_word(&role).ok_or_else(|| Status::invalid_argument("a token's role is `admin` or `agent`"))?;
        if !files::is_name(&name) || Role::from_word(&name).is_some_and(|named| named != role) {
            return Err(Status::invalid_argument(
                "a token's name is letters, digits and dashes, and not that of the other role",
            ));
        }
        let token = self
            .owner
            .ask(move |scheduler| tokens.issue(&scheduler.journal, &name, role))
            .await;
        Ok(Response::new(IssuedToken {
            token: token
                .map_err(|error| Status::internal(format!("{error:#}")))?
                .to_string(),
        }))
    }

    async fn revoke_token(&self, request: Request<TokenInfo>) -> Reply<Empty> {
        let (name, tokens) = (request.into_inner().name, self.tokens()?);
        let revoke = self.owner.ask(move |scheduler| {
            let (named, others): (Vec<_>, Vec<_>) = scheduler
                .journal
                .tokens()?
                .into_iter()
                .partition(|token| token.name == name);
            if named.is_empty() {
                return Err(Status::not_found(format!(
                    "there is no token named {name}; `polysect tokens` lists them"
                )));
            }
            if others.iter().all(|token| token.role != Role::Admin.word()) {
                return Err(Status::invalid_argument(format!(
                    "{name} is the last admin's token; `polysect tokens issue {name} --role admin` replaces it"
                )));
            }
            Ok(tokens.revoke(&scheduler.journal, &name)?)
        });
        revoke.await.map(|()| Response::new(Empty {}))
    }
}
