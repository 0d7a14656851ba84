//! Indexes: some bytes for each recording, kept in few files so that all can be compared quickly.
//!
//! A row belongs to the checksum of a recording's evidence. It is computed once, and it leaves the
//! index with that evidence, so an index keeps nothing of erased play.

use std::{collections::HashMap, path::Path};

use anyhow::Result;
use arrow_schema::{DataType, Field};
use playtrace_schemas::corpus::{Entry, Index, IndexPart, Manifest, Table, read_table, required};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    INDEX, StagedTable, Staging,
    groups::{self, Group, Limits},
};
use crate::tasks::catch_panic;

/// A part covers about 28 hours at 20 steps a second.
const LIMITS: Limits = Limits { recordings: 1024, steps: 2_000_000 };

/// Computes a recording's row.
pub type Compute<'a> = dyn Fn(&Entry) -> Result<Vec<u8>> + Sync + 'a;

#[derive(Serialize, Deserialize)]
pub struct IndexRow {
    /// The SHA-256 of the recording's evidence.
    pub evidence: String,
    #[serde(with = "serde_bytes")]
    pub data: Vec<u8>,
}

impl Table for IndexRow {
    fn fields() -> Vec<Field> {
        vec![required("evidence", DataType::Utf8), required("data", DataType::Binary)]
    }
}

/// Gives the index `name` a row for every recording. A new `method` discards all the old rows. A
/// recording whose row cannot be computed has none, and is tried again the next time.
pub fn update(
    manifest: &mut Manifest,
    staging: &Staging,
    name: &str,
    method: &str,
    compute: &Compute,
) -> Result<()> {
    let old = manifest.indexes.remove(name).filter(|old| old.method == method);
    let old = old.unwrap_or_else(|| Index { method: method.into(), parts: Vec::new() });
    let new = rewrite(&old, name, manifest, staging, Some(compute))?;
    manifest.indexes.insert(name.into(), new);
    Ok(())
}

/// Removes from every index the rows of evidence that the recordings no longer have.
pub fn prune(manifest: &mut Manifest, staging: &Staging) -> Result<()> {
    for (name, old) in std::mem::take(&mut manifest.indexes) {
        let new = rewrite(&old, &name, manifest, staging, None)?;
        manifest.indexes.extend((!new.parts.is_empty()).then_some((name, new)));
    }
    Ok(())
}

/// Reads the rows of one part of an index.
pub fn read_part(path: &Path) -> Result<Vec<IndexRow>> {
    let mut rows = Vec::new();
    read_table(path, |row| {
        rows.push(row);
        Ok(())
    })?;
    Ok(rows)
}

fn rewrite(
    old: &Index,
    name: &str,
    manifest: &Manifest,
    staging: &Staging,
    compute: Option<&Compute>,
) -> Result<Index> {
    let entries = manifest.recordings.iter().filter(|entry| entry.evidence.is_some());
    let part = |group: Group| {
        let digest = group.digest(|entry| &entry.evidence);
        let is_current = |part: &&IndexPart| {
            (&part.prefix, &part.digest) == (&group.prefix, &digest)
                && (part.is_whole || compute.is_none())
                && staging.has(&part.file)
        };
        if let Some(part) = old.parts.iter().find(is_current) {
            return Ok(part.clone());
        }
        let rows = gather_rows(&group, old, staging, compute);
        let is_whole = rows.len() == group.members.len();
        let mut table = StagedTable::create(staging)?;
        rows.into_iter().try_for_each(|row| table.push(row))?;
        let file = table.seal(staging, INDEX, &format!("{name}-{}", group.prefix))?;
        Ok(IndexPart { prefix: group.prefix, digest, is_whole, file })
    };
    let parts = groups::divide(entries, LIMITS).into_iter().map(part).collect::<Result<_>>()?;
    Ok(Index { method: old.method.clone(), parts })
}

/// Returns the members' rows, from the `old` index where it has them. A damaged part has none.
fn gather_rows(
    group: &Group,
    old: &Index,
    staging: &Staging,
    compute: Option<&Compute>,
) -> Vec<IndexRow> {
    let parts = old.parts.iter().filter(|part| group.overlaps(&part.prefix));
    let rows = parts.flat_map(|part| staging.find(&part.file).and_then(|path| read_part(&path)));
    let known: HashMap<_, _> = rows.flatten().map(|row| (row.evidence, row.data)).collect();
    let row = |entry: &&Entry| {
        let evidence = entry.evidence.as_ref()?.sha256.clone();
        let computed = || compute.and_then(|compute| catch_panic(|| compute(entry)).ok());
        Some(IndexRow { data: known.get(&evidence).cloned().or_else(computed)?, evidence })
    };
    group.members.par_iter().filter_map(row).collect()
}
