//! What a step fetches from the coordinator and sends back. Each transfer rides out the coordinator's absence.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use polysect_proto::{ArtifactPiece, BlobRequest, Connection, FilePiece, PackRequest, Source, cause};
use polysect_store::blobs::Blobs;
use polysect_store::mirror::{Manifest, Mirror};
use polysect_store::{blocking, chunks, files, limits};
use tokio::sync::Mutex;
use tokio_stream::StreamExt;

use crate::Config;

pub(crate) struct Store {
    connection: Connection,
    pub blobs: Blobs,
    pub artifacts: Blobs,
    mirrors: PathBuf,
    artifact_budget: Option<u64>,
    /// The manifests whose objects are all here. Locked during a fetch, which every slot would otherwise start.
    complete: Mutex<HashSet<(String, String)>>,
}

enum Failure {
    Call(tonic::Status),
    Data(io::Error),
}

/// Tries for as long as the coordinator is away, and a few times if the data does not arrive whole.
async fn persist<F: Future<Output = Result<(), Failure>>>(attempt: impl Fn() -> F) -> io::Result<()> {
    let mut spoiled = 0;
    loop {
        match attempt().await {
            Ok(()) => return Ok(()),
            Err(Failure::Call(status)) if Connection::is_broken(&status) => {
                tracing::debug!("retrying: {}", cause(&status))
            }
            Err(Failure::Call(status)) if status.code() == tonic::Code::ResourceExhausted => {
                return Err(io::Error::new(io::ErrorKind::FileTooLarge, status.message()));
            }
            Err(Failure::Call(status)) => {
                return Err(io::Error::other(format!("the coordinator said: {}", status.message())));
            }
            Err(Failure::Data(error)) if spoiled == 2 => return Err(error),
            Err(Failure::Data(_)) => spoiled += 1,
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

impl Store {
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

    async fn fetch(&self, into: &Blobs, lease: u64, digest: &str) -> io::Result<PathBuf> {
        if !into.has(digest) {
            persist(|| async {
                let request = BlobRequest {
                    lease,
                    digest: digest.to_owned(),
                };
                let stream = self
                    .connection
                    .fleet()
                    .get_blob(request)
                    .await
                    .map_err(Failure::Call)?
                    .into_inner();
                let data = chunks::received(stream, |chunk| chunk.data);
                chunks::into_blob(into, digest.to_owned(), limits::ARTIFACT, data)
                    .await
                    .map_err(Failure::Data)
            })
            .await?;
        }
        into.path(digest)
    }

    pub async fn blob(&self, lease: u64, digest: &str) -> io::Result<PathBuf> {
        self.fetch(&self.blobs, lease, digest).await
    }

    pub async fn artifact(&self, lease: u64, digest: &str) -> io::Result<PathBuf> {
        let path = self.fetch(&self.artifacts, lease, digest).await?;
        self.evict(digest);
        Ok(path)
    }

    fn evict(&self, keep: &str) {
        if let Some(budget) = self.artifact_budget {
            self.artifacts.evict(budget, &HashSet::from([keep.to_owned()]));
        }
    }

    /// The mirror, with every object of the source's manifest.
    pub async fn mirror(&self, lease: u64, source: &Source) -> io::Result<Mirror> {
        let mut complete = self.complete.lock().await;
        let name = (source.key.clone(), source.manifest.clone());
        let known = self.mirrors.join(&source.key).exists() && complete.contains(&name);
        let mirror = Mirror::open(&self.mirrors, &source.key)?;
        if source.manifest.is_empty() || known {
            return Ok(mirror);
        }
        mirror.set_shallow(&source.shallow)?;
        let (path, ours) = (self.blob(lease, &source.manifest).await?, mirror.clone());
        let (manifest, wanted) = blocking(move || {
            let manifest = Manifest::read(&path)?;
            let wanted = ours.missing(&manifest).map_err(io::Error::other)?;
            io::Result::Ok((manifest, wanted))
        })
        .await?;
        if wanted.iter().any(|&bits| bits != 0) {
            persist(|| async {
                let request = PackRequest {
                    lease,
                    wanted: wanted.clone(),
                };
                let stream = self
                    .connection
                    .fleet()
                    .get_pack(request)
                    .await
                    .map_err(Failure::Call)?
                    .into_inner();
                let data = chunks::received(stream, |chunk| chunk.data);
                mirror.unpack(data).await.map_err(Failure::Data)
            })
            .await?;
        }
        let ours = mirror.clone();
        blocking(move || {
            manifest
                .lfs_files()
                .try_for_each(|(object, sha256)| write_lfs_file(&ours, object, sha256))
        })
        .await?;
        complete.insert(name);
        Ok(mirror)
    }

    pub async fn put_artifact(&self, lease: u64, digest: &str) -> io::Result<()> {
        let path = self.artifacts.path(digest)?;
        persist(|| async {
            let first = ArtifactPiece {
                lease,
                digest: digest.to_owned(),
                data: Vec::new(),
            };
            let pieces = chunks::sent(first, chunks::from_file(path.clone()), |data| ArtifactPiece {
                data,
                ..Default::default()
            });
            self.connection
                .fleet()
                .put_artifact(pieces)
                .await
                .map(drop)
                .map_err(Failure::Call)
        })
        .await?;
        self.evict("");
        Ok(())
    }

    /// Sends the named files of a step's folder.
    pub async fn put_files(&self, lease: u64, folder: &Path, names: &[String]) -> io::Result<()> {
        persist(|| async {
            let (sender, receiver) = tokio::sync::mpsc::channel(2);
            let feed = async move {
                for name in names {
                    let mut data = tokio_stream::once(Ok(Vec::new())).chain(chunks::from_file(folder.join(name)));
                    while let Some(Ok(data)) = data.next().await {
                        sender
                            .send(FilePiece {
                                lease,
                                name: name.clone(),
                                data,
                            })
                            .await
                            .ok()?;
                    }
                }
                Some(())
            };
            let mut fleet = self.connection.fleet();
            let (_, sent) = tokio::join!(
                feed,
                fleet.put_files(tokio_stream::wrappers::ReceiverStream::new(receiver))
            );
            sent.map(drop).map_err(Failure::Call)
        })
        .await
    }
}

fn write_lfs_file(mirror: &Mirror, object: &str, sha256: &str) -> io::Result<()> {
    let path = mirror.lfs_file(sha256);
    if path.exists() {
        return Ok(());
    }
    let folder = path.parent().expect("an LFS file lies in a folder");
    files::private_dir(folder)?;
    let file = tempfile::NamedTempFile::new_in(folder)?;
    if !mirror
        .git(["cat-file", "blob", object])
        .into_command()
        .stdout(file.reopen()?)
        .status()?
        .success()
    {
        return Err(io::Error::other(format!("the LFS file {sha256} could not be written")));
    }
    fs::rename(file.into_temp_path().keep()?, path)
}
