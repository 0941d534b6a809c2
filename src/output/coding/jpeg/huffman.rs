//! Turns quantised blocks into the bytes of a scan (ITU-T T.81, F.1.2).

use super::transform::{AREA, Blocks, MAX_BLOCKS, ZERO};

/// A symbol holds a run of fewer zeros than this.
const RUNS: usize = 16;
const END_OF_BLOCK: usize = 0x00;
const SIXTEEN_ZEROS: usize = 0xF0;
/// Room for the codes of as many blocks as come at once, at four bytes a coefficient.
const ROOM: usize = MAX_BLOCKS * AREA * 4;

/// A code of up to 27 bits in the high bits, with its length in the low five.
#[derive(Clone, Copy)]
struct Code(u32);

impl Code {
    fn new(bits: u32, len: u32) -> Self {
        Self(bits << 5 | len)
    }

    #[inline(always)]
    fn bits(self) -> u32 {
        self.0 >> 5
    }

    #[inline(always)]
    fn len(self) -> u32 {
        self.0 % 32
    }

    /// The symbol for `value` after `run` zeros, and then the value's own bits.
    fn of_value(symbols: &[Self; 256], run: usize, value: i32) -> Self {
        let len = u32::BITS - value.unsigned_abs().leading_zeros();
        let bits = (value - i32::from(value < 0)) as u32 % (1 << len);
        let symbol = symbols[run * RUNS + len as usize];
        Self::new(symbol.bits() << len | bits, symbol.len() + len)
    }
}

/// The whole code of every value. Flow has small ones, so few of these cache lines are in use.
pub struct Codes {
    /// By the difference from the previous block's first coefficient, plus twice [`ZERO`].
    dc: Box<[Code; 4 * ZERO]>,
    /// By any other coefficient plus [`ZERO`], and by the zeros before it.
    ac: Box<[[Code; RUNS]; 2 * ZERO]>,
    end_of_block: Code,
    sixteen_zeros: Code,
}

impl Codes {
    /// From the two tables as a file holds them.
    pub fn of(dc: &[u8], ac: &[u8]) -> Option<Self> {
        let (dc, ac, zero) = (symbols(dc)?, symbols(ac)?, ZERO as i32);
        let differences = (-2 * zero..2 * zero).map(|value| Code::of_value(&dc, 0, value));
        let runs = |value| std::array::from_fn(|run| Code::of_value(&ac, run, value));
        Some(Self {
            dc: differences.collect::<Vec<_>>().try_into().ok()?,
            ac: (-zero..zero).map(runs).collect::<Vec<_>>().try_into().ok()?,
            end_of_block: ac[END_OF_BLOCK],
            sixteen_zeros: ac[SIXTEEN_ZEROS],
        })
    }
}

/// Each symbol's code. A `table` counts the codes of each length, and then lists their symbols.
fn symbols(table: &[u8]) -> Option<[Code; 256]> {
    let (counts, symbols) = table.split_first_chunk::<16>()?;
    let (mut codes, mut symbols, mut bits) = ([Code(0); 256], symbols.iter(), 0);
    for (len, &count) in (1..).zip(counts) {
        for &symbol in symbols.by_ref().take(count.into()) {
            codes[usize::from(symbol)] = Code::new(bits, len);
            bits += 1;
        }
        bits *= 2;
    }
    Some(codes)
}

/// The bits that do not fill a byte yet: the lowest `count` of `bits`.
#[derive(Clone, Copy, Default)]
struct Pending {
    bits: u64,
    count: u32,
}

/// Packs codes into bytes, without a branch.
struct Packer<'a> {
    pending: Pending,
    bytes: &'a mut [u8; ROOM + 8],
    len: usize,
}

impl Packer<'_> {
    #[inline(always)]
    fn put(&mut self, code: Code) {
        let bits = self.pending.bits << code.len() | u64::from(code.bits());
        let count = self.pending.count + code.len();
        self.bytes[self.len % ROOM..][..8].copy_from_slice(&bits.rotate_right(count).to_be_bytes());
        self.len += count as usize / 8;
        self.pending = Pending { bits, count: count % 8 };
    }
}

/// One image's bytes so far. It keeps its memory for the next.
pub struct Scan {
    bytes: Vec<u8>,
    packed: Box<[u8; ROOM + 8]>,
    pending: Pending,
    previous_dc: usize,
}

impl Scan {
    pub fn new() -> Self {
        let packed = Box::new([0; _]);
        Self { bytes: Vec::new(), packed, pending: Pending::default(), previous_dc: ZERO }
    }

    pub fn start(&mut self, header: impl Iterator<Item = u8>) {
        self.bytes.clear();
        self.bytes.extend(header);
        (self.pending, self.previous_dc) = (Pending::default(), ZERO);
    }

    /// Adds the first `count` of `blocks`.
    #[inline(always)]
    pub fn put_blocks(&mut self, codes: &Codes, blocks: &Blocks, count: usize) {
        let mut packer = Packer { pending: self.pending, bytes: &mut self.packed, len: 0 };
        let (dc_codes, ac_codes) = (&*codes.dc, &*codes.ac);
        for block in 0..count.min(MAX_BLOCKS) {
            let dc = blocks.coefficient(block, 0);
            packer.put(dc_codes[2 * ZERO + dc - self.previous_dc]);
            self.previous_dc = dc;
            let (mut left, mut next) = (blocks.nonzero(block) & !1, 1);
            while left != 0 {
                let place = left.trailing_zeros() as usize;
                while place - next >= RUNS {
                    packer.put(codes.sixteen_zeros);
                    next += RUNS;
                }
                packer.put(ac_codes[blocks.coefficient(block, place)][place - next]);
                (left, next) = (left & (left - 1), place + 1);
            }
            if next < AREA {
                packer.put(codes.end_of_block);
            }
        }
        self.pending = packer.pending;
        append(&mut self.bytes, &packer.bytes[..packer.len]);
    }

    /// Fills the last byte with ones.
    pub fn finish(&mut self) -> &[u8] {
        let mut packer = Packer { pending: self.pending, bytes: &mut self.packed, len: 0 };
        packer.put(Code::new(0x7F, 7));
        append(&mut self.bytes, &packer.bytes[..packer.len]);
        &self.bytes
    }
}

/// 0xFF would start a marker, so a 0 follows each.
#[inline(always)]
fn append(scan: &mut Vec<u8>, packed: &[u8]) {
    if packed.iter().fold(0, |most, &byte| byte.max(most)) < 0xFF {
        return scan.extend_from_slice(packed);
    }
    for part in packed.split_inclusive(|&byte| byte == 0xFF) {
        scan.extend_from_slice(part);
        scan.extend(part.ends_with(&[0xFF]).then_some(0));
    }
}
