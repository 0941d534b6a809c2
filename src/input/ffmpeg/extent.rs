//! What a container says of its own length. FFmpeg's demuxers mostly take the end of a file that
//! was cut short for the end of the video, so this reads the few fields that tell them apart.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::os::unix::fs::FileExt;

const ASF_HEADER: &[u8] = b"\x30\x26\xb2\x75\x8e\x66\xcf\x11";
const MXF_HEADER: &[u8] = b"\x06\x0e\x2b\x34\x02\x05\x01\x01\x0d\x01\x02";
const ZERO_FILLED: &str = "its end is filled with zeros";

#[derive(Default)]
pub struct Extent {
    /// What is missing from the file's end, in words.
    pub shortfall: Option<String>,
    /// Whether the header counts the packets too. If all of those are there, a shortfall has cost
    /// only the index, and does no harm.
    pub has_count: bool,
    /// Whether the container was written without knowing its length, as in a live recording.
    pub is_open_ended: bool,
    /// Whether the chain of an MP4's fragments or of an MXF's packets is broken, so some are lost.
    pub is_broken: bool,
    /// The number of the video's packets in an AVI's index.
    pub indexed_packets: usize,
}

impl Extent {
    /// For the video stream with this index.
    pub fn of(file: &File, stream: usize) -> io::Result<Self> {
        let mut walk =
            ContainerWalk { file, length: file.metadata()?.len(), found: Self::default() };
        let start: [u8; 12] = walk.bytes(0)?;
        match (&start[..4], &start[4..8], &start[8..]) {
            (b"RIFF", _, b"AVI ") => walk.avi(stream)?,
            (_, b"ftyp" | b"moov" | b"mdat" | b"wide" | b"free" | b"skip", _) => walk.mp4()?,
            (b"\x1a\x45\xdf\xa3", ..) => walk.matroska()?,
            (b"GIF8", ..) => walk.gif()?,
            (b"FLV\x01", ..) => walk.flv()?,
            (b"OggS", ..) => walk.ogg()?,
            (b"DKIF", ..) => walk.ivf()?,
            (b".RMF", ..) => walk.real_media()?,
            _ if start.starts_with(ASF_HEADER) => walk.asf()?,
            _ if start.starts_with(MXF_HEADER) => walk.mxf()?,
            _ if [&b"\0\0\x01\xba"[..], b"\0\0\0\x01"]
                .iter()
                .any(|code| start.starts_with(code)) =>
            {
                walk.start_codes()?
            }
            _ => {}
        }
        Ok(walk.found)
    }
}

struct ContainerWalk<'a> {
    file: &'a File,
    length: u64,
    found: Extent,
}

