//! Decodes, measures and encodes a run of steps. This is where curation's time goes.

use anyhow::Result;
use playtrace_media::{
    EncodedPart, FrameDecoder, Matrix, PartEncoder, Picture, Scaler, VideoReader, draw_cursor,
};
use playtrace_schemas::{Rate, Size, profile::Region};

use crate::{
    features::{
        descriptor::Look,
        evidence::Evidence,
        motion::{Glance, MEASURED, Sight},
    },
    timeline::Moment,
};

/// While the picture is in motion or at rest, a look is kept for one step in so many.
const LOOK_EVERY: usize = 8;

#[derive(Clone, Copy)]
pub struct Format {
    pub size: Size,
    pub rate: Rate,
    /// That of the first frame, once there has been one.
    pub matrix: Option<Matrix>,
    /// False for a corpus's own video, which is only measured.
    pub encodes: bool,
}

#[derive(Default)]
pub struct Part {
    /// `None` for a step whose picture is lost. The first that has one is compared with itself.
    pub steps: Vec<Option<Seen>>,
    pub video: Option<(EncodedPart, Format)>,
    /// Of its first and last pictures, to compare with the parts around it.
    pub ends: Option<[Glance; 2]>,
}

pub struct Seen {
    pub starts_episode: bool,
    pub evidence: Evidence,
}

struct Shown {
    picture: Picture,
    measured: Picture,
    glance: Glance,
    look: Look,
    masks: Vec<Region>,
}

pub fn process(moments: Vec<Moment>, format: Format) -> Result<Part> {
    let mut decoder =
        FrameDecoder::new(moments.iter().filter_map(|moment| moment.frame.clone()).collect());
    let mut scaler = Scaler::default();
    let mut encoder = format
        .encodes
        .then(|| PartEncoder::new(format.size, format.rate, format.matrix.unwrap_or_default()))
        .transpose()?;
    let (mut steps, mut first, mut last, mut last_frame) = (Vec::new(), None, None::<Shown>, None);
    for Moment { starts_episode, step, frame, sprite, masks, signals } in moments {
        let Some(reader) = frame.as_ref().map(|frame| decoder.decode(frame)).transpose()?.flatten()
        else {
            steps.push(None);
            continue;
        };
        // Nothing is spliced: after steps with no picture, a new episode begins.
        let starts_episode = starts_episode || matches!(steps.last(), Some(None));
        let (shown, before) = match last.take() {
            Some(same) if last_frame == frame && same.masks == masks => (same, None),
            before => (Shown::by(reader, &mut scaler, format.size, masks)?, before),
        };
        let before = before.as_ref().filter(|_| !starts_episode).unwrap_or(&shown);
        let sight = Some(shown.glance.since(&before.glance));
        first.get_or_insert_with(|| Glance::of(&shown.measured));

        // The cursor is drawn only now, as it would give an engine's mode away.
        let mut with_cursor = None;
        if let (Some(sprite), Some(x), Some(y)) = (sprite, step.cursor_x, step.cursor_y) {
            draw_cursor(
                with_cursor.insert(shown.picture.clone()),
                &sprite.image,
                [x, y],
                sprite.window,
            );
        }
        if let Some(encoder) = &mut encoder {
            encoder.write(with_cursor.as_ref().unwrap_or(&shown.picture), starts_episode)?;
        }
        let (look, signature) = (Some(shown.look.clone()), shown.look.signature());
        steps.push(Some(Seen {
            starts_episode,
            evidence: Evidence { step, signals, sight, look, signature },
        }));
        (last, last_frame) = (Some(shown), frame);
    }
    thin_looks(&mut steps);
    let ends = first.zip(last).map(|(first, last)| [first, last.glance]);
    let video = encoder.filter(|_| ends.is_some()).map(PartEncoder::finish).transpose()?;
    Ok(Part { steps, video: video.map(|video| (video, format)), ends })
}

impl Shown {
    fn by(
        reader: &mut VideoReader,
        scaler: &mut Scaler,
        size: Size,
        masks: Vec<Region>,
    ) -> Result<Self> {
        let mut masked = |size| -> Result<Picture> {
            let mut picture = reader.picture(size)?;
            masks.iter().for_each(|&mask| picture.black_out(mask));
            Ok(picture)
        };
        let picture = masked(size)?;
        let measured = match size.width.min(size.height) >= MEASURED.width {
            true => scaler.thumbnail(&picture, MEASURED),
            false => masked(MEASURED)?,
        };
        let glance = Glance::of(&measured);
        Ok(Self { glance, look: Look::of(&measured), picture, measured, masks })
    }
}

/// Keeps the looks of pictures that may show another screen than the one before, and of dark
/// ones, whose look says whether they are black.
fn thin_looks(steps: &mut [Option<Seen>]) {
    let sight = |seen: &Option<Seen>| {
        seen.as_ref()?
            .evidence
            .sight
            .filter(|_| !seen.as_ref().is_some_and(|seen| seen.starts_episode))
    };
    let sights: Vec<Option<Sight>> = steps.iter().map(sight).collect();
    for (index, around) in sights.windows(3).enumerate() {
        let is_in_motion = around.iter().all(|sight| sight.is_some_and(|sight| sight.is_wide()));
        let is_at_rest = around[1].is_some_and(|sight| !sight.is_wide() && sight.novel < 0.02);
        if let Some(seen) = &mut steps[index + 1]
            && (is_in_motion || is_at_rest)
            && !around[1].is_some_and(|sight| sight.black)
            && (index + 1) % LOOK_EVERY != 0
        {
            seen.evidence.look = None;
        }
    }
}
