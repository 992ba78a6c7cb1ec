//! What a step downloads from the coordinator and uploads to it. A transfer waits while the coordinator is down.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use polysect_proto::{ArtifactPiece, BlobRequest, Connection, FilePiece, PackRequest, cause};
use polysect_store::blobs::Blobs;
use polysect_store::mirror::{Manifest, Mirror};
use polysect_store::{blocking, chunks, limits};
use tokio::sync::{Mutex, mpsc};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Status};

use crate::config::Config;
use crate::lease::Source;

const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// How many times to try again when data arrives damaged, or cannot be stored.
const DATA_RETRIES: u32 = 2;

pub struct Transfers {
    connection: Connection,
    pub blobs: Blobs,
    pub artifacts: Blobs,
    mirrors: PathBuf,
    artifact_budget: Option<u64>,
    /// The mirror keys and manifests whose objects are all here. It stays locked during a download, so that the
    /// slots do not each start the same one.
    complete: Mutex<HashSet<(String, String)>>,
}

enum Failure {
    Call(Status),
    Data(io::Error),
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        Self::Call(status)
    }
}

/// Tries again for as long as the coordinator is down, and a few times if the data is at fault.
async fn retry<F: Future<Output = Result<(), Failure>>>(attempt: impl Fn() -> F) -> io::Result<()> {
    let mut data_retries = 0;
    loop {
        match attempt().await {
            Ok(()) => return Ok(()),
            Err(Failure::Call(status)) if Connection::is_broken(&status) => {
                tracing::debug!("retrying: {}", cause(&status));
            }
            Err(Failure::Call(status)) if status.code() == Code::ResourceExhausted => {
                return Err(io::Error::new(io::ErrorKind::FileTooLarge, status.message()));
            }
            Err(Failure::Call(status)) => {
                return Err(io::Error::other(format!("the coordinator said: {}", status.message())));
            }
            Err(Failure::Data(_)) if data_retries < DATA_RETRIES => data_retries += 1,
            Err(Failure::Data(error)) => return Err(error),
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

impl Transfers {
    pub fn open(config: &Config, connection: Connection) -> io::Result<Self> {
        Ok(Self {
            connection,
            blobs: Blobs::open(config.state_dir.join("blobs"))?,
            artifacts: Blobs::open(config.state_dir.join("artifacts"))?,
            mirrors: config.state_dir.join("mirrors"),
            artifact_budget: config.artifact_budget,
            complete: Mutex::default(),
        })
    }

    /// The blob's file, downloaded if need be.
    pub async fn blob(&self, lease: u64, digest: &str) -> io::Result<PathBuf> {
        self.find_or_download(&self.blobs, lease, digest).await
    }

    /// The artifact's file, downloaded if need be.
    pub async fn artifact(&self, lease: u64, digest: &str) -> io::Result<PathBuf> {
        let path = self.find_or_download(&self.artifacts, lease, digest).await?;
        self.evict_artifacts(&HashSet::from([digest.to_owned()]));
        Ok(path)
    }

    async fn find_or_download(&self, blobs: &Blobs, lease: u64, digest: &str) -> io::Result<PathBuf> {
        if !blobs.has(digest) {
            retry(|| self.download_blob(blobs, lease, digest)).await?;
        }
        blobs.path(digest)
    }

    async fn download_blob(&self, blobs: &Blobs, lease: u64, digest: &str) -> Result<(), Failure> {
        let request = BlobRequest {
            lease,
            digest: digest.to_owned(),
        };
        let response = self.connection.fleet().get_blob(request).await?;
        let data = chunks::received(response.into_inner(), |chunk| chunk.data);
        let stored = chunks::into_blob(blobs, digest.to_owned(), limits::ARTIFACT, data).await;
        stored.map_err(Failure::Data)
    }

    fn evict_artifacts(&self, keep: &HashSet<String>) {
        if let Some(budget) = self.artifact_budget {
            self.artifacts.evict(budget, keep);
        }
    }

    /// The mirror, with every object that the source's manifest lists.
    pub async fn mirror(&self, lease: u64, source: &Source) -> io::Result<Mirror> {
        let mut complete = self.complete.lock().await;
        let name = (source.key.clone(), source.manifest.clone());
        // An unused mirror may have been removed since it was filled.
        let is_complete = self.mirrors.join(&source.key).exists() && complete.contains(&name);
        let mirror = Mirror::open(&self.mirrors, &source.key)?;
        if !source.manifest.is_empty() && !is_complete {
            self.fill_mirror(&mirror, lease, source).await?;
            complete.insert(name);
        }
        Ok(mirror)
    }

    async fn fill_mirror(&self, mirror: &Mirror, lease: u64, source: &Source) -> io::Result<()> {
        mirror.set_shallow(&source.shallow)?;
        let manifest_file = self.blob(lease, &source.manifest).await?;
        let (manifest, missing) = blocking({
            let mirror = mirror.clone();
            move || {
                let manifest = Manifest::read(&manifest_file)?;
                let missing = mirror.missing(&manifest).map_err(io::Error::other)?;
                io::Result::Ok((manifest, missing))
            }
        })
        .await?;
        if missing.iter().any(|&bits| bits != 0) {
            retry(|| self.download_pack(mirror, lease, &missing)).await?;
        }
        let mirror = mirror.clone();
        blocking(move || mirror.write_lfs_files(&manifest)).await
    }

    async fn download_pack(&self, mirror: &Mirror, lease: u64, wanted: &[u8]) -> Result<(), Failure> {
        let request = PackRequest {
            lease,
            wanted: wanted.to_vec(),
        };
        let response = self.connection.fleet().get_pack(request).await?;
        let data = chunks::received(response.into_inner(), |chunk| chunk.data);
        mirror.unpack(data).await.map_err(Failure::Data)
    }

    pub async fn put_artifact(&self, lease: u64, digest: &str) -> io::Result<()> {
        let path = self.artifacts.path(digest)?;
        retry(|| self.upload_artifact(lease, digest, &path)).await?;
        self.evict_artifacts(&HashSet::new());
        Ok(())
    }

    async fn upload_artifact(&self, lease: u64, digest: &str, path: &Path) -> Result<(), Failure> {
        let header = ArtifactPiece {
            lease,
            digest: digest.to_owned(),
            data: Vec::new(),
        };
        let piece = |data| ArtifactPiece {
            data,
            ..Default::default()
        };
        let pieces = chunks::sent(header, chunks::from_file(path.to_owned()), piece);
        self.connection.fleet().put_artifact(pieces).await?;
        Ok(())
    }

    /// Uploads the named files of a step's folder.
    pub async fn put_files(&self, lease: u64, folder: &Path, names: &[String]) -> io::Result<()> {
        retry(|| self.upload_files(lease, folder, names)).await
    }

    async fn upload_files(&self, lease: u64, folder: &Path, names: &[String]) -> Result<(), Failure> {
        let (sender, receiver) = mpsc::channel(2);
        let mut fleet = self.connection.fleet();
        let read = send_file_pieces(sender, lease, folder, names);
        let upload = fleet.put_files(ReceiverStream::new(receiver));
        let ((), uploaded) = tokio::join!(read, upload);
        uploaded?;
        Ok(())
    }
}

/// Stops early if the upload has ended.
async fn send_file_pieces(sender: mpsc::Sender<FilePiece>, lease: u64, folder: &Path, names: &[String]) {
    for name in names {
        // Each file starts with an empty piece, so that an empty file is sent too.
        let empty = tokio_stream::once(Ok(Vec::new()));
        let mut chunks = empty.chain(chunks::from_file(folder.join(name)));
        while let Some(Ok(data)) = chunks.next().await {
            let piece = FilePiece {
                lease,
                name: name.clone(),
                data,
            };
            if sender.send(piece).await.is_err() {
                return;
            }
        }
    }
}
