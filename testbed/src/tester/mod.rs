//! Scripted testers: a steady [`play`] for the demo and varied ones that visit menus, all blind,
//! and one that runs errands by what the game tells it.

mod doom;
mod errands;
mod hands;
mod minetest;
mod routine;
mod varied;

pub use doom::DOOM_HABITS;
pub use errands::run_errand;
pub use hands::Hands;
pub use minetest::MINETEST_HABITS;
pub use routine::play;
pub use varied::visit_menus;
