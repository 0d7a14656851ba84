//! What a model exchanges with a game ([`policy`]) and with the studio ([`dream`]).

pub mod dream;
pub mod policy;
