//! The number that `index` prints for each video's class.

use std::collections::{BTreeSet, HashMap};

use crate::input::find::list::Classes;
use crate::text::counted;

/// What a column beside the label may say.
const SPLITS: &str = "train training val valid validation test testing";
/// What spreadsheets and pandas write into an empty cell.
const BLANKS: &str = "n/a #n/a na <na> nan null";

/// What is known of one video's class.
pub struct Clue {
    /// How a message names the video.
    pub place: String,
    /// What its list says.
    pub label: Option<String>,
    /// The name of its folder, which is empty if it has none.
    pub folder: String,
}

pub struct Labels {
    /// One or more numbers for each clue.
    pub numbers: Vec<String>,
    /// How the numbers came about, unless the user has given them.
    pub note: Option<String>,
}

/// Keeps a list's whole numbers. Words, or the folders where there are no labels, get their numbers
/// from `classes`, or else from their order. `folders` are class folders that may have no clue.
pub fn assign(
    clues: &[Clue],
    folders: &BTreeSet<String>,
    classes: Option<&Classes>,
) -> Result<Labels, String> {
    let labels: Vec<_> = clues.iter().map(|clue| clue.label.as_deref().and_then(bare)).collect();
    if labels.iter().all(Option::is_none) {
        let own: Vec<_> = clues.iter().map(|clue| clue.folder.as_str()).collect();
        let others = folders.iter().map(String::as_str);
        return by_name(clues, &own, others, classes, "class folder");
    }
    if let Some(index) = labels.iter().position(Option::is_none) {
        return Err(format!("{} has no label, and other lines have one", clues[index].place));
    }
    let labels: Vec<_> = labels.into_iter().flatten().collect();
    if let Some(numbers) = labels.iter().map(|label| whole_numbers(label)).collect() {
        return kept(clues, numbers, classes);
    }
    if classes.is_none() {
        check_words(clues, &labels)?;
    }
    by_name(clues, &labels, std::iter::empty(), classes, "label word")
}

fn is_among(text: &str, words: &str) -> bool {
    words.split(' ').any(|word| word.eq_ignore_ascii_case(text))
}

fn is_delimiter(character: char) -> bool {
    "\t,;|".contains(character)
}

/// The label without a column that names the split, unless it is blank.
fn bare(label: &str) -> Option<&str> {
    fn unquoted(cell: &str) -> &str {
        cell.trim_matches([' ', '"', '\''])
    }
    let is_split = |cell: &str| is_among(unquoted(cell), SPLITS);
    let before = label.rsplit_once(is_delimiter).filter(|(_, last)| is_split(last));
    let after = label.split_once(is_delimiter).filter(|(first, _)| is_split(first));
    // A space separates columns only after a number: "riding a train" is one label.
    let spaced = label.rsplit_once(' ');
    let spaced = spaced.filter(|(rest, last)| is_split(last) && whole_numbers(rest).is_some());
    let rest = before.or(spaced).map(|(rest, _)| rest).or(after.map(|(_, rest)| rest));
    let label = rest.map_or(label, unquoted);
    (!label.is_empty() && !is_among(label, BLANKS)).then_some(label)
}

/// `5`, pandas' `5.0`, or several of them with spaces between.
fn whole_numbers(label: &str) -> Option<String> {
    let whole = |word: &str| {
        let (digits, zeros) = word.split_once('.').unwrap_or((word, ""));
        let number = digits.parse::<i64>().ok().filter(|_| zeros.bytes().all(|byte| byte == b'0'));
        number.map(|number| number.to_string())
    };
    let words = label.split(' ').filter(|word| !word.is_empty());
    words.map(whole).collect::<Option<Vec<_>>>().map(|numbers| numbers.join(" "))
}

/// The list's own numbers, which must not contradict the classes.
fn kept(clues: &[Clue], numbers: Vec<String>, classes: Option<&Classes>) -> Result<Labels, String> {
    for (Clue { place, folder, .. }, own) in clues.iter().zip(&numbers) {
        if let Some(number) = classes.and_then(|classes| classes.number(folder))
            && !own.split(' ').any(|own| own == number.to_string())
        {
            return Err(format!(
                "{place} has the label {own}, but --classes gives {folder} {number}"
            ));
        }
    }
    Ok(Labels { numbers, note: None })
}

/// Refuses labels that hold the user's numbers, which numbering by name would replace.
fn check_words(clues: &[Clue], labels: &[&str]) -> Result<(), String> {
    let is_number = |text: &str| text.trim().parse::<f64>().is_ok_and(f64::is_finite);
    let is_whole = |label: &&str| whole_numbers(label).is_some();
    let wholes = labels.iter().copied().filter(is_whole).count();
    let odd = if wholes > 0 {
        labels.iter().position(|label| is_whole(label) == (2 * wholes < labels.len()))
    } else if labels.iter().all(|label| label.split(' ').next().is_some_and(is_number)) {
        Some(0)
    } else {
        labels.iter().position(|label| label.split(is_delimiter).any(is_number))
    };
    odd.map_or(Ok(()), |index| {
        Err(format!(
            "{} has the label {:?}, but the labels must be all whole numbers or all words. For \
             more columns, add a header such as path,label; for such names, give --classes",
            clues[index].place, labels[index]
        ))
    })
}

fn by_name<'a>(
    clues: &[Clue],
    names: &[&'a str],
    others: impl Iterator<Item = &'a str>,
    classes: Option<&Classes>,
    noun: &str,
) -> Result<Labels, String> {
    if let Some(classes) = classes {
        let numbers = clues.iter().zip(names).map(|(Clue { place, .. }, name)| {
            let unknown = || format!("{place} has the {noun} {name:?}, which --classes lacks");
            classes.number(name).map(|number| number.to_string()).ok_or_else(unknown)
        });
        return Ok(Labels { numbers: numbers.collect::<Result<_, _>>()?, note: None });
    }
    let sorted: BTreeSet<_> = others.chain(names.iter().copied()).collect();
    let order: HashMap<_, usize> = sorted.into_iter().zip(0..).collect();
    let note = format!(
        "the labels number {} from 0, in the order of their names, so another list or a \
         missing class changes them. --classes FILE fixes the numbers",
        counted(order.len(), noun)
    );
    let numbers = names.iter().map(|name| order[name].to_string()).collect();
    Ok(Labels { numbers, note: Some(note) })
}