impl ContainerWalk<'_> {
    /// The bytes at `offset`, with zeros past the file's end.
    fn bytes<const N: usize>(&self, offset: u64) -> io::Result<[u8; N]> {
        let (mut bytes, there) = ([0; N], self.length.saturating_sub(offset).min(N as u64));
        self.file.read_exact_at(&mut bytes[..there as usize], offset).map(|()| bytes)
    }

    /// Notes that the container claims to reach up to `end`.
    fn claim(&mut self, end: u64) {
        let length = self.length;
        if end > length {
            self.found.shortfall = Some(format!("only {length} of its {end} bytes are there"));
        }
    }

    /// Notes zeros at an `offset` at which a header must start. A download manager fills the part
    /// that it has not fetched yet with them.
    fn expect_header(&mut self, offset: u64) -> io::Result<()> {
        if offset < self.length && self.bytes(offset)? == [0; 8] {
            self.found.shortfall.get_or_insert_with(|| ZERO_FILLED.into());
        }
        Ok(())
    }

    /// A long AVI is a chain of RIFF chunks, the first of which has the index.
    fn avi(&mut self, stream: usize) -> io::Result<()> {
        self.found.has_count = true;
        let (mut offset, mut riff_end) = (0, 0);
        while offset < self.length {
            let (name, size) = (self.bytes(offset)?, u32::from_le_bytes(self.bytes(offset + 4)?));
            let end = offset + 8 + u64::from(size);
            match &name {
                b"RIFF" if size == 0 || size == u32::MAX => {
                    self.found.is_open_ended = true;
                    break;
                }
                b"RIFF" => {
                    riff_end = end;
                    self.claim(end);
                }
                b"idx1" if end <= self.length => {
                    let (mut index, id) = (vec![0; size as usize], format!("{stream:02}d"));
                    self.file.read_exact_at(&mut index, offset + 8)?;
                    let is_ours = |entry: &&[u8; 16]| {
                        entry.starts_with(id.as_bytes()) && entry[12..] != [0; 4]
                    };
                    self.found.indexed_packets = index.as_chunks().0.iter().filter(is_ours).count();
                }
                [0, 0, 0, 0] if end < riff_end => return self.expect_header(offset),
                _ if !name.is_ascii() || name.contains(&0) => break,
                _ => {}
            }
            offset = if &name == b"RIFF" { offset + 12 } else { end.next_multiple_of(2) };
        }
        Ok(())
    }

    fn mp4(&mut self) -> io::Result<()> {
        let (mut offset, mut is_fragmented) = (0, false);
        while offset + 8 <= self.length {
            let name: [u8; 4] = self.bytes(offset + 4)?;
            let size = match u32::from_be_bytes(self.bytes(offset)?) {
                0 => self.length - offset,
                1 => u64::from_be_bytes(self.bytes(offset + 8)?),
                size => size.into(),
            };
            if size < 8 || !name.iter().all(|&byte| byte == b' ' || byte.is_ascii_graphic()) {
                // Phones append data of their own, so this is damage only if fragments follow.
                self.found.is_broken = is_fragmented && self.has_later(b"mdat", offset)?;
                break;
            }
            is_fragmented |= &name == b"moof";
            offset = offset.saturating_add(size);
            if [b"mdat", b"moof", b"moov"].contains(&&name) {
                self.claim(offset);
            }
        }
        self.found.has_count = !is_fragmented;
        Ok(())
    }

    fn has_later(&self, mark: &[u8], from: u64) -> io::Result<bool> {
        const BLOCK: usize = 1 << 16;
        for offset in (from..self.length).step_by(BLOCK - mark.len()) {
            if memchr::memmem::find(&self.bytes::<BLOCK>(offset)?, mark).is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The header element is followed by the segment, which holds everything else.
    fn matroska(&mut self) -> io::Result<()> {
        let mut end = Some(0);
        for _ in ["header", "segment"] {
            let Some(start) = end.filter(|&start| start < self.length) else { break };
            // The leading zeros of a size give its width. All ones mean that it is unknown.
            let coded = u64::from_be_bytes(self.bytes(start + 4)?);
            let width = u64::from(coded.leading_zeros().min(7)) + 1;
            let unknown = (1 << (7 * width)) - 1;
            let size = coded >> (64 - 8 * width) & unknown;
            end = (size != unknown).then_some(start + 4 + width + size);
        }
        self.found.is_open_ended = end.is_none();
        self.claim(end.unwrap_or(0));
        Ok(())
    }

    /// The header object is followed by the data object. Each has its size after its identifier.
    fn asf(&mut self) -> io::Result<()> {
        const EMPTY_DATA: u64 = 50;
        let header = u64::from_le_bytes(self.bytes(16)?).min(self.length);
        let data = u64::from_le_bytes(self.bytes(header + 16)?);
        self.found.is_open_ended = data <= EMPTY_DATA;
        let end = header.saturating_add(data);
        self.claim(end);
        // The data object counts its packets, which have one size.
        let packets = u64::from_le_bytes(self.bytes(header + 40)?);
        match data.saturating_sub(EMPTY_DATA).checked_div(packets) {
            Some(size @ 1..) if size * packets + EMPTY_DATA == data => {
                self.expect_header(end - size)
            }
            _ => Ok(()),
        }
    }

    /// Each chunk has its size after its name. The packets are in the one named DATA.
    fn real_media(&mut self) -> io::Result<()> {
        let mut offset = 0;
        while offset < self.length {
            let (name, size) = (self.bytes(offset)?, u32::from_be_bytes(self.bytes(offset + 4)?));
            offset += u64::from(size);
            if &name == b"DATA" {
                // Some writers count the chunk's header twice.
                self.claim(offset.saturating_sub(18));
            }
            if &name == b"DATA" || size < 8 {
                break;
            }
        }
        Ok(())
    }

    /// The metadata at the start has the file's length, unless the file was recorded live.
    fn flv(&mut self) -> io::Result<()> {
        const FIELD: &[u8] = b"\x08filesize\0";
        let place = memchr::memmem::find(&self.bytes::<4096>(0)?, FIELD);
        let bytes = place.map(|place| self.bytes((place + FIELD.len()) as u64)).transpose()?;
        let length = bytes.map_or(0, |bytes| f64::from_be_bytes(bytes) as u64);
        self.found.is_open_ended = length == 0;
        self.claim(length);
        Ok(())
    }

    /// The last page is marked as such. Its header has the sizes of its parts.
    fn ogg(&mut self) -> io::Result<()> {
        const LARGEST_PAGE: usize = 1 << 16;
        let start = self.length.saturating_sub(LARGEST_PAGE as u64);
        let place = memchr::memmem::rfind(&self.bytes::<LARGEST_PAGE>(start)?, b"OggS\0");
        let offset = start + place.unwrap_or(0) as u64;
        let page: [u8; 27 + 255] = self.bytes(offset)?;
        let parts = page[27..][..page[26].into()].iter().map(|&size| 1 + u64::from(size));
        if page[5] & 4 == 0 || offset + 27 + parts.sum::<u64>() > self.length {
            self.found.shortfall = Some("its last page is missing".into());
        }
        Ok(())
    }

    /// Each frame has its size before it.
    fn ivf(&mut self) -> io::Result<()> {
        let mut offset = 32;
        while offset < self.length {
            offset += 12 + u64::from(u32::from_le_bytes(self.bytes(offset)?));
        }
        self.claim(offset);
        Ok(())
    }

    /// The first partition says where the last one starts, and a chain of packets leads there. Each
    /// has a key of 16 bytes, a length of varying width, and its contents.
    fn mxf(&mut self) -> io::Result<()> {
        let contents = |packet: &[u8; 25]| match usize::from(packet[16]) {
            length @ ..0x80 => (17, length as u64),
            coded => {
                let digits = &packet[17..][..(coded - 0x80).min(8)];
                let length = digits.iter().fold(0, |length, &byte| length << 8 | u64::from(byte));
                (17 + digits.len() as u64, length)
            }
        };
        let footer = u64::from_be_bytes(self.bytes(contents(&self.bytes(0)?).0 + 24)?);
        self.claim(footer);
        self.expect_header(footer)?;
        let mut offset = 0;
        while offset < footer.min(self.length) && !self.found.is_broken {
            let packet = self.bytes(offset)?;
            self.found.is_broken = !packet.starts_with(&MXF_HEADER[..4]);
            let (start, length) = contents(&packet);
            offset = (offset + start).saturating_add(length);
        }
        Ok(())
    }

    /// A program stream or a bare codec stream has no length, and no picture ends in so many zeros.
    fn start_codes(&mut self) -> io::Result<()> {
        const ZEROS: usize = 16 << 10;
        if self.bytes(self.length.saturating_sub(ZEROS as u64))? == [0; ZEROS] {
            self.found.shortfall = Some(ZERO_FILLED.into());
        }
        Ok(())
    }

    /// A GIF has no length, but each of its blocks has. Some writers leave out its end marker.
    fn gif(&mut self) -> io::Result<()> {
        let palette = |flags: u8| if flags & 0x80 == 0 { 0 } else { 6 << (flags & 7) };
        let mut file = BufReader::new(self.file);
        file.rewind()?;
        // The byte that follows `skipped` others, if the file has it.
        let mut next = |skipped: i64| {
            file.seek_relative(skipped)?;
            (&mut file).bytes().next().transpose()
        };
        let mut skipped = 2 + palette(next(10)?.unwrap_or(0));
        loop {
            let mut length = match next(skipped)? {
                Some(b'!') => next(1)?,
                Some(b',') => next(8)?.map_or(Ok(None), |flags| next(palette(flags) + 1))?,
                _ => return Ok(()),
            };
            while let Some(bytes @ 1..) = length {
                length = next(bytes.into())?;
            }
            self.found.shortfall = length.is_none().then(|| "its last frame is incomplete".into());
            if length.is_none() {
                return Ok(());
            }
            skipped = 0;
        }
    }
}
