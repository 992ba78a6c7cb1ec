//! A step's logs and kept files, as the coordinator holds them.

use std::io::Write;

use anyhow::Result;
use polysect_proto::{Connection, FileRequest};

pub async fn copy(connection: &Connection, id: &str, number: u32, name: &str, to: &mut impl Write) -> Result<()> {
    let request = FileRequest {
        id: id.to_owned(),
        probe: number,
        name: name.to_owned(),
    };
    let mut chunks = connection.bisects().get_file(request).await?.into_inner();
    while let Some(chunk) = chunks.message().await? {
        to.write_all(&chunk.data)?;
    }
    Ok(())
}

pub async fn read(connection: &Connection, id: &str, number: u32, name: &str) -> Result<Vec<u8>> {
    let mut content = Vec::new();
    copy(connection, id, number, name, &mut content).await?;
    Ok(content)
}
