//! The names of the kinds of events. The journal lists them, so that an earlier version can name one that it lacks.
//!
//! A kind is a field of `Event.what`. Protobuf would drop an unknown one silently.

use std::collections::HashMap;
use std::sync::LazyLock;

use prost::Message;
use prost::encoding::{DecodeContext, decode_key, skip_field};
use prost_types::FileDescriptorSet;
use rusqlite::{Connection, OptionalExtension, params};

/// The field `Event.at`.
const TIME_FIELD: u32 = 1;

static NAMES: LazyLock<HashMap<u32, String>> = LazyLock::new(|| {
    let files = FileDescriptorSet::decode(polysect_proto::DESCRIPTORS)
        .expect("the build wrote them")
        .file;
    let events = files
        .iter()
        .flat_map(|file| &file.message_type)
        .filter(|message| message.name() == "Event");
    let fields = events.flat_map(|message| &message.field);
    fields
        .map(|field| (field.number() as u32, field.name().to_owned()))
        .collect()
});

/// Lists the kind of an event that is being stored.
pub fn register(database: &Connection, event: &[u8]) -> rusqlite::Result<()> {
    let kind = number(event).expect("an event that we encoded has a kind");
    database
        .prepare_cached("INSERT OR IGNORE INTO kinds VALUES (?, ?)")?
        .execute(params![kind, NAMES[&kind]])?;
    Ok(())
}

/// The name of a stored event's kind, or else its number.
pub fn name(database: &Connection, event: &[u8]) -> rusqlite::Result<String> {
    let kind = number(event).unwrap_or_default();
    let listed = database.query_row("SELECT name FROM kinds WHERE number = ?", [kind], |row| row.get(0));
    Ok(listed.optional()?.unwrap_or_else(|| kind.to_string()))
}

fn number(mut event: &[u8]) -> Option<u32> {
    loop {
        let (field, wire_type) = decode_key(&mut event).ok()?;
        if field != TIME_FIELD {
            return Some(field);
        }
        skip_field(wire_type, field, &mut event, DecodeContext::default()).ok()?;
    }
}
