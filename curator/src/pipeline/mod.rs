//! The curation path, which has four stages.
//!
//! 1. [`scan`] identifies each input by hashing it, and decodes nothing.
//! 2. [`plan`] decides which inputs belong in the corpus, and which of those are new or changed.
//! 3. [`process`] encodes and labels the new and changed inputs into staged files. A long
//!    curation also commits them as it goes, so that an interruption loses little.
//! 4. [`mod@commit`] redoes whatever depends on the change, and swaps the manifest.
//!
//! A curation can be split into shards, which users call parts. Each shard encodes its share of the
//! inputs and leaves the results beside the corpus. A merge then runs the same four stages, but
//! reads each shard's result instead of hashing and encoding the input.

mod commit;
mod context;
mod input;
mod known_videos;
mod plan;
mod process;
mod relabel;
mod rules;
mod scan;
mod shards;
mod transaction;
mod upgrade;
mod video_rate;
mod work;

use anyhow::Result;

use crate::store::Store;
pub use commit::{Report, commit, finish, update_tables};
pub use context::{Context, Options};
pub use input::{FileHashes, ScannedInput};
pub use process::shard::{ShardReport, process_shard};
pub use shards::{Job, Merge, ShardStaging};
pub use transaction::Transaction;
pub use work::{Shard, WorkList, stamp_and_size};

/// Curates the context's inputs into its corpus, from the results of shards if `merge` is given.
pub fn run(context: &Context, mut merge: Option<&mut Merge>) -> Result<Report> {
    let store = Store::open_or_create(&context.corpus)?;
    let mut txn = Transaction::begin(store, context.jobs, context.progress)?;
    txn.configure(&context.config);
    txn.checks_every_table = false;

    let (inputs, video_rates) = scan::scan(context, &mut txn, merge.as_deref_mut())?;
    let plan = plan::plan(inputs, &video_rates, context, &mut txn)?;
    process::process(plan, &video_rates, context, &mut txn, merge)?;
    commit::commit_unless_all_failed(txn)
}

/// Brings a corpus up to date with its corrections and options. With no inputs, only the last stage
/// has work to do.
pub fn refresh(context: &Context) -> Result<Report> {
    let store = Store::open(&context.corpus)?;
    let mut txn = Transaction::begin(store, context.jobs, context.progress)?;
    context.config.apply_to_every_entry(&mut txn.manifest)?;
    txn.configure(&context.config);
    commit(txn)
}
