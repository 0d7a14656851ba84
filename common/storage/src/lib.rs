//! S3 and its like, behind blocking calls.
//!
//! A [`Bucket`] is a prefix in one, and a [`Location`] is either that or a folder. What is read from a
//! bucket goes through the [`Cache`], which all processes of a machine share. [`upload`] sends a
//! tester's recordings.

mod access;
mod bucket;
mod cache;
mod crypto;
mod location;
mod retry;
mod send;
mod streamed;
mod transport;
mod upload;

pub use access::Access;
pub use bucket::{Bucket, Object, Version};
pub use cache::{Cache, Lease, Scratch};
pub use location::Location;
pub use streamed::Streamed;
pub use transport::{is_https_or_loopback, web_client};
pub use upload::{Checksums, Destination, UploadOptions, Uploaded, upload};
