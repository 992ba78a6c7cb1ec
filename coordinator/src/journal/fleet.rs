//! What the journal keeps about a fleet: launches, tokens, and the workers that are drained.

use polysect_proto::Launch;
use prost::Message;
use rusqlite::params;

use super::database::{Journal, Result};

pub struct StoredToken {
    pub name: String,
    pub role: String,
    pub hash: String,
}

impl Journal {
    pub fn launches(&self) -> Result<Vec<Launch>> {
        self.messages("SELECT launch FROM launches", [])
    }

    pub fn put_launch(&self, launch: &Launch) -> Result<()> {
        self.database.execute(
            "INSERT OR REPLACE INTO launches VALUES (?, ?)",
            params![launch.name, launch.encode_to_vec()],
        )?;
        Ok(())
    }

    pub fn remove_launch(&self, name: &str) -> Result<()> {
        self.database.execute("DELETE FROM launches WHERE name = ?", [name])?;
        Ok(())
    }

    pub fn tokens(&self) -> Result<Vec<StoredToken>> {
        self.rows("SELECT name, role, hash FROM tokens ORDER BY name", [], |row| {
            Ok(StoredToken {
                name: row.get(0)?,
                role: row.get(1)?,
                hash: row.get(2)?,
            })
        })
    }

    pub fn put_token(&self, token: &StoredToken) -> Result<()> {
        self.database.execute(
            "INSERT OR REPLACE INTO tokens VALUES (?, ?, ?)",
            [&token.name, &token.role, &token.hash],
        )?;
        Ok(())
    }

    pub fn remove_token(&self, name: &str) -> Result<()> {
        self.database.execute("DELETE FROM tokens WHERE name = ?", [name])?;
        Ok(())
    }

    pub fn drained(&self) -> Result<Vec<String>> {
        self.rows("SELECT worker FROM drained", [], |row| row.get(0))
    }

    pub fn set_drained(&self, worker: &str, drained: bool) -> Result<()> {
        let change = if drained {
            "INSERT OR IGNORE INTO drained VALUES (?)"
        } else {
            "DELETE FROM drained WHERE worker = ?"
        };
        self.database.execute(change, [worker])?;
        Ok(())
    }
}
