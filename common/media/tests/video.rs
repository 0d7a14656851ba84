//! Checks the encoder and the decoder against the ffmpeg and ffprobe programs.

use std::{path::Path, process::Command};

use playtrace_media::{Encoder, Picture, Scaler, VideoReader, VideoWriter};
use playtrace_schemas::{MILLISECOND_NS, Rate, Size};

const BARS: [[u8; 3]; 6] =
    [[0, 0, 0], [255, 0, 0], [0, 255, 0], [0, 0, 255], [200, 120, 40], [255, 255, 255]];

fn bars(size: Size) -> Vec<u8> {
    let width = size.width as usize;
    (0..size.pixels()).flat_map(|pixel| BARS[pixel % width * BARS.len() / width]).collect()
}

fn assert_bars(rgb: &[u8], size: Size) {
    let width = size.width as usize;
    for row in [0, size.height as usize - 1] {
        let centres = (0..BARS.len()).map(|bar| (bar, (2 * bar + 1) * width / (2 * BARS.len())));
        for (bar, column) in centres.chain([(BARS.len() - 1, width - 1)]) {
            let found = &rgb[(row * width + column) * 3..][..3];
            let close = found.iter().zip(BARS[bar]).all(|(found, bar)| found.abs_diff(bar) <= 5);
            assert!(close, "{found:?} is not {:?} at {column},{row}", BARS[bar]);
        }
    }
}

fn run(program: &str, before: &str, path: &Path, after: &str) -> Vec<u8> {
    let mut command = Command::new(program);
    command.args(["-v", "error"]).args(before.split_whitespace());
    let output = command.arg(path).args(after.split_whitespace()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn probe(path: &Path, entries: &str) -> String {
    let output = run("ffprobe", &format!("-of csv=p=0 -show_entries {entries}"), path, "");
    String::from_utf8(output).unwrap().trim().to_owned()
}

fn grey(level: u8) -> Picture {
    Picture::from_rgb(&[level; 64 * 48 * 3], Size::new(64, 48))
}

#[test]
fn captured_colours_survive_at_awkward_sizes() {
    let folder = tempfile::tempdir().unwrap();
    for (index, window) in [Size::new(1366, 64), Size::new(789, 595)].into_iter().enumerate() {
        let bgra: Vec<u8> = bars(window).chunks(3).flat_map(|p| [p[2], p[1], p[0], 0]).collect();
        let size = window.encodable();
        let path = folder.path().join(format!("é 12:30 {index}.mkv"));
        let mut writer =
            VideoWriter::for_recording(&path, size, Rate::hz(30), Encoder::Software).unwrap();
        writer.write(&Scaler::default().convert_bgra(&bgra, window, size), 0, false).unwrap();
        writer.finish().unwrap();

        assert_eq!(probe(&path, "stream=color_range,color_space"), "tv,bt709");
        assert_bars(&run("ffmpeg", "-i", &path, "-f rawvideo -pix_fmt rgb24 -"), size);
        let small = Size::new(224, 224);
        assert_bars(&first_picture(&path, small), small);
    }
}

#[test]
fn other_matrices_ranges_and_depths_become_ours() {
    let folder = tempfile::tempdir().unwrap();
    let size = Size::new(192, 32);
    let raw = folder.path().join("bars.rgb");
    std::fs::write(&raw, bars(size)).unwrap();
    for pixels in ["yuv420p", "yuvj420p", "yuv444p", "yuv420p10le"] {
        let path = folder.path().join(format!("{pixels}.mp4"));
        let input = format!("-f rawvideo -pix_fmt rgb24 -s {size} -i {}", raw.display());
        run("ffmpeg", &format!("{input} -crf 10 -pix_fmt {pixels}"), &path, "");
        assert_bars(&first_picture(&path, size), size);
    }
}

fn first_picture(path: &Path, size: Size) -> Vec<u8> {
    let mut reader = VideoReader::open(path).unwrap();
    reader.advance().unwrap().unwrap();
    reader.picture(size).unwrap().to_rgb()
}

fn mean_difference(a: &[u8], b: &[u8]) -> usize {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| usize::from(a.abs_diff(*b))).sum::<usize>() / a.len()
}

/// Gives an MP4's track the matrix that shows the pixel (x, y) at (a x + c y, b x + d y).
fn set_display_matrix(path: &Path, [a, b, c, d]: [i32; 4]) {
    let mut bytes = std::fs::read(path).unwrap();
    let matrix = bytes.windows(4).rposition(|name| name == b"tkhd").unwrap() + 44;
    for (place, value) in [(0, a), (1, b), (3, c), (4, d)] {
        bytes[matrix + 4 * place..][..4].copy_from_slice(&(value << 16).to_be_bytes());
    }
    std::fs::write(path, bytes).unwrap();
}

#[test]
fn every_rotation_and_flip_is_shown_as_ffmpeg_shows_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("turned.mp4");
    let size = Size::new(96, 64);
    run("ffmpeg", "-f lavfi -i testsrc2=s=160x96:d=0.1 -pix_fmt yuv420p", &path, "");
    let mut seen: Vec<Vec<u8>> = Vec::new();
    for (x, y) in [(1, 1), (1, -1), (-1, 1), (-1, -1)] {
        for matrix in [[x, 0, 0, y], [0, x, y, 0]] {
            set_display_matrix(&path, matrix);
            let options = format!("-frames 1 -s {size} -f rawvideo -pix_fmt rgb24 -");
            let ours = first_picture(&path, size);
            let theirs = run("ffmpeg", "-i", &path, &options);
            assert!(mean_difference(&ours, &theirs) < 9, "{matrix:?}");
            assert!(seen.iter().all(|other| mean_difference(&ours, other) > 12), "{matrix:?}");
            seen.push(ours);
        }
    }
    set_display_matrix(&path, [1, 1, -1, 1]);
    let error = VideoReader::open(&path).err().unwrap().to_string();
    assert!(error.contains("turned.mp4") && error.contains("multiple of 90"), "{error}");
}

