//! Uploads a file, and resumes a large one from wherever an earlier attempt was cut off.

use std::{
    io::{Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use object_store::{
    Attributes, ObjectStore, PutPayload,
    multipart::{MultipartStore, PartId},
};
use playtrace_schemas::{checksum::sha256_of, document::write_atomically};
use serde::{Deserialize, Serialize};

use super::{Bucket, PIECE_BYTES, SHA256, pieces};

/// What the server has of a large file. Losing this costs only time.
#[derive(Serialize, Deserialize)]
struct Journal {
    sha256: String,
    upload_id: String,
    parts: Vec<String>,
}

impl Bucket {
    /// Calls `on_piece` for each piece with the bytes sent, which are 0 if it was there already.
    pub(crate) fn put_file(
        &self,
        file: &Path,
        name: &str,
        sha256: &str,
        on_piece: &mut dyn FnMut(u64),
    ) -> Result<()> {
        let bytes = fs_err::metadata(file)?.len();
        let key = self.key(name)?;
        let path = journal_path(&self.url(name))?;
        let mut earlier: Option<Journal> =
            fs_err::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok());
        // An upload of other content may hold play that has been cut since.
        if let Some(other) = earlier.take_if(|journal| journal.sha256 != sha256) {
            self.request_optional(name, || self.store.abort_multipart(&key, &other.upload_id))?;
            let _ = fs_err::remove_file(&path);
        }
        let attributes = Attributes::from_iter([(SHA256, sha256.to_owned())]);
        if bytes <= PIECE_BYTES {
            let content = PutPayload::from(fs_err::read(file)?);
            self.request(name, || {
                self.store.put_opts(&key, content.clone(), attributes.clone().into())
            })?;
            pieces(bytes).for_each(|_| on_piece(bytes));
            return Ok(());
        }
        // The server may have given an old upload up.
        let is_done = match earlier {
            Some(journal) => self.put_parts(file, name, journal, on_piece)?,
            None => false,
        };
        if !is_done {
            let upload_id = self.request(name, || {
                self.store.create_multipart_opts(&key, attributes.clone().into())
            })?;
            let journal = Journal { sha256: sha256.into(), upload_id, parts: Vec::new() };
            let is_done = self.put_parts(file, name, journal, on_piece)?;
            anyhow::ensure!(is_done, "the server gave up {}; run this again", self.url(name));
        }
        let _ = fs_err::remove_file(path);
        Ok(())
    }

    /// Completes a multipart upload, or returns false if the server does not know it.
    fn put_parts(
        &self,
        file: &Path,
        name: &str,
        mut journal: Journal,
        on_piece: &mut dyn FnMut(u64),
    ) -> Result<bool> {
        let key = self.key(name)?;
        let path = &journal_path(&self.url(name))?;
        let id = journal.upload_id.clone();
        let mut file = fs_err::File::open(file)?;
        for (index, piece) in pieces(file.metadata()?.len()).enumerate() {
            if index < journal.parts.len() {
                on_piece(0);
                continue;
            }
            // A full disk is a reason to upload, and must not prevent it.
            let _ = journal.write(path);
            let mut content = vec![0; (piece.end - piece.start) as usize];
            file.seek(SeekFrom::Start(piece.start))?;
            file.read_exact(&mut content)?;
            let content = PutPayload::from(content);
            let put = || self.store.put_part(&key, &id, index, content.clone());
            let Some(part) = self.request_optional(name, put)? else { return Ok(false) };
            journal.parts.push(part.content_id);
            on_piece(piece.end - piece.start);
        }
        let parts: Vec<PartId> =
            journal.parts.into_iter().map(|content_id| PartId { content_id }).collect();
        let joined =
            self.request_optional(name, || self.store.complete_multipart(&key, &id, parts.clone()));
        if joined.is_err() {
            // Otherwise parts that the server has lost would fail every later attempt too.
            let _ = fs_err::remove_file(path);
        }
        Ok(joined?.is_some())
    }
}

impl Journal {
    fn write(&self, path: &Path) -> Result<()> {
        fs_err::create_dir_all(path.with_file_name(""))?;
        write_atomically(path, |partial| Ok(fs_err::write(partial, serde_json::to_vec(self)?)?))
    }
}

fn journal_path(url: &str) -> Result<PathBuf> {
    let cache =
        playtrace_util::cache_folder().context("there is no home folder; set PLAYTRACE_CACHE")?;
    Ok(cache.join("uploads").join(&sha256_of(url.as_bytes())[..32]))
}
