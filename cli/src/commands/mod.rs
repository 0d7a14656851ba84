//! One file for each command, with its arguments and its `run`.

pub mod correct;
pub mod curate;
pub mod export;
pub mod forget;
pub mod merge;
pub mod rebuild;
pub mod record;
pub mod studio;
pub mod upload;
