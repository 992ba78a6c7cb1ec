//! Checking a spec. Its hashes reach git's command line, and its names become paths.

use std::path::Path;

use polysect_proto::{Spec, overlay};
use polysect_store::blobs::Blobs;
use polysect_store::git::is_hash;
use polysect_store::{files, limits, scan};
use polysect_text::bytes;
use prost::Message;
use tonic::Status;

pub fn check(spec: &Spec, blobs: &Blobs) -> Result<(), Status> {
    let refuse = |message: String| Err(Status::invalid_argument(message));
    if spec.encoded_len() as u64 > limits::SPEC {
        return Err(Status::resource_exhausted(format!(
            "the spec is larger than the limit of {}",
            bytes(limits::SPEC)
        )));
    }
    let ranges = spec
        .skips
        .iter()
        .chain(spec.fixes.iter().filter_map(|fix| fix.range.as_ref()));
    let picks = spec
        .fixes
        .iter()
        .filter(|fix| fix.range.is_none())
        .flat_map(|fix| fix.fixed_by.iter().chain([&fix.broken_by]));
    let commits = [&spec.bad]
        .into_iter()
        .chain(&spec.good)
        .chain(&spec.check)
        .chain(&spec.source().shallow)
        .chain(picks)
        .map(String::as_str);
    let mut hashes = commits.chain(
        ranges
            .flat_map(|range| &range.words)
            .map(|word| word.strip_prefix('^').unwrap_or(word)),
    );
    if let Some(word) = hashes.find(|word| !is_hash(word)) {
        return refuse(format!("`{word}` is not a whole hash"));
    }
    if !files::is_name(&spec.source().key) {
        return refuse("the source's key must be letters, digits and dashes".to_owned());
    }
    if spec.find_fix && spec.good.len() != 1 {
        return refuse("`--find fix` takes exactly one --good, the newer end".to_owned());
    }
    if !(0.5..1.0).contains(&spec.confidence) {
        return refuse(format!(
            "--confidence must be at least 0.5 and below 1, not {}",
            spec.confidence
        ));
    }
    if spec.model.is_some() && spec.symptom.trim().is_empty() {
        return refuse("a model must be told what to look for; give --symptom".to_owned());
    }
    if spec.steps().test.is_empty() && (spec.model.is_none() || spec.good.is_empty() || !spec.check.is_empty()) {
        return refuse("with no test, a model judges; that needs --llm-url, and a commit for --good".to_owned());
    }
    if let Some(error) = spec.steps().patterns().find_map(|pattern| scan::compile(pattern).err()) {
        return refuse(error.to_string());
    }
    if let Some(digest) = spec.blobs().find(|digest| !blobs.has(digest)) {
        return refuse(format!("blob {digest} has not been stored"));
    }
    for overlay in spec.fixes.iter().map(|fix| fix.overlay.clone().unwrap_or_default()) {
        let size = |path: &Path| path.metadata().map_or(0, |meta| meta.len());
        if !matches!(overlay.kind(), overlay::Kind::Patch | overlay::Kind::Pick) || overlay.content.is_empty() {
            return refuse("a fix must hold a patch or a pick".to_owned());
        }
        if blobs
            .find(&overlay.content)
            .is_some_and(|path| size(&path) > limits::PATCH)
        {
            return Err(Status::resource_exhausted(format!(
                "{} is larger than the limit of {}",
                overlay.name,
                bytes(limits::PATCH)
            )));
        }
    }
    Ok(())
}
