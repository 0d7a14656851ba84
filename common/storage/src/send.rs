//! A file into a bucket, going on from wherever an earlier attempt was cut off.

use std::{
    io::{Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use object_store::{
    Attributes, ObjectStore, PutPayload,
    multipart::{MultipartStore, PartId},
};
use playtrace_schemas::{corpus::sha256_of, document::write_atomically};
use serde::{Deserialize, Serialize};

use crate::{
    Bucket,
    bucket::{PIECE_BYTES, SHA256, pieces},
};

/// What the server has of a large file. Losing this costs only time.
#[derive(Serialize, Deserialize)]
struct Journal {
    sha256: String,
    upload_id: String,
    parts: Vec<String>,
}

impl Bucket {
    /// `sent` hears of each piece's bytes, and whether they were there already.
    pub fn send(
        &self,
        file: &Path,
        (name, sha256): (&str, &str),
        sent: &mut dyn FnMut(u64, bool),
    ) -> Result<()> {
        let bytes = fs_err::metadata(file)?.len();
        let (key, path) = (self.key(name)?, journal_path(&self.url(name))?);
        let mut earlier: Option<Journal> =
            fs_err::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok());
        // Its pieces may hold what has been cut since.
        if let Some(other) = earlier.take_if(|journal| journal.sha256 != sha256) {
            self.ask_if_there(name, || self.store.abort_multipart(&key, &other.upload_id))?;
            let _ = fs_err::remove_file(&path);
        }
        let attributes = Attributes::from_iter([(SHA256, sha256.to_owned())]);
        if bytes <= PIECE_BYTES {
            let content = PutPayload::from(fs_err::read(file)?);
            self.ask(name, || {
                self.store.put_opts(&key, content.clone(), attributes.clone().into())
            })?;
            pieces(bytes).for_each(|_| sent(bytes, false));
            return Ok(());
        }
        // The server may have given an old upload up.
        let is_done = match earlier {
            Some(journal) => self.send_parts(file, name, (journal, &path), sent)?,
            None => false,
        };
        if !is_done {
            let upload_id = self
                .ask(name, || self.store.create_multipart_opts(&key, attributes.clone().into()))?;
            let journal = Journal { sha256: sha256.into(), upload_id, parts: Vec::new() };
            let is_done = self.send_parts(file, name, (journal, &path), sent)?;
            anyhow::ensure!(is_done, "the server gave up {}; run this again", self.url(name));
        }
        let _ = fs_err::remove_file(path);
        Ok(())
    }

    /// False if the server does not know the upload.
    fn send_parts(
        &self,
        file: &Path,
        name: &str,
        (mut journal, path): (Journal, &Path),
        sent: &mut dyn FnMut(u64, bool),
    ) -> Result<bool> {
        let (key, id, mut file) =
            (self.key(name)?, journal.upload_id.clone(), fs_err::File::open(file)?);
        for (index, piece) in pieces(file.metadata()?.len()).enumerate() {
            let (length, is_there) = (piece.end - piece.start, index < journal.parts.len());
            if !is_there {
                // A full disk is a reason to upload, and must not prevent it.
                let _ = journal.write(path);
                let mut content = vec![0; length as usize];
                file.seek(SeekFrom::Start(piece.start))?;
                file.read_exact(&mut content)?;
                let content = PutPayload::from(content);
                let put = || self.store.put_part(&key, &id, index, content.clone());
                let Some(part) = self.ask_if_there(name, put)? else { return Ok(false) };
                journal.parts.push(part.content_id);
            }
            sent(length, is_there);
        }
        let parts: Vec<PartId> =
            journal.parts.into_iter().map(|content_id| PartId { content_id }).collect();
        let joined =
            self.ask_if_there(name, || self.store.complete_multipart(&key, &id, parts.clone()));
        if joined.is_err() {
            // Or parts that the server has lost would fail every later attempt too.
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

fn journal_path(what: &str) -> Result<PathBuf> {
    let cache =
        playtrace_util::cache_folder().context("there is no home folder; set PLAYTRACE_CACHE")?;
    Ok(cache.join("uploads").join(&sha256_of(what.as_bytes())[..32]))
}
