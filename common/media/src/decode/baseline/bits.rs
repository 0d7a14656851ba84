//! Reads the bits of a NAL unit, the highest first.

/// Zeros after the payload, so that a read of 8 bytes reaches its last byte.
const PADDING: usize = 8;

/// Copies a NAL unit's payload without the bytes that keep a start code from appearing in it.
pub fn unescape(mut payload: &[u8], into: &mut Vec<u8>) {
    into.clear();
    while let Some(at) = memchr::memmem::find(payload, &[0, 0, 3]) {
        into.extend_from_slice(&payload[..at + 2]);
        payload = &payload[at + 3..];
    }
    into.extend_from_slice(payload);
    into.extend([0; PADDING]);
}

/// Reading past the end gives zeros, which [`Bits::is_at_end`] then reports.
#[derive(Clone, Copy)]
pub struct Bits<'a> {
    bytes: &'a [u8],
    /// The first byte that is not yet counted in the cache.
    next: usize,
    cache: u64,
    /// How many of the cache's highest bits are counted.
    count: u32,
}

impl<'a> Bits<'a> {
    /// `bytes` must come from [`unescape`].
    pub fn new(bytes: &'a [u8]) -> Self {
        assert!(bytes.len() >= PADDING);
        Self { bytes, next: 0, cache: 0, count: 0 }
    }

    /// Makes at least 56 bits ready for [`Self::peek`], [`Self::skip`] and [`Self::take`].
    #[inline(always)]
    pub fn refill(&mut self) {
        let first = self.next.min(self.bytes.len() - PADDING);
        // SAFETY: `new` has checked that the subtraction does not wrap, so 8 bytes follow `first`.
        let word = unsafe { self.bytes.as_ptr().add(first).cast::<[u8; PADDING]>().read() };
        self.cache |= u64::from_be_bytes(word) >> self.count;
        self.next += (63 - self.count) as usize / 8;
        self.count |= 56;
    }

    #[inline(always)]
    pub fn make_ready(&mut self, count: u32) {
        if self.count < count {
            self.refill();
        }
    }

    /// Returns how many bits are ready.
    #[inline(always)]
    pub fn ready(&self) -> u32 {
        self.count
    }

    /// Returns the next bits, in the highest places.
    #[inline(always)]
    pub fn peek(&self) -> u64 {
        self.cache
    }

    #[inline(always)]
    pub fn skip(&mut self, count: u32) {
        self.cache <<= count;
        self.count -= count;
    }

    /// Reads at least one bit, and returns the last 32 of them.
    #[inline(always)]
    pub fn take(&mut self, count: u32) -> u32 {
        let value = (self.cache >> (64 - count)) as u32;
        self.skip(count);
        value
    }

    /// Reads `u(count)`, a number of a fixed length.
    pub fn fixed(&mut self, count: u32) -> u32 {
        self.refill();
        self.take(count)
    }

    pub fn flag(&mut self) -> bool {
        self.fixed(1) == 1
    }

    /// Reads `ue(v)`, an Exp-Golomb code. No number that this decoder takes has over 20 bits.
    #[inline(always)]
    pub fn unsigned(&mut self) -> Option<u32> {
        self.refill();
        let zeros = self.cache.leading_zeros();
        (zeros <= 20).then(|| self.take(2 * zeros + 1) - 1)
    }

    /// Reads `se(v)`, a signed Exp-Golomb code.
    #[inline(always)]
    pub fn signed(&mut self) -> Option<i32> {
        let code = self.unsigned()? as i32;
        Some(if code % 2 == 1 { (code + 1) / 2 } else { -code / 2 })
    }

    /// Whether all that is left is the stop bit, and the zeros that fill its byte.
    pub fn is_at_end(&self) -> bool {
        let payload = &self.bytes[..self.bytes.len() - PADDING];
        let stop = |last: &u8| 8 * payload.len() - 1 - last.trailing_zeros() as usize;
        let position = 8 * self.next - self.count as usize;
        payload.last().filter(|&&last| last != 0).map(stop) == Some(position)
    }
}

/// Refuses the stream unless `condition` holds.
#[inline(always)]
pub fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}
