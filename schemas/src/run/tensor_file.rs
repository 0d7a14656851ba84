//! A run's safetensors files and their checksums, for programs that do not link libtorch.

use std::{collections::BTreeMap, fs::File, path::Path};

use anyhow::{Context, Result, ensure};
use memmap2::Mmap;
use safetensors::{SafeTensorError, SafeTensors, View, serialize_to_file};

use crate::document::write_atomically;

/// In a checkpoint, this prefix marks each weight's moving average, which inference uses.
pub const AVERAGE_PREFIX: &str = "average.";
/// These prefixes mark the optimiser's moments.
pub const OPTIMISER_PREFIXES: [&str; 2] = ["adam.mean.", "adam.mean_square."];
/// The checksum's key in a file's metadata. Version 1 runs and other people's weights have none.
const CHECKSUM: &str = "playtrace_checksum";

/// Writes tensors with their checksum.
pub fn write<V: View>(path: &Path, tensors: Vec<(&str, V)>) -> Result<()> {
    let sum: u64 = tensors.iter().map(|(name, view)| checksum(name, view)).sum();
    let metadata = Some([(CHECKSUM.into(), sum.to_string())].into());
    write_atomically(path, |partial| match serialize_to_file(tensors, &metadata, partial) {
        Err(SafeTensorError::IoError(cause)) => Err(cause.into()),
        outcome => Ok(outcome?),
    })
    .with_context(|| format!("cannot write {}", path.display()))
}

/// Maps a file into memory, and fails unless it is whole and matches any checksum that it has.
pub fn open(path: &Path) -> Result<Mmap> {
    let open = || {
        // SAFETY: these files are replaced whole, and never changed in place.
        let bytes = unsafe { Mmap::map(&File::open(path)?) }?;
        let (_, header) = SafeTensors::read_metadata(&bytes)?;
        let file = SafeTensors::deserialize(&bytes)?;
        if let Some(stored) = header.metadata().as_ref().and_then(|all| all.get(CHECKSUM)) {
            let sum: u64 = file.tensors().iter().map(|(name, view)| checksum(name, view)).sum();
            ensure!(*stored == sum.to_string(), "its checksum does not match");
        }
        Ok(bytes)
    };
    open().with_context(|| damaged(path))
}

/// Copies a file without the optimiser's state, and with each averaged weight in place of its last value.
pub fn copy_for_inference(from: &Path, to: &Path) -> Result<()> {
    let bytes = open(from)?;
    let file = SafeTensors::deserialize(&bytes)?;
    let all = file.tensors();
    let mut kept = BTreeMap::new();
    for (name, view) in &all {
        if let Some(averaged) = name.strip_prefix(AVERAGE_PREFIX) {
            kept.insert(averaged, view);
        } else if !OPTIMISER_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
            kept.entry(name.as_str()).or_insert(view);
        }
    }
    write(to, kept.into_iter().collect())
}

pub fn damaged(path: &Path) -> String {
    format!("{} is missing or damaged; restore it from a copy, or train again", path.display())
}

fn checksum(name: &str, view: &impl View) -> u64 {
    let label = format!("{name} {:?} {:?}", view.dtype(), view.shape());
    crc32c::crc32c_append(crc32c::crc32c(label.as_bytes()), &view.data()).into()
}
