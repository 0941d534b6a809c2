//! Encodings, line ends and slashes.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use unicode_normalization::UnicodeNormalization;

/// The encoding and the length of its mark. Without a mark, UTF-16 shows by its zero bytes.
fn encoding(bytes: &[u8]) -> (&'static Encoding, usize) {
    let start = &bytes[..bytes.len().min(256)];
    let mostly_zero = |offset| {
        4 * start.iter().skip(offset).step_by(2).filter(|&&byte| byte == 0).count() > start.len()
    };
    Encoding::for_bom(bytes).unwrap_or(match (mostly_zero(0), mostly_zero(1)) {
        (true, false) => (UTF_16BE, 0),
        (false, true) => (UTF_16LE, 0),
        _ => (UTF_8, 0),
    })
}

/// The bytes of UTF-8 or any 8-bit encoding as they are, and those of UTF-16 as UTF-8.
fn decode(bytes: &[u8]) -> Cow<'_, [u8]> {
    match encoding(bytes) {
        (encoding, mark) if encoding == UTF_8 => bytes[mark..].into(),
        (encoding, mark) => {
            encoding.decode_without_bom_handling(&bytes[mark..]).0.into_owned().into_bytes().into()
        }
    }
}

/// Whether a file that starts so is text.
pub fn is_text(start: &[u8]) -> bool {
    decode(start).iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
}

/// The text with `\n` for every kind of line end, and without byte-order marks.
pub fn normalise(bytes: &[u8]) -> Result<Vec<u8>, String> {
    let decoded = decode(bytes);
    // Old Windows tools end a file with Ctrl-Z.
    let mut rest = decoded.strip_suffix(b"\x1a").unwrap_or(&decoded);
    let mut text = Vec::with_capacity(rest.len());
    loop {
        rest = match rest {
            [] => return Ok(text),
            [0, ..] => return Err("it is not text. Save a spreadsheet as CSV".into()),
            // Lists that were joined have a mark in the middle.
            [0xef, 0xbb, 0xbf, rest @ ..] if text.last().is_none_or(|&last| last == b'\n') => rest,
            [b'\r', b'\n', rest @ ..] | [b'\r', rest @ ..] => {
                text.push(b'\n');
                rest
            }
            [byte, rest @ ..] => {
                text.push(*byte);
                rest
            }
        };
    }
}

/// Text that is not UTF-8 is taken to be from Windows.
pub fn to_utf8(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes)
        .map_or_else(|_| WINDOWS_1252.decode_without_bom_handling(bytes).0, Cow::from)
}

pub fn forward_slashes(path: &[u8]) -> Vec<u8> {
    path.iter().map(|&byte| if byte == b'\\' { b'/' } else { byte }).collect()
}

/// What a path in a list may be called on the disk, the literal spelling first.
pub fn spellings(path: &[u8]) -> Vec<Vec<u8>> {
    let forward = forward_slashes(path);
    let text = to_utf8(&forward).into_owned();
    let mut spellings = vec![path.to_vec(), forward];
    if !text.is_ascii() {
        // macOS stores an accent apart from its letter, and most other systems do not.
        let (composed, decomposed) = (text.nfc().collect(), text.nfd().collect());
        spellings.extend([text, composed, decomposed].map(String::into_bytes));
    }
    spellings.dedup();
    spellings
}

/// Without white space at either end, be it ASCII or the no-break space of a pasted cell.
pub fn trim(bytes: &[u8]) -> &[u8] {
    str::from_utf8(bytes).map_or(bytes.trim_ascii(), |text| text.trim().as_bytes())
}
