//! Reads a video in a bucket by blocks, and fetches only those that are read.

use std::{
    io::{self, Read, Seek, SeekFrom},
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::{Result, ensure};
use playtrace_schemas::{checksum::Sha256Writer, corpus::LiveFile};

use crate::{Bucket, Cache};

/// A block is several seconds of a corpus's video, and arrives in about the time of one request.
const BLOCK_BYTES: u64 = 512 << 10;

pub struct RemoteFile {
    bucket: Bucket,
    cache: Cache,
    file: LiveFile,
    bytes: u64,
    /// The last error of a reader, since FFmpeg keeps only an error's number.
    fault: Mutex<Option<anyhow::Error>>,
}

struct Reader {
    streamed: Arc<RemoteFile>,
    position: u64,
    block: Option<(u64, Vec<u8>)>,
}

impl RemoteFile {
    pub(crate) fn new(bucket: Bucket, cache: Cache, file: LiveFile, bytes: u64) -> Arc<Self> {
        Arc::new(Self { bucket, cache, file, bytes, fault: Mutex::default() })
    }

    pub fn reader(self: &Arc<Self>) -> impl Read + Seek + Send + use<> {
        Reader { streamed: self.clone(), position: 0, block: None }
    }

    /// Returns why a reader failed, if one did.
    pub fn take_error(&self) -> Option<anyhow::Error> {
        self.fault.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// Checks the whole file's SHA-256, and so leaves as much of it as fits in the cache.
    pub fn verify(&self) -> Result<()> {
        let is_intact = || {
            let mut hasher = Sha256Writer::new(io::sink());
            for index in 0..self.bytes.div_ceil(BLOCK_BYTES) {
                io::Write::write_all(&mut hasher, &self.block(index)?)?;
            }
            let is_intact = hasher.finish() == self.file.sha256;
            if !is_intact {
                self.cache.evict(|sha256| sha256 == self.file.sha256)?;
            }
            anyhow::Ok(is_intact)
        };
        // The first time, the fault may be the cache's.
        ensure!(is_intact()? || is_intact()?, LiveFile::changed(self.bucket.url(&self.file.path)));
        Ok(())
    }

    fn block(&self, index: u64) -> Result<Vec<u8>> {
        let range = index * BLOCK_BYTES..self.bytes.min((index + 1) * BLOCK_BYTES);
        let name = format!("{}.{index}", self.file.sha256);
        let bytes = range.end - range.start;
        self.cache.read_or_make(&name, bytes, || self.bucket.read_range(&self.file.path, range))
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.streamed.bytes {
            return Ok(0);
        }
        let index = self.position / BLOCK_BYTES;
        let block = match self.block.take().filter(|(held, _)| *held == index) {
            Some((_, block)) => block,
            None => self.streamed.block(index).map_err(|cause| {
                *self.streamed.fault.lock().unwrap_or_else(PoisonError::into_inner) = Some(cause);
                io::Error::other("a block could not be fetched")
            })?,
        };
        let rest = block.get((self.position % BLOCK_BYTES) as usize..);
        let length = rest.unwrap_or_default().read(buffer)?;
        self.position += length as u64;
        self.block = Some((index, block));
        Ok(length)
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
            SeekFrom::End(offset) => self.streamed.bytes.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