#[test]
fn anamorphic_wide_gamut_and_hdr_video_shows_the_picture_that_it_was_made_from() {
    let folder = tempfile::tempdir().unwrap();
    let colours = [[200, 30, 30], [60, 180, 90], [50, 60, 200], [120, 120, 120]];
    let raw = folder.path().join("patches.rgb");
    let size = Size::new(128, 32);
    let patches: Vec<u8> = (0..size.pixels()).flat_map(|pixel| colours[pixel % 128 / 32]).collect();
    std::fs::write(&raw, patches).unwrap();
    let converted = |options| {
        let source = "tin=iec61966-2-1:pin=bt709:min=gbr:rin=full:npl=203:agamma=false";
        format!("format=gbrp,zscale={source}:{options},format=yuv420p10le")
    };
    let filters = [
        "scale=64:32,setsar=2,format=yuv420p".into(),
        converted("t=smpte2084:p=bt2020:m=bt2020nc:r=limited"),
        converted("t=smpte2084:p=bt709:m=bt709:r=full"),
        converted("t=arib-std-b67:p=bt2020:m=bt2020nc:r=limited"),
        converted("t=iec61966-2-1:p=smpte432:m=bt709:r=limited"),
    ];
    for (number, filter) in filters.iter().enumerate() {
        let path = folder.path().join(format!("{number}.mp4"));
        let input = format!("-f rawvideo -pix_fmt rgb24 -s {size} -i {}", raw.display());
        run("ffmpeg", &format!("{input} -crf 5 -vf {filter}"), &path, "");
        let picture = first_picture(&path, size);
        for (patch, colour) in colours.iter().enumerate() {
            let found = &picture[(16 * 128 + 32 * patch + 16) * 3..][..3];
            assert!(mean_difference(found, colour) <= 4, "{filter}: {found:?} for {colour:?}");
        }
    }
}

