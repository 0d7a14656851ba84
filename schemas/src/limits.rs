//! The most that playtrace reads, so that a damaged or wrong file is refused before it fills the
//! memory. `docs/limits.md` states each beside its real use.

/// Of a picture, in pixels.
pub const SIDE: u32 = 8192;
/// Of a log. VPT's lines, with every counter of the game, are a few kilobytes.
pub const LINE_BYTES: u64 = 16 << 20;
/// Of a file that a person writes.
pub(crate) const SETTINGS_BYTES: u64 = 1 << 20;
/// Of a text file that is read whole, such as the list of a corpus's recordings.
pub(crate) const DOCUMENT_BYTES: u64 = 4 << 30;
/// Of a chunk of MCAP, decompressed. ocap's are 1 MiB.
pub const CHUNK_BYTES: u64 = 64 << 20;
/// Of a batch of our events, or the columns that are read from a LeRobot table, decompressed.
pub const TABLE_BYTES: u64 = 1 << 30;
/// That are read at once from a LeRobot table.
pub const TABLE_ROWS: usize = 1 << 23;
/// Of a LeRobot data file, which is searched for its episodes without being held.
pub const DATA_FILE_ROWS: usize = 1 << 27;
/// On average over half a minute. The fastest mice report 8,000 times a second.
pub const EVENTS_A_SECOND: usize = 50_000;
