//! Groups like scenes from all of a game's recordings, so that they can pool their evidence.

use kodama::{Method, linkage};

use super::play_model::Embedding;
use crate::features::statistics::weighted_mean;

/// Clusters merge while their scenes are closer than this on average.
const MAX_DISTANCE: f32 = 0.3;
/// Only so many of the longest scenes are clustered, as the cost grows with the square of that.
const MAX_SCENES: usize = 600;
/// No scene counts for more than these log-odds in its cluster.
const MAX_LOGIT: f32 = 4.0;
/// A cluster of logged scenes has this share in the log-odds of a plain video's scene.
const LOGGED_CLUSTER_SHARE: f32 = 0.8;

pub struct ScoredScene<'a> {
    pub embedding: &'a Embedding,
    pub seconds: f32,
    pub logit: f32,
}

pub struct Cluster {
    pub centroid: Embedding,
    /// The mean log-odds of GUI over the cluster's time.
    logit: f32,
}

pub struct Clusters {
    pub all: Vec<Cluster>,
    /// Whether the scenes came from recordings with an input log.
    has_log: bool,
}

impl Clusters {
    /// Clusters at least one scene, by average linkage.
    pub fn fit(mut scenes: Vec<ScoredScene>, has_log: bool) -> Self {
        scenes.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        scenes.truncate(MAX_SCENES);
        let mut distances = Vec::new();
        for (index, scene) in scenes.iter().enumerate() {
            let later = scenes[index + 1..].iter();
            distances.extend(later.map(|other| scene.embedding.distance(other.embedding)));
        }
        // Each merge makes a new cluster, which is numbered after the scenes and the earlier merges.
        let mut groups: Vec<Vec<&ScoredScene>> = scenes.iter().map(|scene| vec![scene]).collect();
        let dendrogram = linkage(&mut distances, scenes.len(), Method::Average);
        for merge in
            dendrogram.steps().iter().take_while(|merge| merge.dissimilarity < MAX_DISTANCE)
        {
            let pair = [merge.cluster1, merge.cluster2].map(|at| std::mem::take(&mut groups[at]));
            groups.push(pair.concat());
        }
        let cluster = |members: &Vec<&ScoredScene>| Cluster {
            centroid: Embedding::centroid(members.iter().map(|own| (own.embedding, own.seconds))),
            logit: weighted_mean(
                members.iter().map(|own| (own.logit.clamp(-MAX_LOGIT, MAX_LOGIT), own.seconds)),
            ),
        };
        let all = groups.iter().filter(|members| !members.is_empty()).map(cluster).collect();
        Self { all, has_log }
    }

    /// Returns the number of the cluster that a scene belongs to, if any is near enough.
    pub fn find(&self, scene: &Embedding) -> Option<usize> {
        let distances = self.all.iter().map(|cluster| cluster.centroid.distance(scene)).enumerate();
        let (nearest, distance) = distances.min_by(|a, b| a.1.total_cmp(&b.1))?;
        (distance < MAX_DISTANCE).then_some(nearest)
    }

    /// Averages a scene's own log-odds with those of its cluster. `has_log` is the scene's own.
    pub fn blend(&self, logit: f32, has_log: bool, cluster: Option<usize>) -> f32 {
        let share = if self.has_log && !has_log { LOGGED_CLUSTER_SHARE } else { 0.5 };
        cluster.map_or(logit, |cluster| (1.0 - share) * logit + share * self.all[cluster].logit)
    }
}
