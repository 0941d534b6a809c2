//! The order of a video's images, and whether they are one unbroken series.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use crate::input::{InputError, Result};
use crate::text::shown;

/// A file's stem as its runs of digits, and the text around them with `#` for each run.
struct FrameName {
    shape: String,
    numbers: Vec<String>,
    path: PathBuf,
}

impl FrameName {
    fn new(path: PathBuf) -> Self {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
        let (mut shape, mut numbers) = (String::new(), Vec::new());
        for run in stem.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
            match String::from_utf8_lossy(run) {
                digits if run[0].is_ascii_digit() => {
                    shape.push('#');
                    numbers.push(digits.into());
                }
                text => shape += &text,
            }
        }
        Self { shape, numbers, path }
    }

    fn file(&self) -> String {
        shown(self.path.file_name().unwrap_or_default())
    }
}

/// Puts images that are in natural order into the order of time. Also returns what is missing
/// between them, if anything is. Images of several series are an error.
pub fn arrange(paths: Vec<PathBuf>) -> Result<(Vec<PathBuf>, Option<String>)> {
    let mut names: Vec<_> = paths.into_iter().map(FrameName::new).collect();
    let hole = if sort_by_decimal_time(&mut names) { None } else { check_series(&names)? };
    Ok((names.into_iter().map(|name| name.path).collect(), hole))
}

/// Sorts names such as 12, 12.05, 12.1 by their value, and tells whether the names are such. If a
/// fraction ends in a zero, it either has a fixed width or is a counter, and the order is right.
fn sort_by_decimal_time(names: &mut [FrameName]) -> bool {
    let Some(shape) = names.iter().map(|name| &name.shape).find(|shape| shape.contains("#.#"))
    else {
        return false;
    };
    let (shape, whole_shape) = (shape.clone(), shape.replacen("#.#", "#", 1));
    let column = shape[..shape.find("#.#").unwrap_or(0)].matches('#').count();
    let fraction = |name: &FrameName| {
        if name.shape == shape { name.numbers[column + 1].clone() } else { "0".into() }
    };
    let first = names[0].numbers.get(..column).map(<[_]>::to_vec);
    let fits = |name: &FrameName| {
        (name.shape == shape || name.shape == whole_shape)
            && name.numbers.get(..column) == first.as_deref()
    };
    if !names.iter().all(fits) {
        return false;
    }
    let fractions: Vec<_> = names.iter().map(fraction).collect();
    let is_padded = fractions.iter().any(|digits| digits.len() > 1 && digits.ends_with('0'));
    let has_one_width = fractions.iter().all(|digits| digits.len() == fractions[0].len());
    let has_one_whole = names.iter().all(|name| name.numbers[column] == names[0].numbers[column]);
    // In `take1.001` and in `take1.9`, `take1.10`, a counter follows the dot.
    if has_one_whole && (is_padded || has_one_width) && !shape.starts_with('#') {
        return false;
    }
    if !is_padded {
        names
            .sort_by_cached_key(|name| (name.numbers[column].parse::<u128>().ok(), fraction(name)));
    }
    true
}

fn check_series(names: &[FrameName]) -> Result<Option<String>> {
    let several = |a: &FrameName, b: &FrameName| {
        Err(InputError::Unusable(format!(
            "it holds several series of images, such as {} and {}. Move one away, or give it as a \
             pattern such as img_%05d.jpg",
            a.file(),
            b.file()
        )))
    };
    let mut shapes = HashMap::<_, usize>::new();
    names.iter().for_each(|name| *shapes.entry(&name.shape).or_default() += 1);
    if let Some(other) = names.iter().find(|name| name.shape != names[0].shape) {
        // Names that are mostly unlike each other, such as a.png and b.png, say nothing of series.
        let in_series: usize = shapes.values().filter(|&&count| count > 1).sum();
        let has_series = 2 * in_series > names.len() && shapes.len() <= 8.max(names.len() / 20);
        return if has_series { several(&names[0], other) } else { Ok(None) };
    }
    let column =
        |index: usize| names.iter().map(move |name| name.numbers[index].trim_start_matches('0'));
    let distinct = |index: &usize| column(*index).collect::<HashSet<_>>().len();
    let varying: Vec<_> = (0..names[0].numbers.len()).filter(|index| distinct(index) > 1).collect();
    // Dates and times of day are several numbers of a fixed width, joined without letters.
    let is_clock = ["#-#-#", "#_#_#", "#:#:#", "#.#.#", "#h#m#", "#_#_#.#"]
        .iter()
        .any(|clock| names[0].shape.contains(clock))
        && names[0].numbers.windows(2).any(|two| two.iter().all(|digits| digits.len() == 2));
    match varying[..] {
        [counter] if distinct(&counter) == names.len() && !is_clock => {
            Ok(first_hole(names, counter))
        }
        _ if is_clock
            || names.len() < 2
            || varying.iter().any(|index| distinct(index) == names.len()) =>
        {
            Ok(None)
        }
        _ => {
            let last = varying.last().copied();
            let mut seen = HashMap::new();
            let number =
                |name: &FrameName| last.map(|index| name.numbers[index].parse::<u128>().ok());
            let repeat =
                names.iter().find_map(|name| Some((seen.insert(number(name), name)?, name)));
            repeat.map_or(Ok(None), |(first, second)| several(first, second))
        }
    }
}

