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
    let clock = clock_columns(&names[0]);
    let is_counter = |index: &&usize| distinct(index) == names.len() && !clock.contains(index);
    if varying.iter().any(|index| clock.contains(index)) {
        check_date_order(&names[0], &varying)?;
        // A camera's number comes before the time, and follows a word.
        let before = names[0].shape.split('#').nth(varying[0]).unwrap_or_default();
        let has_cameras = !clock.contains(&varying[0]) && before.ends_with(char::is_alphabetic);
        let repeat = first_repeat(names, &varying[1..]).filter(|_| has_cameras);
        return repeat.map_or(Ok(None), |(first, second)| several(first, second));
    }
    match (varying.iter().find(is_counter), &varying[..]) {
        (Some(&counter), [_]) => Ok(first_hole(names, counter, None)),
        // Beside other numbers, only one that rises by 1 is surely a counter.
        (Some(&counter), _) => Ok(first_hole(names, counter, Some(1))),
        (None, _) => first_repeat(names, &varying[varying.len().saturating_sub(1)..])
            .map_or(Ok(None), |(first, second)| several(first, second)),
    }
}

/// The numbers that are parts of a date or a time of day: those of two digits beside another such.
fn clock_columns(name: &FrameName) -> Vec<usize> {
    let clocks = ["#-#-#", "#_#_#", "#:#:#", "#.#.#", "#h#m#"];
    let has_clock = clocks.iter().any(|clock| name.shape.contains(clock));
    let separators: Vec<_> = name.shape.split('#').collect();
    let are_joined = |&second: &usize| {
        let two = &name.numbers[second - 1..=second];
        has_clock && separators[second].len() == 1 && two.iter().all(|digits| digits.len() == 2)
    };
    (1..name.numbers.len()).filter(are_joined).flat_map(|second| [second - 1, second]).collect()
}

/// With the year last, as in 01-02-2024, it is unknown whether the day or the month comes first.
fn check_date_order(name: &FrameName, varying: &[usize]) -> Result<()> {
    let is_year = |digits: &str| digits.len() == 4 && matches!(&digits[..2], "19" | "20");
    let year = name.numbers.iter().position(|digits| is_year(digits)).filter(|&year| {
        year >= 2 && name.numbers[year - 2..year].iter().all(|digits| digits.len() == 2)
    });
    match year.map(|year| (year - 2..=year).filter(|index| varying.contains(index)).count()) {
        Some(2..) => Err(InputError::Unusable(format!(
            "the order of dates such as {} is in doubt. Rename the images as year-month-day",
            name.file()
        ))),
        _ => Ok(()),
    }
}

/// The first two names that have the same numbers in these columns.
fn first_repeat<'a>(
    names: &'a [FrameName],
    columns: &[usize],
) -> Option<(&'a FrameName, &'a FrameName)> {
    let mut seen = HashMap::new();
    let numbers = |name: &'a FrameName| -> Vec<_> {
        columns.iter().map(|&index| name.numbers[index].trim_start_matches('0')).collect()
    };
    names.iter().find_map(|name| Some((seen.insert(numbers(name), name)?, name)))
}

/// Frames at even steps are whole, and so are those named by times, whose steps vary a little. A
/// hole is a multiple of the usual step, which must be the `expected` one if that is given.
fn first_hole(names: &[FrameName], column: usize, expected: Option<u128>) -> Option<String> {
    let numbers = names.iter().map(|name| name.numbers[column].parse::<u128>().ok());
    let mut numbers: Vec<_> = numbers.collect::<Option<_>>()?;
    let width = names[0].numbers[column].len();
    let is_date = |date: &u128| {
        matches!((date / 10_000, date / 100 % 100, date % 100), (1900..2100, 1..=12, 1..=31))
    };
    match numbers[..] {
        _ if numbers.iter().all(is_date) => return None,
        // Every fifth frame is often numbered 1, 5, 10.
        [1, second, third, _, ..] if second >= 5 && third == second.saturating_mul(2) => {
            numbers[0] = 0
        }
        _ => {}
    }
    let steps: Vec<_> = numbers.windows(2).map(|two| two[1].abs_diff(two[0])).collect();
    let usual = *steps.iter().min().filter(|&&step| expected.is_none_or(|one| one == step))?;
    // A time of day such as 120059 goes on with 120100.
    let is_new_minute = |at: usize| {
        let [before, after] = [at, at + 1].map(|at| numbers[at] % 100);
        width >= 4 && before < 60 && before.saturating_add(usual) == 60 + after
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
            "000058 000059 000100 000101",
            "20240115_1158 20240115_1159 20240115_1200",
            "20240130 20240131 20240201",
            "2024-01-30 2024-01-31 2024-02-05",
            "01-02-2024 02-02-2024 07-02-2024",
            "1 5 10 15",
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
            ("2024-01-15_0001 2024-01-15_0002 2024-01-15_0007", "numbers 3 to 6 are missing"),
            ("1 5 10 15 100 105", "numbers 20 to 95 are missing"),
            ("f1_t0 f2_t40 f7_t240", "numbers 3 to 6 are missing"),
            ("2024-01-15_c1_1 2024-01-15_c1_2 2024-01-15_c2_1", "several series"),
            ("c1_12-00-01 c1_12-00-02 c2_12-00-01", "several series"),
            ("01-02-2024 31-01-2024", "year-month-day"),
            ("01 1 2", "such as 01.png and 1.png"),
        ] {
            assert!(arranged(stems).contains(message), "{stems}: {}", arranged(stems));
        }
    }
}
