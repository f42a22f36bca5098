//! Parameters' values as text.

use std::fmt::Display;
use std::ops::RangeInclusive;

use tensorwood_base::{Error, Result, error};

use super::choices::Worded;
use crate::{Device, Loss, Metric, Objective};

/// How one kind of value is read, checked and printed.
pub(super) trait Syntax<T> {
    /// Leaves `field` alone if it fails.
    fn parse(&self, name: &str, text: &str, field: &mut T) -> Result<()>;
    fn print(&self, value: &T) -> String;
}

fn refusal(name: &str, wanted: impl Display, text: &str) -> Error {
    error!("parameter `{name}` takes {wanted}, not `{text}`")
}

/// The items of a list, tuple or array as Python prints it, or of one with only commas.
pub(crate) fn items(text: &str) -> impl Iterator<Item = &str> {
    let is_punctuation = |c: char| c.is_whitespace() || "[](){},'\"".contains(c);
    text.split(is_punctuation).filter(move |item| !item.is_empty() && text != "None")
}

pub(super) fn flag(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    }
}

/// Tuning libraries hand out whole numbers as floats, so `6.0` counts.
fn integer(text: &str) -> Option<i128> {
    let whole_float = || text.parse().ok().filter(|x: &f64| x.fract() == 0.0).map(|x| x as i128);
    text.parse().ok().or_else(whole_float)
}

pub(super) struct Flag;

impl Syntax<bool> for Flag {
    fn parse(&self, name: &str, text: &str, field: &mut bool) -> Result<()> {
        *field = flag(text).ok_or_else(|| refusal(name, "true or false", text))?;
        Ok(())
    }

    fn print(&self, value: &bool) -> String {
        u8::from(*value).to_string()
    }
}

