//! Finds overwritten parts of an MPEG transport stream. The file is a row of transport packets of
//! one size, each of which starts with a sync byte. FFmpeg's demuxer skips anything else without a
//! word. They are called units here, since a packet is otherwise one picture's data.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

const SYNC_BYTE: u8 = 0x47;
/// The plain unit, the one with a timestamp before it, and the one with error correction behind it.
const UNIT_SIZES: [usize; 3] = [188, 192, 204];

pub struct TransportUnits {
    file: File,
    unit: usize,
    /// The place of the sync byte within a unit.
    sync: usize,
    /// Where the first unit that was not looked at starts.
    checked: u64,
    block: Vec<u8>,
}

impl TransportUnits {
    /// Learns the kind of unit from those at `start`, where the video's first packet lies.
    pub fn new(file: &File, start: u64) -> io::Result<Option<Self>> {
        let mut block = vec![0; 1 << 16];
        let length = file.read_at(&mut block[..1024], start)?;
        let sync_of = |unit| if unit == 192 { 4 } else { 0 };
        let fits = |&unit: &usize| is_in_step(&block[..length], unit, sync_of(unit));
        let (file, unit) = (file.try_clone()?, UNIT_SIZES.into_iter().find(fits));
        Ok(unit.map(|unit| Self {
            file,
            unit,
            sync: sync_of(unit),
            checked: start % unit as u64,
            block,
        }))
    }

    /// Moves on to `end`, and tells whether the whole units before it have their sync bytes.
    pub fn are_whole_until(&mut self, end: u64) -> io::Result<bool> {
        let most = (self.block.len() / self.unit * self.unit) as u64;
        let resume = end;
        let end = end - end.saturating_sub(self.checked) % self.unit as u64;
        while self.checked < end {
            let block = &mut self.block[..most.min(end - self.checked) as usize];
            self.file.read_exact_at(block, self.checked)?;
            if !is_in_step(block, self.unit, self.sync) {
                self.checked = resume;
                return Ok(false);
            }
            self.checked += block.len() as u64;
        }
        Ok(true)
    }

    /// Whether a file of this length ends within a unit. Other bytes at its end are just junk.
    pub fn ends_within_unit(&self, length: u64) -> io::Result<bool> {
        let mut rest = vec![0; (length.saturating_sub(self.checked) % self.unit as u64) as usize];
        let start = length - rest.len() as u64;
        self.file.read_exact_at(&mut rest, start)?;
        Ok(!rest.is_empty() && is_in_step(&rest, self.unit, self.sync))
    }
}

fn is_in_step(bytes: &[u8], unit: usize, sync: usize) -> bool {
    bytes.iter().skip(sync).step_by(unit).all(|&byte| byte == SYNC_BYTE)
}
