//! The length that a WMV file declares. FFmpeg drops the duration of one that is much shorter, so
//! nothing else shows that it was cut.

use std::fs::File;
use std::os::unix::fs::FileExt;

/// The identifiers of the header and of the file's properties within it, as they are stored.
const HEADER: &[u8] = b"\x30\x26\xb2\x75\x8e\x66\xcf\x11\xa6\xd9\x00\xaa\x00\x62\xce\x6c";
const PROPERTIES: &[u8] = b"\xa1\xdc\xab\x8c\x47\xa9\xcf\x11\x8e\xe4\x00\xc0\x0c\x20\x53\x65";
const FIRST_OBJECT: u64 = 30;
const MAX_OBJECTS: usize = 64;
/// Where an object has its length, and where the properties have the file's and its flags.
const OBJECT_BYTES: usize = 16;
const FILE_BYTES: usize = 40;
const FLAGS: usize = 88;
/// The flag of a file that was written without knowing its length.
const BROADCAST: u8 = 1;

pub fn declared_bytes(file: &File) -> Option<u64> {
    let read = |offset| {
        let mut object = [0; FLAGS + 1];
        file.read_exact_at(&mut object, offset).ok().map(|()| object)
    };
    let number = |bytes: &[u8]| bytes.first_chunk().copied().map(u64::from_le_bytes);
    read(0).filter(|start| start.starts_with(HEADER))?;
    let mut offset = FIRST_OBJECT;
    for _ in 0..MAX_OBJECTS {
        let object = read(offset)?;
        if object.starts_with(PROPERTIES) {
            return number(&object[FILE_BYTES..]).filter(|_| object[FLAGS] & BROADCAST == 0);
        }
        offset = offset.checked_add(number(&object[OBJECT_BYTES..])?)?;
    }
    None
}
