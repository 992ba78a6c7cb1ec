//! Opening the journal, and its format.

use std::path::Path;
use std::time::Duration;

use prost::Message;
use rusqlite::{Connection, ErrorCode, Params, Row, TransactionBehavior};

use crate::wire::values::Unknown;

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

/// Tables that an earlier version can safely ignore, so they need no new format version.
const ADDITIONS: &str = "
    CREATE TABLE IF NOT EXISTS kinds (number INTEGER PRIMARY KEY, name TEXT NOT NULL) STRICT;
    CREATE TABLE IF NOT EXISTS starts (
        key TEXT NOT NULL, local INTEGER NOT NULL, request TEXT NOT NULL, bisect TEXT NOT NULL, PRIMARY KEY (key, local)
    ) STRICT;
";

const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error("the journal cannot be used: {0}")]
    Database(rusqlite::Error),
    #[error(
        "the journal is damaged ({0}). To keep it and start a new one, run `polysect gc --set-aside`, \
         with the same --state-dir if you gave one"
    )]
    Damaged(String),
    #[error("the journal has format {0}, from a later polysect; upgrade this one, or use another --state-dir")]
    Newer(usize),
    #[error("the journal holds {0}, which only a later polysect knows; upgrade this one")]
    Unknown(#[from] Unknown),
}

impl From<rusqlite::Error> for JournalError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => Self::Damaged(error.to_string()),
            _ => Self::Database(error),
        }
    }
}

impl From<prost::DecodeError> for JournalError {
    fn from(error: prost::DecodeError) -> Self {
        Self::Damaged(error.to_string())
    }
}

impl From<JournalError> for tonic::Status {
    fn from(error: JournalError) -> Self {
        Self::internal(error.to_string())
    }
}

pub type Result<T> = std::result::Result<T, JournalError>;

pub struct Journal {
    pub(super) database: Connection,
    /// Local runs and a fleet's coordinator may share a state folder, and do not see each other's bisects.
    pub(super) local: bool,
}

impl Journal {
    pub fn open(path: &Path, local: bool) -> Result<Self> {
        let mut database = Connection::open(path)?;
        if polysect_store::files::is_on_network(path) {
            tracing::warn!(
                "{} is on a network file system, where two machines can corrupt it; give a --state-dir on a local disk",
                path.display()
            );
        }
        database.busy_timeout(BUSY_TIMEOUT)?;
        let is_outdated = format_version(&database)? < MIGRATIONS.len();
        use_write_ahead_log(&database)?;
        database.pragma_update(None, "synchronous", "FULL")?;
        if is_outdated {
            migrate(&mut database)?;
        }
        database.execute_batch(ADDITIONS)?;
        Ok(Self { database, local })
    }

    /// Copies a journal as it is at one moment, without migrating it or holding up its writer.
    pub fn copy(from: &Path, to: &Path) -> Result<()> {
        let database = Connection::open(from)?;
        database.busy_timeout(BUSY_TIMEOUT)?;
        database.execute("VACUUM INTO ?", [to.to_string_lossy()])?;
        Ok(())
    }

    /// Reads all of it, and fails if any part is damaged.
    pub fn check(&self) -> Result<()> {
        let verdict: String = self
            .database
            .pragma_query_value(None, "integrity_check", |row| row.get(0))?;
        if verdict != "ok" {
            return Err(JournalError::Damaged(verdict));
        }
        self.messages::<polysect_proto::Status>(
            "SELECT summary FROM bisects UNION ALL SELECT status FROM bisects",
            [],
        )?;
        self.messages::<polysect_proto::Event>("SELECT event FROM events", [])
            .map(drop)
    }

    /// Leaves everything in the one main file.
    pub fn checkpoint(&self) -> Result<()> {
        Ok(self.database.pragma_update(None, "wal_checkpoint", "TRUNCATE")?)
    }

    pub(super) fn rows<T>(
        &self,
        query: &str,
        values: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut statement = self.database.prepare_cached(query)?;
        let rows = statement.query_map(values, read)?;
        Ok(rows.collect::<rusqlite::Result<_>>()?)
    }

    pub(super) fn messages<M: Message + Default>(&self, query: &str, values: impl Params) -> Result<Vec<M>> {
        let rows: Vec<Vec<u8>> = self.rows(query, values, |row| row.get(0))?;
        rows.iter().map(|bytes| Ok(M::decode(&bytes[..])?)).collect()
    }
}

fn format_version(database: &Connection) -> Result<usize> {
    let version = database.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize;
    if version > MIGRATIONS.len() {
        return Err(JournalError::Newer(version));
    }
    Ok(version)
}

/// This switch does not wait for another process that is making the same one, so it is tried several times.
fn use_write_ahead_log(database: &Connection) -> rusqlite::Result<()> {
    let switch = || database.pragma_update(None, "journal_mode", "WAL");
    for _ in 0..100 {
        match switch() {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {
                std::thread::sleep(Duration::from_millis(20));
            }
            done => return done,
        }
    }
    switch()
}

fn migrate(database: &mut Connection) -> Result<()> {
    let change = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have migrated it in the meantime.
    for migration in &MIGRATIONS[format_version(&change)?..] {
        change.execute_batch(migration)?;
    }
    change.execute_batch(ADDITIONS)?;
    change.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    Ok(change.commit()?)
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
