//! Groups a recording's segments into shots and scenes, each of which has one mode throughout.
//!
//! A *shot* runs from one cut to the next. A *scene* is all the shots that share a picture, such as
//! the play before a menu and the play after it. A *take* is like a shot, but runs on across the
//! cuts at which only the camera moved. A *sequence* is all the takes that share a picture.

use std::ops::Range;

use super::{
    activity::{Activity, LARGE_CUT, SMALL_CUT},
    pictures::{changed_share, new_word_share},
    segments::Segment,
};
use crate::features::{runs::split_at, statistics::weighted_mean};

/// Two pictures are the same if a smaller share of their cells differ.
const SAME_PICTURE: f32 = 0.04;
/// A picture is looked for among so many earlier segments.
const SEARCH_SEGMENTS: usize = 150;
/// A camera's move changes fewer words than this for each cell that it changes, and a panel more.
const PANEL_WORDS_PER_CELL: f32 = 0.4;
/// A wipe or a fade changes this share of the words from one segment to the next.
const WIPE_WORDS: f32 = 0.3;
const MAX_INTERRUPTION_SECONDS: f32 = 30.0;

/// How a segment begins.
#[derive(Clone, Copy, PartialEq)]
pub enum Entrance {
    Continuous,
    /// The camera jumps, starts or stops.
    CameraCut,
    /// The picture turns into another gradually.
    Wipe,
    /// A panel comes or goes, or another screen replaces the picture.
    Panel,
    /// The picture changes, however little, right after a menu key. Or what such a key opened closes.
    Keyed,
    EpisodeStart,
}

impl Entrance {
    pub fn is_abrupt(self) -> bool {
        matches!(self, Self::Panel | Self::Keyed)
    }
}

/// A partition of a recording's segments.
pub struct Groups {
    /// The number of each segment's group.
    pub of_segment: Vec<usize>,
    pub count: usize,
}

pub struct Scenes {
    pub entrances: Vec<Entrance>,
    pub shots: Vec<Range<usize>>,
    pub scenes: Groups,
    pub sequences: Groups,
}

impl Scenes {
    pub fn find(segments: &[Segment], activity: &Activity) -> Self {
        let entrances = entrances(segments, activity);
        let split = |continues: fn(Entrance) -> bool| -> Vec<_> {
            split_at(0..segments.len(), |index| !continues(entrances[index])).collect()
        };
        let shots = split(|entrance| entrance == Entrance::Continuous);
        let takes =
            split(|entrance| matches!(entrance, Entrance::Continuous | Entrance::CameraCut));

        // A shot that one word on the screen sets apart must not match the play around it.
        let mut tolerances = vec![SAME_PICTURE; segments.len()];
        for take in takes.iter().filter(|take| entrances[take.start] == Entrance::Keyed) {
            tolerances[take.clone()]
                .fill(SAME_PICTURE.min(segments[take.start].changed_cells / 2.0));
        }
        let is_keyed_gui = |index: usize| activity.keyed_ends[segments[index].steps.start][0];
        let mut scenes = DisjointSets::new(&shots);
        let mut sequences = DisjointSets::new(&takes);
        for (later, segment) in segments.iter().enumerate() {
            for earlier in later.saturating_sub(SEARCH_SEGMENTS)..later {
                let strictness =
                    if is_keyed_gui(earlier) == is_keyed_gui(later) { 1.0 } else { 4.0 };
                let tolerance = tolerances[earlier].min(tolerances[later]) / strictness;
                if scenes.root(earlier) != scenes.root(later)
                    && changed_share(&segments[earlier].picture, &segment.picture) < tolerance
                {
                    scenes.join(earlier, later);
                    sequences.join(earlier, later);
                }
            }
        }
        Self { entrances, shots, scenes: scenes.groups(), sequences: sequences.groups() }
    }

    /// Gives each segment how far a value rises into its shot, plus how far it falls after it.
    pub fn bumps(&self, values: &[f32], squash: impl Fn(f32) -> f32) -> Vec<f32> {
        let rise = |index: usize| match index > 0 && index < values.len() {
            true => squash(values[index] - values[index - 1]),
            false => 0.0,
        };
        self.per_shot(|shot| rise(shot.start) - rise(shot.end))
    }

