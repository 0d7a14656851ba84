//! The SHA-256 checksums of the stored formats, as hexadecimal text.

use std::{
    io::{self, BufReader, Write},
    path::Path,
};

use anyhow::Result;
use sha2::{Digest, Sha256};

/// A writer that hashes the bytes which pass through it.
pub struct Sha256Writer<W>(W, Sha256);

impl<W> Sha256Writer<W> {
    pub fn new(inner: W) -> Self {
        Self(inner, Sha256::new())
    }

    pub fn finish(self) -> String {
        hex(&self.1.finalize())
    }
}

impl<W: Write> Write for Sha256Writer<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&length| self.1.update(&bytes[..length]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub fn sha256_of(bytes: &[u8]) -> String {
    hex(&Sha256::digest(bytes))
}

pub fn sha256_of_file(path: &Path) -> Result<String> {
    let mut hasher = Sha256Writer::new(io::sink());
    io::copy(&mut BufReader::with_capacity(1 << 16, fs_err::File::open(path)?), &mut hasher)?;
    Ok(hasher.finish())
}

fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 0xf]);
    digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).collect()
}
