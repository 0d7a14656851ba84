//! Real Minetest, filling a private display, in a world that is thrown away.

use std::path::{Path, PathBuf};

use anyhow::Result;
use playtrace_schemas::Size;
use tempfile::TempDir;

use super::launch::{find_executable, launch};
use crate::system::{
    display::Display,
    process::{ChildGuard, isolated},
};

const WORLD: &str = "world";
/// Dawn, morning, noon and dusk, in thousandths of an hour.
const TIMES_OF_DAY: [u32; 4] = [5500, 8000, 12000, 18600];

/// The fields drop in this order: the game goes before its display and its files.
pub struct Minetest {
    _game: ChildGuard,
    pub display: Display,
    home: TempDir,
}

impl Minetest {
    /// The scripted tester knows where the inventory's slots are at this size.
    pub const SIZE: Size = Size::new(640, 360);

    /// Returns once the player stands in the world. With `marker`, menus have a magenta corner.
    pub fn start(marker: bool) -> Result<Self> {
        Self::start_with(Self::SIZE, &format!("playtrace_marker = {marker}\n"))
    }

    /// Starts with the menu marker, and with a map and an hour of the day that `seed` chooses.
    pub fn start_varied(seed: u64) -> Result<Self> {
        let time = TIMES_OF_DAY[seed as usize % TIMES_OF_DAY.len()];
        let settings = format!(
            "playtrace_marker = true\nfixed_map_seed = {seed}\nworld_start_time = {time}\n"
        );
        Self::start_with(Self::SIZE, &settings)
    }

    /// Starts with a map and an hour of the day that `seed` chooses. One map in three has hills.
    pub fn start_landscape(seed: u64) -> Result<Self> {
        let time = TIMES_OF_DAY[seed as usize % TIMES_OF_DAY.len()];
        let relief = if seed.is_multiple_of(3) { "noflat" } else { "flat" };
        let settings = format!(
            "fixed_map_seed = {seed}\nworld_start_time = {time}\n\
             mgv6_spflags = nojungles,biomeblend,nomudflow,nosnowbiomes,{relief},trees\n"
        );
        Self::start_with(Self::SIZE, &settings)
    }

    /// `settings` are lines to add to `minetest.conf`.
    pub fn start_with(size: Size, settings: &str) -> Result<Self> {
        let program = find_executable(&["minetest", "luanti"])?;
        let display = Display::start(size)?;
        let home = tempfile::tempdir()?;
        let [config, world] = ["minetest.conf", WORLD].map(|name| home.path().join(name));
        write_files(&config, &world, size, settings)?;

        // The client binds a UDP port on every address.
        let mut command = isolated(&program);
        command.arg("--config").arg(config).arg("--world").arg(&world).arg("--go");
        let game = launch(command, &display, home.path(), |desktop| {
            desktop.windows()?.iter().try_for_each(|window| desktop.offer_focus(window.id))?;
            Ok(world.join("ready").exists())
        })?;
        Ok(Self { _game: game, display, home })
    }

    pub(crate) fn world(&self) -> PathBuf {
        self.home.path().join(WORLD)
    }
}

fn write_files(config: &Path, world: &Path, size: Size, overrides: &str) -> Result<()> {
    let Size { width, height } = size;
    let settings = include_str!("../../minetest/minetest.conf");
    let settings = format!("{settings}screen_w = {width}\nscreen_h = {height}\n{overrides}");
    fs_err::write(config, settings)?;
    let tester_mod = world.join("worldmods/playtrace");
    fs_err::create_dir_all(&tester_mod)?;
    fs_err::write(tester_mod.join("mod.conf"), "name = playtrace\n")?;
    fs_err::write(tester_mod.join("init.lua"), include_str!("../../minetest/init.lua"))?;
    fs_err::write(tester_mod.join("errands.lua"), include_str!("../../minetest/errands.lua"))?;
    Ok(fs_err::write(world.join("world.mt"), "gameid = minetest_game\nbackend = sqlite3\n")?)
}
