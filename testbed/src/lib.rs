//! What the tests, the benchmarks and the demo run against. No user-facing executable uses it.
//!
//! - `fixtures` writes synthetic recordings, and reads a [`Corpus`] back.
//! - `system` has a private X [`Display`], a [`TestWindow`], child processes, a
//!   [`SoundServer`], a [`TrayDesktop`] and a [`BucketServer`].
//! - `games` starts real games, such as [`Minetest`], and `testers` plays them by script.
//! - `truth` records a [`Film`], in which the mode of every frame is known, to [`Score`] labels on.
//!
//! ```no_run
//! playtrace_testbed::write_recording("evening".as_ref(), "an-id", 3)?;
//! // After `playtrace curate evening --out corpus`:
//! assert_eq!(playtrace_testbed::Corpus::read("corpus".as_ref())?.steps.len(), 60);
//! # anyhow::Ok(())
//! ```

mod fixtures {
    pub mod audio;
    pub mod fake_game;
    pub mod files;
    pub mod pointer_game;
    pub mod synthetic;
    pub mod unlogged;
}
mod games {
    pub mod arena;
    pub mod doom;
    pub mod launch;
    pub mod minetest;
    mod wad;
}
mod system {
    pub mod bucket_server;
    pub mod controls;
    pub mod display;
    pub mod page;
    pub mod process;
    pub mod sound_server;
    pub mod tray_desktop;
    pub mod window;
}
mod testers {
    pub mod doom;
    pub mod errands;
    pub mod menus;
    pub mod minetest;
    pub mod roaming;
}
mod truth {
    pub mod film;
    pub mod score;
}

pub use fixtures::{
    audio::{
        add_numbered_audio, decode_audio, loudness, numbered_samples, read_audio_number, tone_level,
    },
    fake_game::{FakeGame, Phase},
    files::{Corpus, copy_folder, fixture, reencode, sample, snapshot},
    pointer_game::{PointerGame, Scene},
    synthetic::{
        frame_ns, read_frame_number, recording_manifest, write_events, write_numbered,
        write_recording, write_recording_with, write_video,
    },
    unlogged::set_input_source,
};
pub use games::{
    arena::{Arena, Errand},
    doom::Doom,
    launch::Game,
    minetest::Minetest,
};
pub use system::{
    bucket_server::BucketServer,
    display::Display,
    page::Page,
    process::{ChildGuard, children_of, isolated, on_small_disk, run, start_recorder, wait_for},
    sound_server::{SoundServer, SoundSystem},
    tray_desktop::{Icon, TrayDesktop},
    window::TestWindow,
};
pub use testers::{errands::record_errand, minetest::play_routine, roaming::record_roaming};
pub use truth::{film::Film, score::Score};
