//! The journal: every event of every bisect, in SQLite. A write has reached the disk when its call returns, or in a
//! batch, when the batch has ended.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use polysect_proto::{Event, Label, Launch, State, Status, label};
use prost::Message;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};

/// Each entry takes the journal to the next format version.
const MIGRATIONS: [&str; 2] = [
    "
    CREATE TABLE bisects (
        id TEXT PRIMARY KEY, local INTEGER NOT NULL, open INTEGER NOT NULL, summary BLOB NOT NULL, status BLOB NOT NULL
    ) STRICT;
    CREATE TABLE events (
        bisect TEXT NOT NULL, number INTEGER NOT NULL, event BLOB NOT NULL, PRIMARY KEY (bisect, number)
    ) STRICT, WITHOUT ROWID;
    CREATE TABLE builds (
        recipe TEXT NOT NULL, revision TEXT NOT NULL, overlays TEXT NOT NULL,
        artifact TEXT NOT NULL, leftovers INTEGER NOT NULL, environment TEXT NOT NULL,
        PRIMARY KEY (recipe, revision, overlays)
    ) STRICT;
    CREATE TABLE replies (question TEXT PRIMARY KEY, reply TEXT NOT NULL) STRICT;
    CREATE TABLE tokens (name TEXT PRIMARY KEY, role TEXT NOT NULL, hash TEXT NOT NULL) STRICT;
    CREATE TABLE drained (worker TEXT PRIMARY KEY) STRICT;
",
    "
    CREATE TABLE labels (
        id TEXT NOT NULL, local INTEGER NOT NULL, state INTEGER NOT NULL, label BLOB NOT NULL, UNIQUE (id, local)
    ) STRICT;
    CREATE TABLE launches (name TEXT PRIMARY KEY, launch BLOB NOT NULL) STRICT;
",
];

