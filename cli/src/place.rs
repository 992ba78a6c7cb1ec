//! The flags that say where a bisect is. Nearly every command takes them.

use std::path::{Path, PathBuf};

use clap::Args;
use polysect_repo::user::location::is_url;
use serde::{Deserialize, Serialize};

use crate::values::anchored;

/// Where a bisect is.
#[derive(Args, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[command(next_help_heading = "Where")]
pub struct Place {
    /// The repository [default: the one around the current folder]
    #[arg(long, value_name = "PATH|URL")]
    pub repo: Option<String>,
    /// Settings [default: polysect.toml at the repository's root]
    #[arg(long, value_name = "FILE", global = true)]
    pub config: Option<PathBuf>,
    /// For the journal, checkouts and logs [default: ~/.local/state/polysect]
    #[arg(long, value_name = "DIR", global = true)]
    pub state_dir: Option<PathBuf>,
    /// Use this fleet
    #[arg(long, value_name = "HOST:PORT", global = true)]
    pub coordinator: Option<String>,
    /// An admin's token for the fleet
    #[arg(long, value_name = "FILE", global = true)]
    pub token_file: Option<PathBuf>,
    /// Print JSON, and nothing else, on stdout
    #[arg(long, global = true)]
    pub json: bool,
}

impl Place {
    /// Makes its paths absolute, so that they mean the same from any folder.
    pub fn anchor(mut self, base: &Path) -> Self {
        let paths = [&mut self.config, &mut self.state_dir, &mut self.token_file];
        for path in paths.into_iter().flatten() {
            *path = anchored(base, &path);
        }
        if let Some(repo) = &mut self.repo {
            // A folder named `a:b` looks like a URL.
            let path = anchored(base, &repo);
            if path.exists() || !is_url(repo) {
                *repo = path.to_string_lossy().into_owned();
            }
        }
        self
    }
}

/// One bisect.
#[derive(Args, Clone)]
pub struct Target {
    /// The bisect [default: the repository's latest]
    #[arg(long)]
    pub id: Option<String>,
    #[command(flatten)]
    pub place: Place,
}

impl Target {
    pub fn with_id(&self, id: &str) -> Self {
        Self {
            id: Some(id.to_owned()),
            place: self.place.clone(),
        }
    }
}