    /// Returns the runs of segments that come and go abruptly, after which the same scene resumes.
    pub fn interruptions(&self, segments: &[Segment]) -> Vec<Range<usize>> {
        let scene = &self.scenes.of_segment;
        let is_abrupt = |index: usize| self.entrances[index].is_abrupt();
        let interruption = |start: usize| {
            let mut seconds = 0.0;
            let mut soon = (start..segments.len()).take_while(|&index| {
                seconds += segments[index].seconds;
                seconds < MAX_INTERRUPTION_SECONDS
            });
            let end = soon.find(|&index| scene[index] == scene[start - 1])?;
            (end > start && is_abrupt(end)).then_some(start..end)
        };
        (0..segments.len()).filter(|&index| is_abrupt(index)).filter_map(interruption).collect()
    }

    /// Gives each segment the value of its shot.
    pub fn per_shot(&self, value: impl Fn(&Range<usize>) -> f32) -> Vec<f32> {
        self.shots.iter().flat_map(|shot| vec![value(shot); shot.len()]).collect()
    }
}

impl Groups {
    /// Gives each segment the sum, over its group, of each segment's value times its seconds.
    pub fn seconds(&self, segments: &[Segment], values: &[f32]) -> Vec<f32> {
        let mut sums = vec![0.0; self.count];
        for ((&group, segment), value) in self.of_segment.iter().zip(segments).zip(values) {
            sums[group] += segment.seconds * value;
        }
        self.of_segment.iter().map(|&group| sums[group]).collect()
    }

    /// Gives each segment the mean of a value over the time of its group.
    pub fn pool(&self, segments: &[Segment], values: &[f32]) -> Vec<f32> {
        let mean = |members: &Vec<usize>| {
            weighted_mean(members.iter().map(|&index| (values[index], segments[index].seconds)))
        };
        let means: Vec<f32> = self.members().iter().map(mean).collect();
        self.of_segment.iter().map(|&group| means[group]).collect()
    }

    /// Returns the segments of each group.
    pub fn members(&self) -> Vec<Vec<usize>> {
        let mut members = vec![Vec::new(); self.count];
        self.of_segment.iter().enumerate().for_each(|(index, &group)| members[group].push(index));
        members
    }
}

fn entrances(segments: &[Segment], activity: &Activity) -> Vec<Entrance> {
    let mut is_overlay_open = false;
    let mut entrance = |index: usize| {
        let segment = &segments[index];
        let step = segment.steps.start;
        let cut = activity.cut[step];
        if index == 0 || activity.starts_episode[step] {
            return Entrance::EpisodeStart;
        }
        let previous = &segments[index - 1];
        if cut > SMALL_CUT {
            let closes_overlay = is_overlay_open && activity.follows_press[step];
            let ends_keyed_run = activity.keyed_ends[step - 1][0] && !activity.keyed_ends[step][0];
            if activity.follows_menu_key[step] || closes_overlay || ends_keyed_run {
                is_overlay_open = activity.follows_menu_key[step] && cut < LARGE_CUT;
                return Entrance::Keyed;
            }
        }
        let is_panel = segment.changed_words
            > PANEL_WORDS_PER_CELL * (segment.changed_cells + 0.02)
            || activity.cues_say_gui[step] != activity.cues_say_gui[step - 1];
        let slides = |segment: &Segment| segment.share(|step| activity.slides[step]) >= 0.3;
        let is_steered =
            segment.share(|step| activity.holds_key[step] || activity.moves_mouse[step]);
        let is_wipe = new_word_share(&segment.words, &previous.words) > WIPE_WORDS
            && !(slides(segment) && slides(previous))
            && is_steered < 0.5;
        match cut > LARGE_CUT {
            true if is_panel => Entrance::Panel,
            _ if is_wipe => Entrance::Wipe,
            true => Entrance::CameraCut,
            false => Entrance::Continuous,
        }
    };
    (0..segments.len()).map(&mut entrance).collect()
}

/// The union-find structure. A set's root is its first member.
struct DisjointSets(Vec<usize>);

impl DisjointSets {
    fn new(runs: &[Range<usize>]) -> Self {
        Self(runs.iter().flat_map(|run| vec![run.start; run.len()]).collect())
    }

    fn root(&mut self, mut index: usize) -> usize {
        while self.0[index] != index {
            self.0[index] = self.0[self.0[index]];
            index = self.0[index];
        }
        index
    }

    fn join(&mut self, a: usize, b: usize) {
        let [a, b] = [self.root(a), self.root(b)];
        self.0[a.max(b)] = a.min(b);
    }

    fn groups(mut self) -> Groups {
        let mut groups = Groups { of_segment: Vec::new(), count: 0 };
        for index in 0..self.0.len() {
            let root = self.root(index);
            groups.of_segment.push(groups.of_segment.get(root).copied().unwrap_or(groups.count));
            groups.count += usize::from(root == index);
        }
        groups
    }
}
