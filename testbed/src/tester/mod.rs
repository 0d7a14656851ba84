//! Scripted testers, all blind: a steady [`play`] for the demo, and varied ones that visit menus.

mod doom;
mod hands;
mod minetest;
mod routine;
mod varied;

pub use doom::DOOM_HABITS;
pub use hands::Hands;
pub use minetest::MINETEST_HABITS;
pub use routine::play;
pub use varied::visit_menus;
