//! How a vector of all weights is cut into buckets, and each bucket into a part for each process.

use tch::Tensor;

use super::process_group::ProcessGroup;

/// A bucket of 128 MB is large enough to fill the links between GPUs.
pub const MAX_BUCKET_VALUES: usize = 1 << 25;
/// Even a small model has several buckets, so that some can be sent while others are computed.
const MIN_BUCKETS: usize = 8;
/// Each part begins at a multiple of 256 bytes, which a GPU's vector loads need.
const ALIGNMENT: usize = 64;

/// A process's shard is its part of every bucket. The vector is padded until all parts are equal.
#[derive(Clone, Copy)]
pub struct Shards {
    pub buckets: usize,
    part_length: usize,
    rank: usize,
    world_size: usize,
}

impl Shards {
    pub fn new(values: usize, group: &ProcessGroup) -> Self {
        let ProcessGroup { rank, world_size, .. } = *group;
        if !group.is_joined() {
            return Self { buckets: 1, part_length: values, rank, world_size };
        }
        let buckets = values.div_ceil(MAX_BUCKET_VALUES).max(MIN_BUCKETS);
        let part_length = values.div_ceil(buckets * world_size).next_multiple_of(ALIGNMENT);
        Self { buckets, part_length, rank, world_size }
    }

    pub fn bucket_length(self) -> usize {
        self.world_size * self.part_length
    }

    pub fn padded_length(self) -> i64 {
        (self.buckets * self.bucket_length()) as i64
    }

    /// Views a padded `vector` as `[buckets, bucket_length]`.
    pub fn by_bucket(self, vector: &Tensor) -> Tensor {
        vector.view([self.buckets as i64, -1])
    }

    /// Returns this process's shard of a padded `vector`, as a view `[buckets, part_length]`.
    pub fn own(self, vector: &Tensor) -> Tensor {
        let length = self.part_length as i64;
        self.by_bucket(vector).narrow(1, self.rank as i64 * length, length)
    }
}