#[test]
fn an_unfinished_recording_keeps_every_flushed_frame_and_its_time() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("cut.mkv");
    let times_ms = [600_007, 600_008, 600_041, 645_000];
    let mut writer =
        VideoWriter::for_recording(&path, Size::new(64, 48), Rate::hz(30), Encoder::Software)
            .unwrap();
    for time_ms in times_ms {
        writer.write(&grey(time_ms as u8), time_ms, false).unwrap();
    }
    writer.flush().unwrap();

    let mut reader = VideoReader::open(&path).unwrap();
    let read: Vec<i64> = std::iter::from_fn(|| reader.advance().unwrap()).collect();
    assert_eq!(read, times_ms.map(|time_ms| time_ms * MILLISECOND_NS));
}

#[test]
fn corpus_video_has_a_constant_rate_and_seeks_to_key_frames() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("corpus.mp4");
    let rate = Rate::hz(35);
    let mut writer = VideoWriter::for_corpus(&path, Size::new(64, 48), rate).unwrap();
    for frame in 0..70 {
        writer.write(&grey(50), frame, frame == 21).unwrap();
    }
    writer.finish().unwrap();
    let stream = probe(&path, "stream=r_frame_rate,avg_frame_rate,start_time,duration,nb_frames");
    assert_eq!(stream, "35/1,35/1,0.000000,2.000000,70");

    let mut reader = VideoReader::open(&path).unwrap();
    reader.seek(rate.start_ns(25)).unwrap();
    assert_eq!(reader.advance().unwrap(), Some(rate.start_ns(21)));
}

#[test]
fn the_loaders_short_way_to_rgb_gives_the_bytes_of_the_players_way() {
    let folder = tempfile::tempdir().unwrap();
    let tags = ["", "-colorspace bt709", "-colorspace bt2020nc", "-color_range pc"];
    for (number, tag) in tags.into_iter().enumerate() {
        let path = folder.path().join(format!("{number}.mp4"));
        let source = format!("-f lavfi -i testsrc2=s=70x46:d=0.1 -pix_fmt yuv420p {tag}");
        run("ffmpeg", &source, &path, "");
        let [mut short, mut long] =
            [VideoReader::open_unprobed, VideoReader::open].map(|open| open(&path).unwrap());
        assert_eq!(short.advance().unwrap(), long.advance().unwrap());
        let picture = long.picture(long.size()).unwrap();
        let mut scaler = Scaler::default();
        for size in [long.size(), Size::new(32, 32)] {
            let mut rgb = vec![0; size.pixels() * 3];
            scaler.write_rgb(&mut short, size, &mut rgb).unwrap();
            assert!(rgb == scaler.rgb(&picture, size), "{tag} at {size}");
        }
    }
}

#[test]
fn a_playlist_named_as_a_video_is_not_followed() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("list.mp4");
    std::fs::write(&path, "ffconcat version 1.0\nfile other.mp4\n").unwrap();
    let error = VideoReader::open(&path).err().unwrap();
    assert!(error.to_string().contains("list.mp4 is cut off, damaged or not a video"));
}

#[test]
fn a_video_ends_at_damage_that_the_decoder_would_paint_over() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("holed.mp4");
    run("ffmpeg", "-f lavfi -i testsrc2=d=2:r=20 -preset ultrafast -pix_fmt yuv420p", &path, "");
    let starts = probe(&path, "packet=pos");
    let hole = starts.lines().nth(20).unwrap().parse::<usize>().unwrap() + 200;
    let mut bytes = std::fs::read(&path).unwrap();
    bytes[hole..hole + 256].fill(0);
    std::fs::write(&path, bytes).unwrap();

    let mut reader = VideoReader::open(&path).unwrap();
    assert_eq!(std::iter::from_fn(|| reader.advance().unwrap()).count(), 20);
}
