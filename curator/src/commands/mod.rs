//! The crate's entry points, with one module for each command.

pub mod correct;
pub mod curate;
pub mod cut;
pub mod forget;
pub mod label;
pub mod rebuild;
pub mod subset;
pub mod verify;
