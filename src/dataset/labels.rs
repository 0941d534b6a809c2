//! The numbers that `index` prints for each video's class. A wrong label trains a wrong model without
//! any error, so whatever is in doubt is refused.

use std::collections::{BTreeSet, HashMap};

use crate::input::find::list::{Classes, is_split};
use crate::text::counted;

/// What spreadsheets and pandas write into an empty cell.
const BLANKS: &str = "n/a #n/a na <na> nan null";

/// What is known of one video's class.
pub struct ClassHint {
    /// How a message names the video.
    pub place: String,
    /// What its list says.
    pub label: Option<String>,
    /// The name of its folder, if it has one.
    pub folder: Option<String>,
}

/// What is known beyond the hints.
pub struct Context<'a> {
    /// The class folder of every video in the output, whether it is finished or has failed.
    pub folders: BTreeSet<Option<String>>,
    /// Whether those folders lie in different folders that are no splits, and so may be classes too.
    pub has_nested_folders: bool,
    /// Whether the hints' videos came from several folders that their names leave out.
    pub has_several_origins: bool,
    /// Whether there is a hint for every video in the output, so that there is no other split.
    pub has_every_video: bool,
    pub classes: Option<&'a Classes>,
}

pub struct Labels {
    /// One or more numbers for each hint.
    pub numbers: Vec<Vec<i64>>,
    /// How the numbers came about, unless the user has given them.
    pub note: Option<String>,
}

/// Keeps a list's whole numbers. Words, or the folders where there are no labels, get their numbers
/// from the classes, or else from their order.
pub fn assign(hints: &[ClassHint], context: &Context) -> Result<Labels, String> {
    let mut labels: Vec<_> =
        hints.iter().map(|hint| hint.label.as_deref().and_then(bare)).collect();
    if labels.iter().all(|label| label.is_none_or(is_split)) {
        let folders: Vec<_> = hints.iter().map(|hint| hint.folder.as_deref()).collect();
        return match context.classes {
            Some(classes) => look_up(hints, &folders, classes, "class folder"),
            None => by_folder(hints, context),
        };
    }
    if let Some(index) = labels.iter().position(Option::is_none) {
        return Err(format!("{} has no label, and other lines have one", hints[index].place));
    }
    if let Some(numbers) = labels.iter().map(|label| whole_numbers((*label)?)).collect() {
        return kept(hints, numbers, context.classes);
    }
    if let Some(classes) = context.classes {
        return look_up(hints, &labels, classes, "label");
    }
    let words: Vec<_> = labels.drain(..).flatten().collect();
    check_words(hints, &words)?;
    let is_folder = |(hint, word): (&ClassHint, &&str)| {
        hint.folder
            .as_ref()
            .is_some_and(|folder| folder.replace(' ', "_") == word.replace(' ', "_"))
    };
    match hints.iter().zip(&words).all(is_folder) {
        true => by_folder(hints, context),
        false if context.has_every_video => {
            Ok(in_order(&words, words.iter().copied().collect(), "class name"))
        }
        false => Err(needs_classes(
            "the list has only some of the output's videos, and its labels are words",
        )),
    }
}

pub fn needs_classes(why: &str) -> String {
    format!("{why}, so a class might get another number in another split. Give --classes FILE")
}

fn is_delimiter(character: char) -> bool {
    "\t,;|".contains(character)
}

/// The label without a column that names the split, unless it is blank.
fn bare(label: &str) -> Option<&str> {
    fn unquoted(cell: &str) -> &str {
        cell.trim_matches([' ', '"', '\''])
    }
    let before = label.rsplit_once(is_delimiter).filter(|(_, last)| is_split(last));
    let after = label.split_once(is_delimiter).filter(|(first, _)| is_split(first));
    // A space separates columns only after a number: "riding a train" is one label.
    let spaced = label.rsplit_once(' ');
    let spaced = spaced.filter(|(rest, last)| is_split(last) && whole_numbers(rest).is_some());
    let rest = before.or(spaced).map(|(rest, _)| rest).or(after.map(|(_, rest)| rest));
    let label = rest.map_or(label, unquoted);
    let is_blank =
        label.is_empty() || BLANKS.split(' ').any(|word| word.eq_ignore_ascii_case(label));
    (!is_blank).then_some(label)
}

/// `5`, pandas' `5.0`, or several of them with spaces between. There is at least one.
pub fn whole_numbers(label: &str) -> Option<Vec<i64>> {
    let whole = |word: &str| {
        let (digits, zeros) = word.split_once('.').unwrap_or((word, ""));
        digits.parse::<i64>().ok().filter(|_| zeros.bytes().all(|byte| byte == b'0'))
    };
    let words = label.split(' ').filter(|word| !word.is_empty());
    words.map(whole).collect::<Option<Vec<_>>>().filter(|numbers| !numbers.is_empty())
}

