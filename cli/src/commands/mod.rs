//! One file for each command, with its arguments and its `run` function.

pub mod clip;
pub mod correct;
pub mod curate;
pub mod doctor;
pub mod export;
pub mod forget;
pub mod inspect;
pub mod label;
pub mod list;
pub mod merge;
pub mod model;
pub mod rebuild;
pub mod record;
pub mod search;
pub mod studio;
pub mod subset;
pub mod tray_task;
pub mod upload;
pub mod verify;
