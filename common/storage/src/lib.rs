//! Reads and writes S3 and compatible stores, behind blocking calls.
//!
//! A [`Bucket`] is a prefix in such a store, and a [`Location`] is either that or a folder on a
//! disk. What is read from a bucket goes through the [`Cache`], which all processes of a machine
//! share. A [`Corpus`] reads a corpus or a subset in either. [`upload()`] sends a tester's recordings.
//!
//! ```no_run
//! let corpus = playtrace_storage::Location::open("s3://play/corpus".as_ref())?;
//! for entry in corpus.manifest()?.recordings {
//!     // The table is downloaded, checked, and kept in the cache while the lease lives.
//!     println!("{}", corpus.verified(&entry.steps)?.display());
//! }
//! # anyhow::Ok(())
//! ```

mod bucket;
mod cache;
mod client;
mod corpus;
mod location;
mod streamed;
mod upload;

pub use bucket::{Bucket, ETag, Object};
pub use cache::{Cache, Lease, Scratch};
pub use client::{
    Access,
    transport::{is_https_or_loopback, web_client},
};
pub use corpus::{Corpus, Selected};
pub use location::Location;
pub use streamed::RemoteFile;
pub use upload::{Checksums, UploadOptions, UploadReport, queue, upload};
