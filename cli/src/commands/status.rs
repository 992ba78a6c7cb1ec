//! `polysect status`: shows one bisect.

use anyhow::Result;

use crate::place::Target;
use crate::session::Session;
use crate::terminal::result;

pub async fn run(target: Target) -> Result<()> {
    let (session, status) = Session::find(&target).await?;
    result::print(&session, &session.as_shown(status));
    Ok(())
}