/// Frames at even steps are whole, and so are those named by times, whose steps vary a little. A
/// hole is a multiple of the usual step.
fn first_hole(names: &[FrameName], column: usize) -> Option<String> {
    let numbers = names.iter().map(|name| name.numbers[column].parse::<u128>().ok());
    let numbers: Vec<_> = numbers.collect::<Option<_>>()?;
    let steps: Vec<_> = numbers.windows(2).map(|two| two[1].abs_diff(two[0])).collect();
    let usual = *steps.iter().min()?;
    // A time of day such as 120059 goes on with 120100.
    let is_new_minute = |at: usize| {
        numbers[at] >= 10_000 && (numbers[at] + usual) % 100 == 60 && numbers[at + 1] % 100 == 0
    };
    let at = (0..steps.len()).find(|&at| steps[at] != usual && !is_new_minute(at))?;
    let (from, to) = (numbers[at] + usual, numbers[at + 1] - usual.min(numbers[at + 1]));
    let missing = if from == to {
        format!("number {from} is")
    } else {
        format!("numbers {from} to {to} are")
    };
    let is_regular = steps.iter().all(|step| step % usual == 0);
    is_regular.then(|| {
        format!("{missing} missing between {} and {}", names[at].file(), names[at + 1].file())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arranged(stems: &str) -> String {
        let paths = stems.split(' ').map(|stem| format!("{stem}.png").into()).collect();
        match arrange(paths) {
            Ok((_, Some(hole))) => hole,
            Ok((paths, None)) => paths
                .iter()
                .map(|path| shown(path.with_extension("")))
                .collect::<Vec<_>>()
                .join(" "),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn ordinary_names_keep_their_order() {
        for stems in [
            "1",
            "a b c",
            "1 6 11 16",
            "0 33 67 100",
            "1403636579763555584 1403636579813555456 1403636579863555584",
            "120058 120059 120100 120101",
            "cam2_12-00-59 cam2_12-01-00 cam2_12-02-00",
            "1_1617000.25 2_1617000.5 3_1617001.0",
            "001_ab3f 002_77c0 003_e1d9",
            "take1.8 take1.9 take1.10",
            "0.950 1.000 1.100",
        ] {
            assert_eq!(arranged(stems), stems);
        }
    }

    #[test]
    fn times_are_ordered_by_their_value() {
        assert_eq!(arranged("9.95 12 12.1 12.2 12.05 12.15"), "9.95 12 12.05 12.1 12.15 12.2");
        assert_eq!(arranged("v2_0.5s v2_0.25s v2_1.0s"), "v2_0.25s v2_0.5s v2_1.0s");
    }

    #[test]
    fn holes_and_several_series_are_named() {
        for (stems, message) in [
            ("f1 f2 f4", "number 3 is missing between f2.png and f4.png"),
            ("0 5 10 25", "numbers 15 to 20 are missing"),
            ("take1.001 take1.002 take1.004", "number 3 is missing"),
            ("left1 left2 right1 right2", "such as left1.png and right1.png"),
            ("1 2 cover", "such as 1.png and cover.png"),
            ("cam1_1 cam1_2 cam2_1 cam2_2", "such as cam1_1.png and cam2_1.png"),
            ("01 1 2", "such as 01.png and 1.png"),
        ] {
            assert!(arranged(stems).contains(message), "{stems}: {}", arranged(stems));
        }
    }
}