#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error("the journal cannot be used: {0}")]
    Database(#[from] rusqlite::Error),
    #[error("the journal holds a damaged entry: {0}")]
    Damaged(#[from] prost::DecodeError),
    #[error("the journal has format {0}, from a later polysect; upgrade this one, or use another --state-dir")]
    Newer(usize),
}

impl From<JournalError> for tonic::Status {
    fn from(error: JournalError) -> Self {
        Self::internal(error.to_string())
    }
}

type Result<T> = std::result::Result<T, JournalError>;

/// A build that other bisects may use.
#[derive(Clone, Debug)]
pub struct StoredBuild {
    pub commit: String,
    pub overlays: String,
    pub artifact: String,
    pub leftovers: u64,
    pub environment: String,
}

pub struct StoredToken {
    pub name: String,
    pub role: String,
    pub hash: String,
}

pub struct Journal {
    database: Connection,
    /// Local runs and a fleet's coordinator may share a state folder, and do not see each other's bisects.
    local: bool,
}

/// Writes that wait for the disk together. Each is still its own transaction, so a full disk shows at once.
#[must_use]
pub struct Batch {
    log: File,
    changes: u64,
}

impl Journal {
    pub fn open(path: &Path, local: bool) -> Result<Self> {
        let mut database = Connection::open(path)?;
        database.busy_timeout(Duration::from_secs(30))?;
        let version = |database: &Connection| match database
            .pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))?
            as usize
        {
            version if version > MIGRATIONS.len() => Err(JournalError::Newer(version)),
            version => Ok(version),
        };
        let outdated = version(&database)? < MIGRATIONS.len();
        // This switch does not wait for another process that is making the same one.
        for tries in 0.. {
            match database.pragma_update(None, "journal_mode", "WAL") {
                Err(error) if tries < 100 && error.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseBusy) => {
                    std::thread::sleep(Duration::from_millis(20));
                }
                done => {
                    done?;
                    break;
                }
            }
        }
        database.pragma_update(None, "synchronous", "FULL")?;
        if outdated {
            let change = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            MIGRATIONS[version(&change)?..]
                .iter()
                .try_for_each(|migration| change.execute_batch(migration))?;
            change.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
            change.commit()?;
        }
        Ok(Self { database, local })
    }

    /// Copies a journal as it is at one moment, without migrating it or holding up its writer.
    pub fn copy(from: &Path, to: &Path) -> Result<()> {
        let database = Connection::open(from)?;
        database.busy_timeout(Duration::from_secs(30))?;
        database.execute("VACUUM INTO ?", [to.to_string_lossy()])?;
        Ok(())
    }

    /// None if each write has to wait by itself, as when no more files can be opened.
    pub fn begin_batch(&self) -> Option<Batch> {
        // SQLite keeps no lock on the write-ahead log, so closing it again releases none.
        let log = File::open(format!("{}-wal", self.database.path().filter(|path| !path.is_empty())?)).ok()?;
        self.database.pragma_update(None, "synchronous", "NORMAL").ok()?;
        Some(Batch {
            log,
            changes: self.database.total_changes(),
        })
    }

    /// After an error the system may have dropped writes that we have acted on, and only a restart finds out which.
    pub fn end_batch(&self, batch: Batch) -> anyhow::Result<()> {
        if self.database.total_changes() != batch.changes {
            batch.log.sync_data()?;
        }
        Ok(self.database.pragma_update(None, "synchronous", "FULL")?)
    }

    /// Leaves everything in the one main file.
    pub fn checkpoint(&self) -> Result<()> {
        Ok(self.database.pragma_update(None, "wal_checkpoint", "TRUNCATE")?)
    }

    fn rows<T>(
        &self,
        query: &str,
        values: impl rusqlite::Params,
        read: impl FnMut(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self
            .database
            .prepare_cached(query)?
            .query_map(values, read)?
            .collect::<rusqlite::Result<_>>()?)
    }

    fn messages<M: Message + Default>(&self, query: &str, values: impl rusqlite::Params) -> Result<Vec<M>> {
        self.rows(query, values, |row| row.get::<_, Vec<u8>>(0))?
            .iter()
            .map(|bytes| Ok(M::decode(&bytes[..])?))
            .collect()
    }

    pub fn is_taken(&self, id: &str) -> Result<bool> {
        Ok(self
            .database
            .query_row("SELECT 1 FROM bisects WHERE id = ?", [id], |_| Ok(()))
            .optional()?
            .is_some())
    }

    pub fn create(&mut self, status: &Status, events: &[Event]) -> Result<()> {
        let change = self
            .database
            .transaction_with_behavior(TransactionBehavior::Immediate)?;
        change.execute(
            "INSERT INTO bisects VALUES (?1, ?2, 1, ?3, ?3)",
            params![status.id, self.local, status.encode_to_vec()],
        )?;
        for (number, event) in (0u32..).zip(events) {
            change.execute(
                "INSERT INTO events VALUES (?, ?, ?)",
                params![status.id, number, event.encode_to_vec()],
            )?;
        }
        Ok(change.commit()?)
    }

    /// Also marks the stored status as out of date.
    pub fn append(&mut self, id: &str, number: usize, event: &Event) -> Result<()> {
        let change = self
            .database
            .transaction_with_behavior(TransactionBehavior::Immediate)?;
        change
            .prepare_cached("INSERT INTO events VALUES (?, ?, ?)")?
            .execute(params![id, number as u32, event.encode_to_vec()])?;
        change
            .prepare_cached("UPDATE bisects SET open = 1 WHERE id = ? AND open = 0")?
            .execute([id])?;
        Ok(change.commit()?)
    }

    pub fn events(&self, id: &str) -> Result<Vec<Event>> {
        self.messages("SELECT event FROM events WHERE bisect = ? ORDER BY number", [id])
    }

    /// Keeps the status, so that it can be shown without the repository.
    pub fn save(&self, status: &Status) -> Result<()> {
        // A halted bisect may yet get the result of an agent that was thought lost.
        let open = status.busy || matches!(status.state(), State::Running | State::Halted);
        let values = params![open, summary(status).encode_to_vec(), status.encode_to_vec(), status.id];
        self.database.execute(
            "UPDATE bisects SET open = ?, summary = ?, status = ? WHERE id = ?",
            values,
        )?;
        Ok(())
    }

    pub fn status(&self, id: &str) -> Result<Option<Status>> {
        Ok(self
            .messages(
                "SELECT status FROM bisects WHERE id = ? AND local = ?",
                params![id, self.local],
            )?
            .pop())
    }

    /// Newest first.
    pub fn summaries(&self) -> Result<Vec<Status>> {
        self.messages(
            "SELECT summary FROM bisects WHERE local = ? ORDER BY rowid DESC",
            [self.local],
        )
    }

    /// Those of local runs and of a fleet alike.
    pub fn all_summaries(&self) -> Result<Vec<Status>> {
        self.messages("SELECT summary FROM bisects", [])
    }

    /// The bisects that had not ended when they were last saved.
    pub fn open_bisects(&self) -> Result<Vec<String>> {
        self.rows(
            "SELECT id FROM bisects WHERE local = ? AND open ORDER BY rowid",
            [self.local],
            |row| row.get(0),
        )
    }

    pub fn put_build(&self, recipe: &str, build: &StoredBuild) -> Result<()> {
        let values = params![
            recipe,
            build.commit,
            build.overlays,
            build.artifact,
            build.leftovers as i64,
            build.environment
        ];
        self.database
            .execute("INSERT OR REPLACE INTO builds VALUES (?, ?, ?, ?, ?, ?)", values)?;
        Ok(())
    }

    pub fn builds(&self, recipe: &str) -> Result<Vec<StoredBuild>> {
        self.rows(
            "SELECT revision, overlays, artifact, leftovers, environment FROM builds WHERE recipe = ?",
            [recipe],
            |row| {
                let leftovers = row.get::<_, i64>(3)? as u64;
                Ok(StoredBuild {
                    commit: row.get(0)?,
                    overlays: row.get(1)?,
                    artifact: row.get(2)?,
                    leftovers,
                    environment: row.get(4)?,
                })
            },
        )
    }

    /// What a model has answered to the question of this digest.
    pub fn reply(&self, question: &str) -> Result<Option<String>> {
        Ok(self
            .rows("SELECT reply FROM replies WHERE question = ?", [question], |row| {
                row.get(0)
            })?
            .pop())
    }

    pub fn put_reply(&self, question: &str, reply: &str) -> Result<()> {
        self.database
            .execute("INSERT OR REPLACE INTO replies VALUES (?, ?)", [question, reply])?;
        Ok(())
    }

    pub fn label(&self, id: &str) -> Result<Option<Label>> {
        Ok(self
            .messages(
                "SELECT label FROM labels WHERE id = ? AND local = ?",
                params![id, self.local],
            )?
            .pop())
    }

    /// Oldest first.
    pub fn labels(&self, state: Option<label::State>) -> Result<Vec<Label>> {
        let query = "SELECT label FROM labels WHERE local = ?1 AND (?2 IS NULL OR state = ?2) ORDER BY rowid";
        self.messages(query, params![self.local, state.map(i32::from)])
    }

    pub fn put_label(&self, label: &Label) -> Result<()> {
        let change = "INSERT INTO labels VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET state = ?3, label = ?4";
        self.database.execute(
            change,
            params![label.id, self.local, label.state, label.encode_to_vec()],
        )?;
        Ok(())
    }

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

