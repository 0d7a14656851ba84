//! The largest sizes that playtrace reads, so that a damaged or wrong file is refused before it
//! fills the memory.

/// The longest side of a picture, in pixels.
pub const SIDE: u32 = 8192;
/// The longest line of a log. VPT's lines, with every counter of the game, are a few kilobytes.
pub const LINE_BYTES: u64 = 16 << 20;
/// The largest settings file.
pub(crate) const SETTINGS_BYTES: u64 = 1 << 20;
/// The largest text file that is read whole, such as `corpus.json`.
pub(crate) const DOCUMENT_BYTES: u64 = 4 << 30;
/// The largest chunk of MCAP, decompressed. The chunks that ocap writes are 1 MiB.
pub const CHUNK_BYTES: u64 = 64 << 20;
/// The largest batch of events, or of columns read from a LeRobot table, decompressed.
pub const TABLE_BYTES: u64 = 1 << 30;
/// The most rows that are read at once from a LeRobot table.
pub const TABLE_ROWS: usize = 1 << 23;
/// The most rows in a LeRobot data file, which is searched for episodes without being held in
/// memory.
pub const DATA_FILE_ROWS: usize = 1 << 27;
/// The highest event rate, averaged over half a minute. The fastest mice report 8,000 times a
/// second.
pub const EVENTS_PER_SECOND: usize = 50_000;
