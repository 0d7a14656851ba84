//! What is measured in each picture, and stored as evidence.

pub mod descriptor;
pub mod evidence;
pub mod motion;
pub mod statistics;
pub mod table;
