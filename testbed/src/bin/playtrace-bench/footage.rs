//! Films of real games, laid out as other recorders would have stored them.

use std::{
    fmt::Write,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};
use playtrace_schemas::{corpus::Step, recording, seconds};
use playtrace_testbed::{Corpus, Film};
use serde_json::json;

use crate::curating::curate;

/// A folder to curate, and the videos in it.
pub struct Footage {
    pub folder: PathBuf,
    pub videos: Vec<PathBuf>,
}

/// One film's steps, and its pictures at full size with one frame for each step.
pub struct Master {
    steps: Vec<Step>,
    video: PathBuf,
}

impl Master {
    pub fn of(film: &Film, scratch: &Path) -> Result<Self> {
        curate(&film.recording(), scratch, "--size 640x360")?;
        let Corpus { manifest, steps, .. } = Corpus::read(scratch)?;
        let video = manifest.recordings.iter().flat_map(|entry| &entry.video).next();
        Ok(Self { steps, video: scratch.join(video.map_or("", |video| &video.path)) })
    }

    /// 640×360 at 20 fps, untagged, as VPT's recorder writes it.
    pub fn as_vpt(&self, folder: &Path, name: &str) -> Result<PathBuf> {
        let mut log = String::new();
        for step in &self.steps {
            let keys = step.keys.iter().map(|key| {
                format!("key.keyboard.{}", key.trim_start_matches("Key").to_lowercase())
            });
            let mouse = json!({"dx": step.mouse_dx, "dy": step.mouse_dy});
            let row = json!({"mouse": mouse, "keyboard": {"keys": keys.collect::<Vec<_>>()}, "isGuiOpen": false});
            writeln!(log, "{row}")?;
        }
        fs_err::create_dir_all(folder)?;
        fs_err::write(folder.join(name).with_extension("jsonl"), log)?;
        let video = folder.join(name).with_extension("mp4");
        let untagged = "-vf scale=out_color_matrix=bt601 -colorspace unknown -color_primaries unknown -color_trc unknown";
        ffmpeg(&self.video, &format!("{untagged} -c:v libx264 -preset veryfast -crf 21"), &video)?;
        Ok(video)
    }

    /// 60 fps with B-frames, as OWL Control writes it, played so many times over.
    pub fn as_owl(&self, folder: &Path, size: &str, times: usize) -> Result<Footage> {
        fs_err::create_dir_all(folder)?;
        let (once, video) = (folder.with_extension("mp4"), folder.join("recording.mp4"));
        // Blended, as a repeated frame would cost nothing to decode.
        ffmpeg(
            &self.video,
            &format!(
                "-vf framerate=60:scene=100,scale={size} -c:v libx264 -preset veryfast -crf 23 -g 120"
            ),
            &once,
        )?;
        let mut looped = Command::new("ffmpeg");
        looped.args(["-v", "error", "-stream_loop", &(times - 1).to_string(), "-i"]).arg(once);
        ensure!(looped.args(["-c", "copy"]).arg(&video).status()?.success(), "ffmpeg failed");
        let (mut log, mut at) =
            ("timestamp,event_type,event_args\n1000.0,VIDEO_START,\"[]\"\n".to_owned(), 0.0);
        for (step, number) in self.steps.iter().cycle().take(times * self.steps.len()).zip(0..) {
            at = 1000.025 + seconds(50_000_000 * number);
            writeln!(log, "{at:.3},MOUSE_MOVE,\"[{},{}]\"", step.mouse_dx, step.mouse_dy)?;
        }
        fs_err::write(folder.join("inputs.csv"), log + &format!("{at:.3},END,\"[]\"\n"))?;
        fs_err::write(folder.join("metadata.json"), "{}")?;
        Ok(Footage { folder: folder.into(), videos: vec![video] })
    }
}

impl Footage {
    pub fn as_recorded(films: &[Film], folder: &Path) -> Result<Self> {
        let mut videos = Vec::new();
        for (film, number) in films.iter().zip(0..) {
            let copy = folder.join(number.to_string());
            playtrace_testbed::copy_folder(&film.recording(), &copy)?;
            videos.extend(recording::video_segments(&copy)?);
        }
        Ok(Self { folder: folder.into(), videos })
    }

    pub fn as_vpt(masters: &[Master], folder: &Path) -> Result<Self> {
        let videos = masters
            .iter()
            .zip(0..)
            .map(|(master, number)| master.as_vpt(folder, &format!("film{number}")));
        Ok(Self { folder: folder.into(), videos: videos.collect::<Result<_>>()? })
    }

    /// So many copies of VPT footage, whose logs all differ a little.
    pub fn multiplied(&self, times: usize, folder: &Path) -> Result<()> {
        fs_err::create_dir_all(folder)?;
        for (video, number) in self.videos.iter().cycle().take(times * self.videos.len()).zip(0..) {
            let (copy, log) = (
                folder.join(format!("copy{number}")),
                fs_err::read_to_string(video.with_extension("jsonl"))?,
            );
            fs_err::copy(video, copy.with_extension("mp4"))?;
            fs_err::write(
                copy.with_extension("jsonl"),
                log.replace("\"mouse\":", &format!("\"xpos\":{number},\"mouse\":")),
            )?;
        }
        Ok(())
    }
}

pub fn ffmpeg(input: &Path, options: &str, output: &Path) -> Result<()> {
    let mut ffmpeg = Command::new("ffmpeg");
    ffmpeg
        .args(["-nostdin", "-y", "-v", "error", "-i"])
        .arg(input)
        .args(options.split_whitespace());
    ensure!(ffmpeg.arg(output).status()?.success(), "ffmpeg failed on {}", input.display());
    Ok(())
}
