//! Lease ids. An agent fetches and stores files with one, so other agents must not be able to guess it.

use crate::ids::LeaseId;

pub struct LeaseIds {
    secret: [u8; 32],
    made: u64,
}

impl LeaseIds {
    pub fn new(secret: [u8; 32]) -> Self {
        Self { secret, made: 0 }
    }

    pub fn make(&mut self) -> LeaseId {
        self.made += 1;
        let hash = blake3::keyed_hash(&self.secret, &self.made.to_le_bytes());
        LeaseId(u64::from_le_bytes(
            *hash.as_bytes().first_chunk().expect("a hash has 32 bytes"),
        ))
    }
}
