//! The variable-length codes of CAVLC, as tables 9-5 and 9-7 to 9-10 of the standard define them.
//!
//! Each string lists the codes of the values 0, 1, 2 and so on. A value with no code has a `-`.

use std::{array::from_fn, hint::select_unpredictable};

/// `coeff_token`, whose value is 4 × the count of coefficients + the count of trailing ones. The
/// neighbouring blocks choose among the first four tables, and the last is for chroma DC.
const TOKENS: [&str; 5] = [
    "1 - - - 000101 01 - - 00000111 000100 001 - 000000111 00000110 0000101 00011 0000000111 \
     000000110 00000101 000011 00000000111 0000000110 000000101 0000100 0000000001111 00000000110 \
     0000000101 00000100 0000000001011 0000000001110 00000000101 000000100 0000000001000 \
     0000000001010 0000000001101 0000000100 00000000001111 00000000001110 0000000001001 \
     00000000100 00000000001011 00000000001010 00000000001101 0000000001100 000000000001111 \
     000000000001110 00000000001001 00000000001100 000000000001011 000000000001010 \
     000000000001101 00000000001000 0000000000001111 000000000000001 000000000001001 \
     000000000001100 0000000000001011 0000000000001110 0000000000001101 000000000001000 \
     0000000000000111 0000000000001010 0000000000001001 0000000000001100 0000000000000100 \
     0000000000000110 0000000000000101 0000000000001000",
    "11 - - - 001011 10 - - 000111 00111 011 - 0000111 001010 001001 0101 00000111 000110 000101 \
     0100 00000100 0000110 0000101 00110 000000111 00000110 00000101 001000 00000001111 000000110 \
     000000101 000100 00000001011 00000001110 00000001101 0000100 000000001111 00000001010 \
     00000001001 000000100 000000001011 000000001110 000000001101 00000001100 000000001000 \
     000000001010 000000001001 00000001000 0000000001111 0000000001110 0000000001101 000000001100 \
     0000000001011 0000000001010 0000000001001 0000000001100 0000000000111 00000000001011 \
     0000000000110 0000000001000 00000000001001 00000000001000 00000000001010 0000000000001 \
     00000000000111 00000000000110 00000000000101 00000000000100",
    "1111 - - - 001111 1110 - - 001011 01111 1101 - 001000 01100 01110 1100 0001111 01010 01011 \
     1011 0001011 01000 01001 1010 0001001 001110 001101 1001 0001000 001010 001001 1000 00001111 \
     0001110 0001101 01101 00001011 00001110 0001010 001100 000001111 00001010 00001101 0001100 \
     000001011 000001110 00001001 00001100 000001000 000001010 000001101 00001000 0000001101 \
     000000111 000001001 000001100 0000001001 0000001100 0000001011 0000001010 0000000101 \
     0000001000 0000000111 0000000110 0000000001 0000000100 0000000011 0000000010",
    "000011 - - - 000000 000001 - - 000100 000101 000110 - 001000 001001 001010 001011 001100 \
     001101 001110 001111 010000 010001 010010 010011 010100 010101 010110 010111 011000 011001 \
     011010 011011 011100 011101 011110 011111 100000 100001 100010 100011 100100 100101 100110 \
     100111 101000 101001 101010 101011 101100 101101 101110 101111 110000 110001 110010 110011 \
     110100 110101 110110 110111 111000 111001 111010 111011 111100 111101 111110 111111",
    "01 - - - 000111 1 - - 000100 000110 001 - 000011 0000011 0000010 000101 000010 00000011 \
     00000010 0000000",
];

/// `total_zeros`, for a block of 1, 2, 3 and more coefficients.
const TOTAL_ZEROS: [&str; 15] = [
    "1 011 010 0011 0010 00011 00010 000011 000010 0000011 0000010 00000011 00000010 000000011 \
     000000010 000000001",
    "111 110 101 100 011 0101 0100 0011 0010 00011 00010 000011 000010 000001 000000",
    "0101 111 110 101 0100 0011 100 011 0010 00011 00010 000001 00001 000000",
    "00011 111 0101 0100 110 101 100 0011 011 0010 00010 00001 00000",
    "0101 0100 0011 111 110 101 100 011 0010 00001 0001 00000",
    "000001 00001 111 110 101 100 011 010 0001 001 000000",
    "000001 00001 101 100 011 11 010 0001 001 000000",
    "000001 0001 00001 011 11 10 010 001 000000",
    "000001 000000 0001 11 10 001 01 00001",
    "00001 00000 001 11 10 01 0001",
    "0000 0001 001 010 1 011",
    "0000 0001 01 1 001",
    "000 001 1 01",
    "00 01 1",
    "0 1",
];
const CHROMA_DC_TOTAL_ZEROS: [&str; 3] = ["1 01 001 000", "1 01 00", "1 0"];

