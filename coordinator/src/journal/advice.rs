//! What the journal keeps for advice: the models' replies, and labels.

use polysect_advice::labels::{Label, State};
use prost::Message;
use rusqlite::{Params, params};

use super::database::{Journal, Result};
use crate::wire::labels::{self, STATES};

impl Journal {
    /// What a model has answered to the question with this digest.
    pub fn reply(&self, question: &str) -> Result<Option<String>> {
        let mut replies = self.rows("SELECT reply FROM replies WHERE question = ?", [question], |row| {
            row.get(0)
        })?;
        Ok(replies.pop())
    }

    pub fn put_reply(&self, question: &str, reply: &str) -> Result<()> {
        self.database
            .execute("INSERT OR REPLACE INTO replies VALUES (?, ?)", [question, reply])?;
        Ok(())
    }

    pub fn label(&self, id: &str) -> Result<Option<Label>> {
        let query = "SELECT label FROM labels WHERE id = ? AND local = ?";
        Ok(self.read_labels(query, params![id, self.local])?.pop())
    }

    /// Oldest first.
    pub fn labels(&self, state: Option<State>) -> Result<Vec<Label>> {
        let query = "SELECT label FROM labels WHERE local = ?1 AND (?2 IS NULL OR state = ?2) ORDER BY rowid";
        self.read_labels(
            query,
            params![self.local, state.map(|state| i32::from(STATES.write(state)))],
        )
    }

    pub fn put_label(&self, label: &Label) -> Result<()> {
        let label = labels::write(label.clone());
        let change = "INSERT INTO labels VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET state = ?3, label = ?4";
        self.database.execute(
            change,
            params![label.id, self.local, label.state, label.encode_to_vec()],
        )?;
        Ok(())
    }

    fn read_labels(&self, query: &str, values: impl Params) -> Result<Vec<Label>> {
        self.messages(query, values)?
            .into_iter()
            .map(|label| Ok(labels::read(label)?))
            .collect()
    }
}
