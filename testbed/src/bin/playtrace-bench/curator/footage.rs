//! Stores films of real games as other recorders would have, and times their curation.

use std::{
    fmt::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use playtrace_schemas::{corpus::Step, recording, seconds};
use playtrace_testbed::{Corpus, Film, copy_folder, run};
use serde_json::json;

use crate::support::{megabytes, playtrace_executable};

/// A folder to curate, and the videos in it.
pub struct Footage {
    pub folder: PathBuf,
    pub videos: Vec<PathBuf>,
}

/// One film's steps, and its pictures at full size with one frame for each step.
pub struct Original {
    steps: Vec<Step>,
    video: PathBuf,
}

impl Original {
    pub fn from_film(film: &Film, scratch: &Path) -> Result<Self> {
        curate(&film.recording(), scratch, "--size 640x360")?;
        let Corpus { manifest, steps, .. } = Corpus::read(scratch)?;
        let video = manifest.recordings.iter().flat_map(|entry| &entry.video).next();
        Ok(Self { steps, video: scratch.join(video.map_or("", |video| &video.path)) })
    }

    /// Writes 640×360 video at 20 fps with no colour tags, as VPT's recorder does.
    pub fn as_vpt(&self, folder: &Path, name: &str) -> Result<PathBuf> {
        let mut log = String::new();
        for step in &self.steps {
            let keys = step.keys.iter().map(|key| {
                format!("key.keyboard.{}", key.trim_start_matches("Key").to_lowercase())
            });
            let mouse = json!({"dx": step.mouse_dx, "dy": step.mouse_dy});
            let keyboard = json!({"keys": keys.collect::<Vec<_>>()});
            writeln!(log, "{}", json!({"mouse": mouse, "keyboard": keyboard, "isGuiOpen": false}))?;
        }
        fs_err::create_dir_all(folder)?;
        fs_err::write(folder.join(name).with_extension("jsonl"), log)?;
        let video = folder.join(name).with_extension("mp4");
        let untagged = "-vf scale=out_color_matrix=bt601 -colorspace unknown \
            -color_primaries unknown -color_trc unknown";
        ffmpeg(&self.video, &format!("{untagged} -c:v libx264 -preset veryfast -crf 21"), &video)?;
        Ok(video)
    }

    /// Writes 60 fps video with B-frames, as OWL Control does, repeating the film `times` times.
    pub fn as_owl(&self, folder: &Path, size: &str, times: usize) -> Result<Footage> {
        fs_err::create_dir_all(folder)?;
        let once = folder.with_extension("mp4");
        let video = folder.join("recording.mp4");
        // The new frames are blended, because a repeated frame would cost nothing to decode.
        let blend = format!("-vf framerate=60:scene=100,scale={size}");
        ffmpeg(
            &self.video,
            &format!("{blend} -c:v libx264 -preset veryfast -crf 23 -g 120"),
            &once,
        )?;
        let mut looped = Command::new("ffmpeg");
        looped.args(["-v", "error", "-stream_loop", &(times - 1).to_string(), "-i"]).arg(once);
        run(looped.args(["-c", "copy"]).arg(&video))?;
        let mut log = "timestamp,event_type,event_args\n1000.0,VIDEO_START,\"[]\"\n".to_owned();
        let mut at = 0.0;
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
            copy_folder(&film.recording(), &copy)?;
            videos.extend(recording::video_segments(&copy)?);
        }
        Ok(Self { folder: folder.into(), videos })
    }

    pub fn as_vpt(originals: &[Original], folder: &Path) -> Result<Self> {
        let numbered = originals.iter().zip(0..);
        let videos = numbered.map(|(film, number)| film.as_vpt(folder, &format!("film{number}")));
        Ok(Self { folder: folder.into(), videos: videos.collect::<Result<_>>()? })
    }

    /// Makes `times` copies of VPT footage, whose logs all differ a little.
    pub fn duplicate(&self, times: usize, folder: &Path) -> Result<()> {
        fs_err::create_dir_all(folder)?;
        for (video, number) in self.videos.iter().cycle().take(times * self.videos.len()).zip(0..) {
            let copy = folder.join(format!("copy{number}"));
            let log = fs_err::read_to_string(video.with_extension("jsonl"))?;
            let log = log.replace("\"mouse\":", &format!("\"xpos\":{number},\"mouse\":"));
            fs_err::copy(video, copy.with_extension("mp4"))?;
            fs_err::write(copy.with_extension("jsonl"), log)?;
        }
        Ok(())
    }
}

/// Returns what ffmpeg prints, which is the video itself if `output` is `-`.
pub fn ffmpeg(input: &Path, options: &str, output: &Path) -> Result<Vec<u8>> {
    let mut ffmpeg = Command::new("ffmpeg");
    ffmpeg.args(["-nostdin", "-y", "-v", "error", "-i"]).arg(input);
    run(ffmpeg.args(options.split_whitespace()).arg(output))
}

pub struct Cost {
    pub seconds: f64,
    pub megabytes: f64,
}

pub fn curate(input: &Path, out: &Path, options: &str) -> Result<Cost> {
    let mut command = Command::new(playtrace_executable()?);
    command.arg("curate").arg(input).arg("--out").arg(out).args(options.split_whitespace());
    let started = Instant::now();
    let mut peak = 0.0;
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    while child.try_wait()?.is_none() {
        peak = megabytes(child.id(), "VmHWM:").unwrap_or(peak);
        thread::sleep(Duration::from_millis(4));
    }
    ensure!(child.wait()?.success(), "{command:?} failed");
    Ok(Cost { seconds: started.elapsed().as_secs_f64(), megabytes: peak })
}