/// `run_before`, when 1, 2, 3 and more zeros are left. The last table is for 7 or more.
const RUNS: [&str; 7] = [
    "1 0",
    "1 01 00",
    "11 10 01 00",
    "11 10 01 001 000",
    "11 10 011 010 001 000",
    "11 000 001 011 010 101 100",
    "111 110 101 100 011 010 001 0001 00001 000001 0000001 00000001 000000001 0000000001 \
     00000000001",
];

/// A value, and the number of bits in its code.
#[derive(Clone, Copy)]
#[repr(align(2))]
pub struct Code {
    pub value: u8,
    pub length: u8,
}

/// Bits that are no code give a value that is too large for any use.
const INVALID: Code = Code { value: u8::MAX, length: 0 };
/// A value that can only be zero is not written.
const IMPLIED_ZERO: Code = Code { value: 0, length: 0 };

/// Gives the code at the start of every pattern of bits. `N` is two to the power of their number.
pub type Table<const N: usize> = [Code; N];

/// The table of `coeff_token`, whose codes have up to 16 bits, but begin with 5 zeros if they have
/// over 8. The first 2048 entries are for the 11 bits after such zeros, and the rest for the first 8.
pub struct TokenTable([Code; 2048 + 256]);

impl TokenTable {
    fn new(codes: &str) -> Self {
        let long: Table<2048> = table(codes, 5);
        let short: Table<256> = table(codes, 0);
        Self(from_fn(|index| if index < 2048 { long[index] } else { short[index - 2048] }))
    }

    /// Returns the code at the start of `bits`, which are the highest.
    #[inline(always)]
    pub fn find(&self, bits: u64) -> Code {
        let first_16 = (bits >> 48) as usize;
        self.0[select_unpredictable(first_16 < 2048, first_16, 2048 + first_16 / 256)]
    }
}

pub struct Tables {
    pub tokens: [TokenTable; 5],
    /// By the count of coefficients.
    pub total_zeros: [Table<512>; 17],
    pub chroma_dc_total_zeros: [Table<512>; 17],
    /// By the count of zeros that are left. The codes of more than 3 bits are absent.
    pub runs: [Table<8>; 16],
}

impl Tables {
    pub fn build() -> Self {
        Self {
            tokens: TOKENS.map(TokenTable::new),
            total_zeros: by_count(|count| TOTAL_ZEROS.get(count - 1)),
            chroma_dc_total_zeros: by_count(|count| CHROMA_DC_TOTAL_ZEROS.get(count - 1)),
            runs: by_count(|count| RUNS.get(count.min(RUNS.len()) - 1)),
        }
    }
}

fn by_count<const N: usize, const COUNTS: usize>(
    codes: impl Fn(usize) -> Option<&'static &'static str>,
) -> [Table<N>; COUNTS] {
    from_fn(|count| match (count > 0).then(|| codes(count)).flatten() {
        Some(codes) => table(codes, 0),
        None => [IMPLIED_ZERO; N],
    })
}

/// Makes the table of the bits that follow so many `zeros`.
fn table<const N: usize>(codes: &str, zeros: usize) -> Table<N> {
    let width = zeros + N.ilog2() as usize;
    let mut table = [INVALID; N];
    for (value, code) in (0..).zip(codes.split(' ')) {
        let Ok(number) = usize::from_str_radix(code, 2) else { continue };
        let Some(free) = width.checked_sub(code.len()) else { continue };
        let patterns = (number << free).min(N)..((number + 1) << free).min(N);
        table[patterns].fill(Code { value, length: code.len() as u8 });
    }
    table
}
