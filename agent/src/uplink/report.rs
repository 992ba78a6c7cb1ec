//! A finished step's report: its copy on disk, and the upload of the files that it names.

use std::fs;

use polysect_proto as proto;
use polysect_store::files;
use prost::Message;
use tokio_util::sync::CancellationToken;

use crate::outcome::Outcome;
use crate::step::StepFolder;
use crate::transfer::Transfers;

/// It is kept as the protocol's message, which is also its format on disk.
#[derive(Clone)]
pub struct Report(proto::Report);

impl Report {
    pub fn new(lease: u64, outcome: Outcome) -> Self {
        let outcome = Some(outcome.into());
        Self(proto::Report { lease, outcome })
    }

    pub fn lease(&self) -> u64 {
        self.0.lease
    }

    pub fn into_message(self) -> proto::Report {
        self.0
    }

    pub fn save(&self, folder: &StepFolder) {
        if let Err(error) = files::replace(&folder.report(), &self.0.encode_to_vec()) {
            tracing::warn!("a result is held in memory only: {error}");
        }
    }

    pub fn load(folder: &StepFolder) -> Option<Self> {
        let bytes = fs::read(folder.report()).ok()?;
        proto::Report::decode(bytes.as_slice()).ok().map(Self)
    }

    /// Uploads the step's logs and kept files. If that fails, the outcome still counts, and says that they are missing.
    pub async fn upload_files(&mut self, transfers: &Transfers, folder: &StepFolder, stop: &CancellationToken) {
        let outcome = self.0.outcome.get_or_insert_default();
        let names = folder.files_to_upload(&outcome.kept);
        if names.is_empty() {
            return;
        }
        let upload = transfers.put_files(self.0.lease, folder.path(), &names);
        if let Some(Err(error)) = stop.run_until_cancelled(upload).await {
            tracing::warn!("a step's output was not stored: {error}");
            outcome.cut = true;
            outcome.kept.clear();
        }
    }
}
