//! Measures each picture (`motion`, `descriptor`), stores the results (`evidence`), and loads them
//! again for labelling and the audits (`table`). `cuts` finds the edits in a plain video.

pub mod cuts;
pub mod descriptor;
pub mod evidence;
pub mod motion;
pub mod runs;
pub mod statistics;
pub mod table;
