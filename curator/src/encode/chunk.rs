//! Decodes, measures and encodes one chunk of a recording. This is where curation's time goes.

use anyhow::Result;
use playtrace_media::{
    ChunkEncoder, ColourMatrix, EncodedChunk, FrameDecoder, Picture, Scaler, VideoReader,
    draw_cursor,
};
use playtrace_schemas::{Rate, Size, corpus::Crop, profile::Region};

use crate::{
    features::{
        descriptor::FrameDescriptor,
        evidence::Evidence,
        motion::{ANALYSIS_SIZE, Pyramid},
    },
    timeline::{AudioPosition, MARK, SourceStep},
};

/// While the picture stays in motion or at rest, a descriptor is kept for one step in so many.
const DESCRIPTOR_EVERY: usize = 8;

#[derive(Clone, Copy)]
pub struct Format {
    pub size: Size,
    pub rate: Rate,
    pub crop: Option<Crop>,
    /// The colour matrix is that of the first frame, once there has been one.
    pub matrix: Option<ColourMatrix>,
    /// This is false for a corpus's own video, which is only measured.
    pub encodes: bool,
}

pub struct Chunk {
    /// A step whose picture is lost is `None`. The first picture is compared with itself.
    pub steps: Vec<Option<MeasuredStep>>,
    /// The number of marks in those lost steps.
    pub lost_marks: usize,
    pub video: Option<(EncodedChunk, Format)>,
    /// The first and last pictures are kept to be compared with the neighbouring chunks.
    pub ends: Option<(Pyramid, Pyramid)>,
}

pub struct MeasuredStep {
    pub starts_episode: bool,
    pub evidence: Evidence,
    pub audio: Option<AudioPosition>,
}

/// A frame that has been scaled, masked and measured.
struct Decoded {
    picture: Picture,
    thumbnail: Picture,
    pyramid: Pyramid,
    descriptor: FrameDescriptor,
    masks: Vec<Region>,
}

pub fn process(input: Vec<SourceStep>, format: Format) -> Result<Chunk> {
    let Format { size, rate, matrix, encodes, .. } = format;
    let frames = input.iter().filter_map(|step| step.frame.clone());
    let mut decoder = FrameDecoder::new(frames.collect());
    let mut scaler = Scaler::default();
    let mut encoder =
        encodes.then(|| ChunkEncoder::new(size, rate, matrix.unwrap_or_default())).transpose()?;
    let mut steps = Vec::new();
    let mut first = None;
    let mut lost_marks = 0;
    let mut last: Option<(_, Decoded)> = None;
    for SourceStep { starts_episode, step, frame, audio, sprite, masks, signals } in input {
        let reader = frame.as_ref().map(|frame| decoder.decode(frame)).transpose()?;
        let Some(reader) = reader.flatten() else {
            lost_marks += step.marks.iter().filter(|mark| *mark == MARK).count();
            steps.push(None);
            continue;
        };
        // Nothing is spliced: after steps with no picture, a new episode begins.
        let starts_episode = starts_episode || matches!(steps.last(), Some(None));
        let (current, before) = match last.take() {
            Some((last_frame, same)) if last_frame == frame && same.masks == masks => (same, None),
            before => (Decoded::read(reader, &mut scaler, format, masks)?, before),
        };
        let before = before.as_ref().filter(|_| !starts_episode).map_or(&current, |last| &last.1);
        let motion = Some(current.pyramid.motion_since(&before.pyramid));
        first.get_or_insert_with(|| Pyramid::new(&current.thumbnail));

        // The cursor is drawn only after measuring, as it would give an engine's mode away.
        let mut with_cursor = None;
        if let (Some(sprite), Some(x), Some(y)) = (sprite, step.cursor_x, step.cursor_y) {
            let picture = with_cursor.insert(current.picture.clone());
            draw_cursor(picture, &sprite.image, [x, y], sprite.window);
        }
        if let Some(encoder) = &mut encoder {
            encoder.write(with_cursor.as_ref().unwrap_or(&current.picture), starts_episode)?;
        }
        let signature = current.descriptor.signature();
        let descriptor = Some(current.descriptor.clone());
        let evidence = Evidence { step, signals, motion, descriptor, signature };
        steps.push(Some(MeasuredStep { starts_episode, evidence, audio }));
        last = Some((frame, current));
    }
    thin_descriptors(&mut steps);
    let ends = first.zip(last.map(|(_, last)| last.pyramid));
    let video = encoder.filter(|_| ends.is_some()).map(ChunkEncoder::finish).transpose()?;
    Ok(Chunk { steps, lost_marks, video: video.map(|video| (video, format)), ends })
}

impl Decoded {
    fn read(
        reader: &mut VideoReader,
        scaler: &mut Scaler,
        Format { size, crop, .. }: Format,
        masks: Vec<Region>,
    ) -> Result<Self> {
        let mut masked = |size| -> Result<Picture> {
            let mut picture = reader.cropped_picture(crop, size)?;
            masks.iter().for_each(|&mask| picture.black_out(mask));
            Ok(picture)
        };
        let picture = masked(size)?;
        let thumbnail = match size.width.min(size.height) >= ANALYSIS_SIZE.width {
            true => scaler.thumbnail(&picture, ANALYSIS_SIZE),
            false => masked(ANALYSIS_SIZE)?,
        };
        let descriptor = FrameDescriptor::new(&thumbnail);
        Ok(Self { pyramid: Pyramid::new(&thumbnail), descriptor, picture, thumbnail, masks })
    }
}

/// Keeps the descriptors of pictures that may show another screen than the one before, and of dark
/// pictures, whose descriptor says whether they are black.
fn thin_descriptors(steps: &mut [Option<MeasuredStep>]) {
    let within_episode =
        steps.iter().map(|step| step.as_ref().filter(|step| !step.starts_episode)?.evidence.motion);
    let motions: Vec<_> = within_episode.collect();
    for (index, around) in (1..).zip(motions.windows(3)) {
        let (Some(own), Some(step)) = (around[1], &mut steps[index]) else { continue };
        let is_in_motion = around.iter().all(|near| near.is_some_and(|near| near.is_global()))
            && around.iter().flatten().all(|near| own.novel < 1.3 * near.novel + 0.1);
        let is_at_rest = !own.is_global() && own.novel < 0.01;
        if (is_in_motion || is_at_rest) && !own.black && index % DESCRIPTOR_EVERY != 0 {
            step.evidence.descriptor = None;
        }
    }
}
