//! Real Doom (Crispy Doom with Freedoom), fullscreen on a private display. Its cursor stays hidden
//! and its pointer grabbed in menus too, so the system gives no sign of them.

use std::{
    path::Path,
    process::{Command, Stdio},
    thread::sleep,
    time::Duration,
};

use anyhow::{Context, Result};
use playtrace_schemas::Size;
use tempfile::TempDir;

use super::{
    launch::{find_executable, launch},
    wad::{self, Patch},
};
use crate::system::{
    controls::Controls, display::Display, process::ChildGuard, sound_server::SoundServer,
};

const IWAD: &str = "/usr/share/games/doom/freedoom1.wad";
const EPISODES: u64 = 4;
/// The eighth map of an episode can end the game.
const MAPS: u64 = 7;
/// The opening wipe, during which the game takes no input.
const WIPE: Duration = Duration::from_secs(3);
/// These give god mode, since floors hurt too, and ammunition for every weapon.
const CHEATS: &str = "IDDQDIDFA";
/// A graphic that only one menu draws, and where Crispy Doom draws it on its 320x200 screen.
/// The testers keep out of other menus, and out of prompts, which have no graphic.
const MENU_GRAPHICS: [(&str, [i16; 2]); 7] = [
    ("M_DOOM", [94, 2]),
    ("M_EPISOD", [54, 38]),
    ("M_SKILL", [54, 38]),
    ("M_OPTTTL", [108, 15]),
    ("M_SFXVOL", [80, 64]),
    // The end of the lowest saved game's frame. The marks of the others are above the screen.
    ("M_LSRGHT", [259, 172]),
    ("HELP1", [0, 0]),
];
/// Magenta's index in the palette.
const MAGENTA: u8 = 251;
const MARKER_SIDE: i16 = 5;
/// With SDL's own signal handlers, SIGTERM would only ask the player whether to quit.
const SDL_SETTINGS: [(&str, &str); 2] =
    [("SDL_FRAMEBUFFER_ACCELERATION", "0"), ("SDL_NO_SIGNAL_HANDLERS", "1")];

/// The fields drop in this order: the game goes before its display and its files.
pub struct Doom {
    _game: ChildGuard,
    pub display: Display,
    _home: TempDir,
}

impl Doom {
    /// The size at which the game renders.
    pub const SIZE: Size = Size::new(640, 400);

    /// Returns once the player stands on a map that `seed` chooses, among monsters if it is odd.
    /// Menus have a magenta corner.
    pub fn start(seed: u64) -> Result<Self> {
        Self::start_with(seed, |command| _ = command.arg("-nosound"))
    }

    /// Starts alone on a map, with no music, so that the game is silent between its shots. It is
    /// given the shortest buffer that it takes, as its usual one delays each sound by tens of
    /// milliseconds.
    pub fn start_with_sound(server: &SoundServer) -> Result<Self> {
        Self::start_with(0, |command| {
            _ = server.connect(command).arg("-nomusic").env("SDL_AUDIODRIVER", "pulseaudio")
        })
    }

    /// Returns the command for a game in a window, which keeps its files in the current folder.
    pub fn windowed(command: impl FnOnce(&Path) -> Command) -> Result<Command> {
        let mut command = command(&find_executable(&["crispy-doom"])?);
        command.args(["-iwad", IWAD, "-nosound", "-nogui", "-nomonsters", "-warp", "1", "1"]);
        command
            .args(["-geometry", "640x480", "-nograbmouse"])
            .envs(SDL_SETTINGS)
            .env("SDL_RENDER_DRIVER", "software");
        command.stdout(Stdio::null()).stderr(Stdio::null());
        Ok(command)
    }

    fn start_with(seed: u64, set_sound: impl FnOnce(&mut Command)) -> Result<Self> {
        let mut command = Command::new(find_executable(&["crispy-doom"])?);
        // Only a window manager makes a window fullscreen.
        let display = Display::start(Self::SIZE)?.with_window_manager()?;
        let home = tempfile::tempdir()?;
        write_files(home.path())?;

        set_sound(&mut command);
        command
            .current_dir(&home)
            .args(["-iwad", IWAD, "-file", "marked.wad", "-savedir", "saves"])
            .args(["-config", "default.cfg", "-extraconfig", "crispy-doom.cfg"])
            .args(["-nogui", "-noautoload", "-warp"])
            .args([seed / MAPS % EPISODES, seed % MAPS].map(|index| (index + 1).to_string()))
            .args(seed.is_multiple_of(2).then_some("-nomonsters"))
            .envs(SDL_SETTINGS);
        let game = launch(command, &display, home.path(), |desktop| {
            let focused = desktop.focused_window()?;
            let windows = desktop.windows()?;
            Ok(windows.iter().any(|window| Some(window.id) == focused && window.size == Self::SIZE))
        })?;
        sleep(WIPE);
        let mut input = display.connect()?.injector()?;
        let mut controls = Controls::new(&mut *input, seed);
        CHEATS.chars().try_for_each(|letter| controls.tap(&format!("Key{letter}")))?;
        Ok(Self { _game: game, display, _home: home })
    }
}

fn write_files(home: &Path) -> Result<()> {
    let iwad =
        fs_err::read(IWAD).context("Freedoom is not installed; scripts/setup installs it")?;
    fs_err::write(home.join("marked.wad"), marker_addon(&iwad)?)?;
    fs_err::write(home.join("default.cfg"), include_str!("../../doom/default.cfg"))?;
    Ok(fs_err::write(home.join("crispy-doom.cfg"), include_str!("../../doom/crispy-doom.cfg"))?)
}

/// An add-on that stretches one graphic of each menu to the screen's corner, and marks it there.
fn marker_addon(iwad: &[u8]) -> Result<Vec<u8>> {
    let mut lumps = Vec::new();
    for (name, [x, y]) in MENU_GRAPHICS {
        let patch = wad::lump(iwad, name).and_then(Patch::decode);
        let mut patch = patch.with_context(|| format!("Freedoom has no usable {name}"))?;
        for column in 0..MARKER_SIDE {
            patch.pixels.extend((0..MARKER_SIDE).map(|row| ([column - x, row - y], MAGENTA)));
        }
        lumps.push((name, patch.encode()));
    }
    Ok(wad::pwad(&lumps))
}
