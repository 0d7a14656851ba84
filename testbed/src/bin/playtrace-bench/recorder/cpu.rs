//! Measures the CPU time for each frame: the program's own, and what it adds to the servers'.

use std::{process::Command, thread::sleep, time::Duration};

use anyhow::Result;
use playtrace_testbed::{ChildGuard, SoundServer, SoundSystem, start_recorder};

use super::replay::{FPS, Replay, SIZE};
use crate::support::{RUNS, cpu_ms, median};

const WARM_UP: Duration = Duration::from_secs(1);
/// This is one pass through the footage.
const MEASURED: Duration = Duration::from_secs(10);
/// A gaming mouse moves in every run, and only playtrace listens to it.
const MOUSE_HZ: i64 = 1000;

/// With a sound `system`, the game plays noise, and each program records that too, as Opus.
pub fn run(replay: &Replay, system: Option<SoundSystem>) -> Result<()> {
    let server = system.map(SoundServer::start).transpose()?;
    let _noise =
        server.as_ref().map(|server| server.play_as_game("anoisesrc=color=pink")).transpose()?;
    let connected = |mut command: Command| {
        server.iter().for_each(|server| _ = server.connect(&mut command));
        command
    };
    fs_err::write(
        replay.scratch.path().join("playtrace.toml"),
        format!("game_audio = {}", server.is_some()),
    )?;
    let [our_audio, their_audio, tuned_audio] = match server {
        Some(_) => [
            "--audio",
            "-f pulse -i speakers.monitor -c:a libopus -b:a 96k",
            "-compression_level:a 4",
        ],
        None => [""; 3],
    };
    let servers =
        Vec::from_iter(server.iter().flat_map(SoundServer::pids).chain([replay.display.pid()]));
    let cost_ms = |program| cost_ms(&servers, program);

    println!("CPU ms a frame  playtrace  ffmpeg  tuned  ratio  to tuned");
    let idle_ms = replay.with_mouse(MOUSE_HZ, || Ok(median((0..3).flat_map(|_| cost_ms(None)))))?.0;
    let cases = [("720p to 360p", "--size 640x360", "-s 640x360"), ("720p", "", "")];
    for (name, ours, theirs) in cases {
        let playtrace = || {
            let command =
                replay.playtrace(&format!("record --window Replay {ours} {our_audio}"))?;
            start_recorder(&mut connected(command), &replay.fresh("recording")?)
        };
        let ffmpeg = |tuning: &str| -> Result<ChildGuard> {
            let display = &replay.display.name;
            let arguments = format!(
                "-y -f x11grab -framerate {FPS} -video_size {SIZE} -i {display} {their_audio} \
                 {theirs} {tuning} -pix_fmt yuv420p -c:v libx264 -preset ultrafast ffmpeg.mkv"
            );
            Ok(ChildGuard(connected(replay.command("ffmpeg", &arguments)).spawn()?))
        };
        let tuned = || ffmpeg(&format!("-sws_flags fast_bilinear -threads 1 {tuned_audio}"));
        let programs: [&dyn Fn() -> Result<ChildGuard>; 3] = [&playtrace, &|| ffmpeg(""), &tuned];
        // The programs take turns, so that a change in the machine's speed falls on all.
        let mut runs = [const { Vec::new() }; 3];
        for _ in 0..RUNS {
            for (start, costs) in programs.iter().zip(&mut runs) {
                let measure = || replay.with_mouse(MOUSE_HZ, || cost_ms(Some(start()?)));
                costs.push(replay.showing(measure)?.0 - idle_ms);
            }
        }
        let [ours, plain, tuned] = runs.map(median);
        let ratios = format!("{:>7.2}{:>10.2}", ours / plain, ours / tuned);
        println!("{name:<16}{ours:>9.2}{plain:>8.2}{tuned:>7.2}{ratios}");
    }
    Ok(())
}

fn cost_ms(servers: &[u32], program: Option<ChildGuard>) -> Result<f64> {
    let pids: Vec<u32> =
        program.iter().map(|program| program.0.id()).chain(servers.iter().copied()).collect();
    let spent_ms = || pids.iter().map(|&pid| cpu_ms(pid)).sum::<Result<f64>>();
    sleep(WARM_UP);
    let before_ms = spent_ms()?;
    sleep(MEASURED);
    Ok((spent_ms()? - before_ms) / (MEASURED.as_secs_f64() * FPS.per_second() as f64))
}