/// A range, and its description.
pub(super) struct Real(RangeInclusive<f32>, &'static str);

impl Real {
    pub const NOT_NEGATIVE: Self = Self(0.0..=f32::MAX, "a finite number from 0 up");
    pub const POSITIVE: Self = Self(f32::MIN_POSITIVE..=f32::MAX, "a finite number above 0");
    pub const SHARE: Self = Self(0.0..=1.0, "a number from 0 to 1");
    pub const POSITIVE_SHARE: Self = Self(f32::MIN_POSITIVE..=1.0, "a number above 0, up to 1");
    pub const ONE_TO_TWO: Self = Self(1.0..=2.0, "a number from 1 to 2");
}

impl Syntax<f32> for Real {
    fn parse(&self, name: &str, text: &str, field: &mut f32) -> Result<()> {
        let value = text.parse().ok().filter(|value| self.0.contains(value));
        *field = value.ok_or_else(|| refusal(name, self.1, text))?;
        Ok(())
    }

    fn print(&self, value: &f32) -> String {
        value.to_string()
    }
}

/// A value that is unset if its text is empty.
pub(super) struct Optional<S>(pub S);

impl<T: Default, S: Syntax<T>> Syntax<Option<T>> for Optional<S> {
    fn parse(&self, name: &str, text: &str, field: &mut Option<T>) -> Result<()> {
        let mut value = T::default();
        *field = if text.is_empty() {
            None
        } else {
            self.0.parse(name, text, &mut value).map(|()| Some(value))?
        };
        Ok(())
    }

    fn print(&self, value: &Option<T>) -> String {
        value.as_ref().map(|value| self.0.print(value)).unwrap_or_default()
    }
}

/// The least and the greatest value.
pub(super) struct Whole(pub usize, pub usize);

impl<T: TryFrom<i128> + Display> Syntax<T> for Whole {
    fn parse(&self, name: &str, text: &str, field: &mut T) -> Result<()> {
        let value = integer(text).filter(|value| (self.0 as i128..=self.1 as i128).contains(value));
        *field = value.and_then(|value| value.try_into().ok()).ok_or_else(|| {
            refusal(name, format_args!("a whole number from {} to {}", self.0, self.1), text)
        })?;
        Ok(())
    }

    fn print(&self, value: &T) -> String {
        value.to_string()
    }
}

/// Any 64 bits, signed or not.
pub(super) struct Seed;

impl Syntax<u64> for Seed {
    fn parse(&self, name: &str, text: &str, field: &mut u64) -> Result<()> {
        let seed = integer(text).filter(|seed| (i64::MIN.into()..=u64::MAX.into()).contains(seed));
        *field =
            seed.ok_or_else(|| refusal(name, "a whole number of at most 64 bits", text))? as u64;
        Ok(())
    }

    fn print(&self, value: &u64) -> String {
        value.to_string()
    }
}

/// A count, where scikit-learn's −1 means the same as 0.
pub(super) struct Threads;

impl Syntax<usize> for Threads {
    fn parse(&self, name: &str, text: &str, field: &mut usize) -> Result<()> {
        let threads = integer(text).and_then(|threads| threads.max(0).try_into().ok());
        *field = threads.ok_or_else(|| refusal(name, "a whole number", text))?;
        Ok(())
    }

    fn print(&self, value: &usize) -> String {
        value.to_string()
    }
}

pub(super) struct Choice<T: 'static>(pub &'static [(&'static str, T)]);

impl<T: Copy + PartialEq> Syntax<T> for Choice<T> {
    fn parse(&self, name: &str, text: &str, field: &mut T) -> Result<()> {
        (_, *field) = *self.0.iter().find(|(word, _)| *word == text).ok_or_else(|| {
            let words: Vec<_> = self.0.iter().map(|(word, _)| format!("`{word}`")).collect();
            refusal(name, words.join(" or "), text)
        })?;
        Ok(())
    }

    fn print(&self, value: &T) -> String {
        self.0.iter().filter(|(_, other)| other == value).map(|(word, _)| *word).take(1).collect()
    }
}

pub(super) struct Word;

impl<T: Worded> Syntax<T> for Word {
    fn parse(&self, name: &str, text: &str, field: &mut T) -> Result<()> {
        Choice(T::WORDS).parse(name, text, field)
    }

    fn print(&self, value: &T) -> String {
        Choice(T::WORDS).print(value)
    }
}

pub(super) struct Words;

impl<T: Worded + Default> Syntax<Vec<T>> for Words {
    fn parse(&self, name: &str, text: &str, field: &mut Vec<T>) -> Result<()> {
        let mut values = vec![T::default(); items(text).count()];
        items(text).zip(&mut values).try_for_each(|(item, value)| Word.parse(name, item, value))?;
        *field = values;
        Ok(())
    }

    fn print(&self, values: &Vec<T>) -> String {
        values.iter().map(|value| Word.print(value)).collect::<Vec<_>>().join(",")
    }
}

/// Numbers from 0 to 1 in ascending order, or one such number.
pub(super) struct Levels;

impl Syntax<Vec<f32>> for Levels {
    fn parse(&self, name: &str, text: &str, field: &mut Vec<f32>) -> Result<()> {
        let level = |item: &str| item.parse().ok().filter(|level| (0.0..=1.0).contains(level));
        let levels: Option<Vec<f32>> = items(text).map(level).collect();
        *field = levels
            .filter(|levels| levels.is_sorted())
            .ok_or_else(|| refusal(name, "numbers from 0 to 1, in ascending order", text))?;
        Ok(())
    }

    fn print(&self, value: &Vec<f32>) -> String {
        if value.is_empty() { String::new() } else { format!("{value:?}") }
    }
}

pub(super) struct Named;

impl Syntax<Objective> for Named {
    fn parse(&self, _: &str, text: &str, field: &mut Objective) -> Result<()> {
        *field = text.parse()?;
        Ok(())
    }

    fn print(&self, value: &Objective) -> String {
        value.to_string()
    }
}

/// A user's loss, or nothing.
pub(super) struct Formula;

impl Syntax<Option<Loss>> for Formula {
    fn parse(&self, _: &str, text: &str, field: &mut Option<Loss>) -> Result<()> {
        // The one that is there keeps what has been derived from it.
        if self.print(field) != text {
            *field = (!text.is_empty()).then(|| text.parse()).transpose()?;
        }
        Ok(())
    }

    fn print(&self, value: &Option<Loss>) -> String {
        value.as_ref().map(Loss::to_string).unwrap_or_default()
    }
}

/// A list that grows, and holds no metric twice.
pub(super) struct Metrics;

impl Syntax<Vec<Metric>> for Metrics {
    fn parse(&self, _: &str, text: &str, field: &mut Vec<Metric>) -> Result<()> {
        for metric in items(text).map(str::parse).collect::<Result<Vec<Metric>>>()? {
            if !field.contains(&metric) {
                field.push(metric);
            }
        }
        Ok(())
    }

    fn print(&self, value: &Vec<Metric>) -> String {
        value.iter().map(Metric::to_string).collect::<Vec<_>>().join(",")
    }
}

/// A number, a list of them, or nothing.
pub(super) struct Scores;

impl Syntax<Option<Vec<f32>>> for Scores {
    fn parse(&self, name: &str, text: &str, field: &mut Option<Vec<f32>>) -> Result<()> {
        let scores = items(text).map(|item| item.parse().ok().filter(|x: &f32| x.is_finite()));
        let scores: Option<Vec<_>> = scores.collect();
        let scores =
            scores.ok_or_else(|| refusal(name, "a finite number or a list of them", text))?;
        *field = (!scores.is_empty()).then_some(scores);
        Ok(())
    }

    fn print(&self, value: &Option<Vec<f32>>) -> String {
        match value.as_deref() {
            None => String::new(),
            Some([score]) => score.to_string(),
            Some(scores) => format!("{scores:?}"),
        }
    }
}

/// A list of −1, 0 and 1.
pub(super) struct Directions;

impl Syntax<Vec<i8>> for Directions {
    fn parse(&self, name: &str, text: &str, field: &mut Vec<i8>) -> Result<()> {
        let direction = |item| integer(item).filter(|way| way.abs() <= 1).map(|way| way as i8);
        let directions: Option<_> = items(text).map(direction).collect();
        *field = directions
            .ok_or_else(|| refusal(name, "a list of 1, 0 and -1, such as (1,0,-1)", text))?;
        Ok(())
    }

    fn print(&self, value: &Vec<i8>) -> String {
        if value.is_empty() { String::new() } else { format!("{value:?}") }
    }
}

/// A list of lists of columns' numbers.
pub(super) struct Groups;

impl Syntax<Vec<Vec<u32>>> for Groups {
    fn parse(&self, name: &str, text: &str, field: &mut Vec<Vec<u32>>) -> Result<()> {
        let group = |part| items(part).map(|item| item.parse().ok()).collect::<Option<Vec<u32>>>();
        let groups = text.split([']', ')']).map(group).filter(|group| *group != Some(Vec::new()));
        let groups: Option<_> = groups.collect();
        *field = groups.ok_or_else(|| {
            refusal(name, "lists of columns' numbers, such as [[0,1],[2,3]]", text)
        })?;
        Ok(())
    }

    fn print(&self, value: &Vec<Vec<u32>>) -> String {
        if value.is_empty() { String::new() } else { format!("{value:?}") }
    }
}

pub(super) struct Place;

impl Syntax<Device> for Place {
    fn parse(&self, name: &str, text: &str, field: &mut Device) -> Result<()> {
        let device = match text.split_once(':').unwrap_or((text, "0")) {
            ("cuda" | "gpu", ordinal) => ordinal.parse().ok().map(Device::Cuda),
            _ => (text == "cpu").then_some(Device::Cpu),
        };
        *field =
            device.ok_or_else(|| refusal(name, "`cpu`, `cuda` or a GPU such as `cuda:1`", text))?;
        Ok(())
    }

    fn print(&self, value: &Device) -> String {
        value.to_string()
    }
}