/// A status as lists show it.
pub fn summary(status: &Status) -> Status {
    Status {
        probes: Vec::new(),
        repairs: Vec::new(),
        candidates: Vec::new(),
        revert: None,
        ..status.clone()
    }
}

#[test]
fn a_journal_of_a_later_version_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal");
    Connection::open(&path)
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    let before = std::fs::read(&path).unwrap();
    assert!(matches!(Journal::open(&path, true), Err(JournalError::Newer(99))));
    assert_eq!(std::fs::read(&path).unwrap(), before);
}

#[test]
fn a_journal_of_format_1_is_migrated_with_what_it_holds() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal");
    let old = format!(
        "{} INSERT INTO drained VALUES ('rig1'); PRAGMA user_version = 1;",
        MIGRATIONS[0]
    );
    Connection::open(&path).unwrap().execute_batch(&old).unwrap();
    let journal = Journal::open(&path, false).unwrap();
    assert_eq!(
        (journal.drained().unwrap(), journal.labels(None).unwrap()),
        (vec!["rig1".to_owned()], Vec::new())
    );
}

#[test]
fn writes_wait_for_the_disk_again_once_a_batch_has_ended() {
    let folder = tempfile::tempdir().unwrap();
    let journal = Journal::open(&folder.path().join("journal"), false).unwrap();
    let waits = || {
        journal
            .database
            .pragma_query_value(None, "synchronous", |row| row.get::<_, u8>(0))
            .unwrap()
            == 2
    };
    let batch = journal.begin_batch().unwrap();
    journal.set_drained("rig1", true).unwrap();
    assert!(!waits());
    journal.end_batch(batch).unwrap();
    assert!(waits());
    assert_eq!(journal.drained().unwrap(), ["rig1"]);
}