/// The list's own numbers. With classes, they are the file's, and must not contradict the folders.
fn kept(
    hints: &[ClassHint],
    mut numbers: Vec<Vec<i64>>,
    classes: Option<&Classes>,
) -> Result<Labels, String> {
    let Some(classes) = classes else { return Ok(Labels { numbers, note: None }) };
    for (ClassHint { place, folder, .. }, own) in hints.iter().zip(&mut numbers) {
        let first = own[0];
        for number in own.iter_mut() {
            let unknown = format!("{place} has the label {number}, which --classes lacks");
            *number = classes.label_of_number(*number).ok_or(unknown)?;
        }
        let of_folder =
            folder.as_ref().and_then(|folder| Some((folder, classes.label_of_name(folder)?)));
        if let Some((folder, _)) = of_folder.filter(|(_, label)| !own.contains(label)) {
            return Err(format!(
                "{place} has the label {first}, but --classes gives {folder:?} another"
            ));
        }
    }
    Ok(Labels { numbers, note: None })
}

/// Refuses labels that hold the user's numbers or times, which numbering by name would replace.
fn check_words(hints: &[ClassHint], labels: &[&str]) -> Result<(), String> {
    let is_number = |text: &str| {
        text.trim().split(':').all(|part| part.parse::<f64>().is_ok_and(f64::is_finite))
    };
    let is_whole = |label: &&str| whole_numbers(label).is_some();
    let wholes = labels.iter().copied().filter(is_whole).count();
    let has_number_at_an_end = |label: &&str| {
        label.split(' ').next().is_some_and(is_number)
            || label.rsplit(' ').next().is_some_and(is_number)
    };
    let odd = if wholes > 0 {
        labels.iter().position(|label| is_whole(label) == (2 * wholes < labels.len()))
    } else if labels.iter().all(has_number_at_an_end)
        || labels.iter().all(|label| label.contains(is_delimiter))
    {
        Some(0)
    } else {
        labels.iter().position(|label| label.split(is_delimiter).any(is_number))
    };
    odd.map_or(Ok(()), |index| {
        Err(format!(
            "{} has the label {:?}, but the labels must be all whole numbers or all words. For \
             more columns, add a header such as path,label; for such names, give --classes",
            hints[index].place, labels[index]
        ))
    })
}

fn look_up(
    hints: &[ClassHint],
    names: &[Option<&str>],
    classes: &Classes,
    noun: &str,
) -> Result<Labels, String> {
    let numbers = hints.iter().zip(names).map(|(ClassHint { place, .. }, name)| {
        let name =
            name.ok_or_else(|| format!("{place} has no {noun}. Give a --list with labels"))?;
        let label =
            classes.label_of_name(name).or_else(|| classes.label_of_number(name.parse().ok()?));
        let unknown = || format!("{place} has the {noun} {name:?}, which --classes lacks");
        label.map(|label| vec![label]).ok_or_else(unknown)
    });
    Ok(Labels { numbers: numbers.collect::<Result<_, _>>()?, note: None })
}

/// Numbers the class folders of the whole output, so that every split gets the same numbers.
fn by_folder(hints: &[ClassHint], context: &Context) -> Result<Labels, String> {
    let own: BTreeSet<_> = hints.iter().map(|hint| &hint.folder).collect();
    let is_flat = context.folders.iter().all(Option::is_none);
    if is_flat && own.iter().all(|folder| folder.is_none()) && !context.has_several_origins {
        let note = "the videos have no class folders, so every label is 0. --list gives labels";
        return Ok(Labels { numbers: vec![vec![0]; hints.len()], note: Some(note.into()) });
    }
    let Some(names) = hints.iter().map(|hint| hint.folder.as_deref()).collect::<Option<Vec<_>>>()
    else {
        let place = &hints.iter().find(|hint| hint.folder.is_none()).unwrap_or(&hints[0]).place;
        return Err(format!(
            "{place} has no class folder in its name. Give a --list with labels, or --classes"
        ));
    };
    if context.has_nested_folders {
        let why = "the videos lie several folders deep, and any level may be their class";
        return Err(format!("{why}. Give --classes FILE, or a --list with labels"));
    }
    let mut all: BTreeSet<_> = context.folders.iter().flatten().map(String::as_str).collect();
    let number = |name: &str| name.parse::<u32>().ok().map(i64::from);
    if let Some(numbers) =
        names.iter().map(|name| Some(vec![number(name)?])).collect::<Option<Vec<_>>>()
        && all.iter().all(|name| number(name).is_some())
    {
        return Ok(Labels { numbers, note: None });
    }
    if is_flat && context.has_every_video {
        all.extend(&names);
    }
    if let Some(name) = names.iter().find(|name| !all.contains(*name)) {
        return Err(needs_classes(&format!("the output has no class folder {name:?}")));
    }
    if all.iter().any(|name| number(name).is_some()) {
        return Err(needs_classes("some class folders are numbers and others are words"));
    }
    Ok(in_order(&names, all, "class folder"))
}

fn in_order(names: &[&str], all: BTreeSet<&str>, noun: &str) -> Labels {
    let order: HashMap<_, i64> = all.into_iter().zip(0..).collect();
    let note = format!(
        "{} got the numbers from 0 in the order of their names, so adding or dropping a class \
         changes the labels. --classes FILE fixes them",
        counted(order.len(), noun)
    );
    Labels { numbers: names.iter().map(|name| vec![order[name]]).collect(), note: Some(note) }
}
