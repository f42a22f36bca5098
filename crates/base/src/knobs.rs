//! Named, documented, typed settings that hold for the whole process.
//!
//! ```
//! use tensorwood_base::knobs;
//!
//! let guard = knobs::patch("threads", 1)?;
//! assert_eq!(knobs::get("threads")?, 1.into());
//! drop(guard);
//! # Ok::<(), tensorwood_base::Error>(())
//! ```
//!
//! Nothing here takes a lock, so knobs also work in the child of a `fork`.

use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use arc_swap::ArcSwap;

use crate::{Error, ErrorKind, Result, bail, ensure, suggestion};

/// The value of a knob.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// On or off.
    Bool(bool),
    /// A whole number.
    Integer(i64),
    /// One of a list of words.
    Choice(Arc<str>),
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Self::Integer(value)
    }
}

impl From<&str> for Value {
    fn from(value: &str) -> Self {
        Self::Choice(value.into())
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::Choice(value) => write!(f, "\"{value}\""),
        }
    }
}

/// The values that a knob accepts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// True or false.
    Bool,
    /// The integers in a range.
    Integer(RangeInclusive<i64>),
    /// These words.
    Choice(Vec<String>),
}

impl Kind {
    fn check(&self, name: &str, value: Value) -> Result<Value> {
        let kind = match (self, &value) {
            (Self::Bool, Value::Bool(_)) => return Ok(value),
            (Self::Integer(range), Value::Integer(n)) if range.contains(n) => return Ok(value),
            (Self::Choice(words), Value::Choice(word)) if words.iter().any(|w| **w == **word) => {
                return Ok(value);
            }
            (Self::Integer(_), Value::Integer(_)) | (Self::Choice(_), Value::Choice(_)) => {
                ErrorKind::Value
            }
            _ => ErrorKind::Type,
        };
        Err(Error::new(kind, format!("knob `{name}` takes {self}, not {value}")))
    }

    fn parse(&self, text: &str) -> Value {
        match (self, text.to_lowercase().as_str()) {
            (Self::Bool, "1" | "true" | "on" | "yes") => true.into(),
            (Self::Bool, "0" | "false" | "off" | "no") => false.into(),
            (Self::Integer(_), _) => text.parse().map_or_else(|_| text.into(), Value::Integer),
            (Self::Choice(words), lower) if !words.iter().any(|word| word == text) => lower.into(),
            _ => text.into(),
        }
    }
}

impl Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("true or false"),
            Self::Integer(range) if *range == (i64::MIN..=i64::MAX) => f.write_str("an integer"),
            Self::Integer(range) => {
                write!(f, "an integer from {} to {}", range.start(), range.end())
            }
            Self::Choice(words) => write!(f, "one of \"{}\"", words.join("\", \"")),
        }
    }
}

/// One setting.
#[derive(Debug)]
pub struct Knob {
    /// Lower-case letters, digits and underscores.
    pub name: String,
    /// What it does.
    pub doc: String,
    /// The values that it accepts.
    pub kind: Kind,
    /// Its value when neither the environment nor a patch gives one.
    pub default: Value,
    /// The default or the environment's value. A bad variable fails each call that needs the knob.
    original: Result<Value>,
    /// Live patches with their guards' ids, oldest first.
    patches: ArcSwap<Vec<(u64, Value)>>,
}

impl Knob {
    fn new(name: &str, kind: Kind, default: Value, doc: &str) -> Arc<Self> {
        let variable = format!("TENSORWOOD_{}", name.to_uppercase());
        let text = std::env::var_os(&variable).unwrap_or_default();
        let original = match text.to_string_lossy().trim() {
            "" => Ok(default.clone()),
            text => kind.check(name, kind.parse(text)).map_err(|error| error.context(variable)),
        };
        let patches = ArcSwap::default();
        Arc::new(Self { name: name.into(), doc: doc.into(), kind, default, original, patches })
    }

    /// The newest live patch, or else the original value.
    ///
    /// # Errors
    ///
    /// If the value would come from an environment variable that the knob does not accept.
    pub fn get(&self) -> Result<Value> {
        self.patches.load().last().map_or_else(|| self.original.clone(), |(_, v)| Ok(v.clone()))
    }
}

pub(crate) static THREADS: LazyLock<Arc<Knob>> = LazyLock::new(|| {
    let doc = "Threads for a call that names no number; 0 is one for each usable CPU.";
    Knob::new("threads", Kind::Integer(0..=1024), 0.into(), doc)
});

pub(crate) static SIMD: LazyLock<Arc<Knob>> = LazyLock::new(|| {
    let doc = "The widest vector instructions to use. Results do not depend on it.";
    let levels = ["auto", "avx2", "scalar"].map(String::from).into();
    Knob::new("simd", Kind::Choice(levels), "auto".into(), doc)
});

static REGISTRY: LazyLock<ArcSwap<Vec<Arc<Knob>>>> =
    LazyLock::new(|| ArcSwap::from_pointee(vec![THREADS.clone(), SIMD.clone()]));

static CHANGES: AtomicU64 = AtomicU64::new(0);

/// How many patches have begun or ended. What was read from knobs holds until this grows.
#[inline]
pub fn changes() -> u64 {
    CHANGES.load(Ordering::Acquire)
}

/// Adds a knob, whose first value comes from `TENSORWOOD_<NAME>` if that is set.
///
/// Registering the same knob again returns it, so that a module can be loaded twice.
///
/// # Errors
///
/// If the name is malformed or belongs to a different knob, or if `kind` does not accept the
/// default or the environment's value.
pub fn register(name: &str, kind: Kind, default: impl Into<Value>, doc: &str) -> Result<Arc<Knob>> {
    let allowed = |c| matches!(c, 'a'..='z' | '0'..='9' | '_');
    ensure!(
        !name.is_empty() && name.chars().all(allowed),
        "a knob's name is made of lower-case letters, digits and underscores, unlike `{name}`"
    );
    let default = kind.check(name, default.into())?;
    let new = Knob::new(name, kind, default, doc);
    new.get()?;
    REGISTRY.rcu(|knobs| {
        let is_taken = knobs.iter().any(|knob| knob.name == name);
        knobs.iter().chain((!is_taken).then_some(&new)).cloned().collect::<Vec<_>>()
    });
    let knob = find(name)?;
    if (&knob.kind, &knob.default) != (&new.kind, &new.default) {
        bail!("knob `{name}` exists, with another type or default; choose another name");
    }
    Ok(knob)
}

/// Every knob, in the order of registration.
pub fn describe() -> Vec<Arc<Knob>> {
    REGISTRY.load().to_vec()
}

fn find(name: &str) -> Result<Arc<Knob>> {
    let knobs = REGISTRY.load();
    knobs.iter().find(|knob| knob.name == name).cloned().ok_or_else(|| {
        let hint = suggestion(name, knobs.iter().map(|knob| knob.name.as_str()));
        Error::new(ErrorKind::Name, format!("there is no knob `{name}`{hint}"))
    })
}

/// The value of the knob called `name`.
///
/// # Errors
///
/// If there is no such knob, or as [`Knob::get`].
pub fn get(name: &str) -> Result<Value> {
    find(name)?.get()
}

/// Sets a knob for every thread, until the guard is dropped. The newest live patch wins.
///
/// # Errors
///
/// If there is no such knob or it does not accept the value. Nothing changes then.
pub fn patch(name: &str, value: impl Into<Value>) -> Result<Guard> {
    static NEXT_ID: AtomicU64 = AtomicU64::new(0);

    let knob = find(name)?;
    let value = knob.kind.check(name, value.into())?;
    let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
    knob.patches.rcu(|patches| [patches.as_slice(), &[(id, value.clone())]].concat());
    CHANGES.fetch_add(1, Ordering::Release);
    Ok(Guard { knob, id })
}

/// Keeps a [`patch`] alive. Guards may be dropped in any order and on any thread.
#[derive(Debug)]
#[must_use = "the patch ends when its guard is dropped"]
pub struct Guard {
    knob: Arc<Knob>,
    id: u64,
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.knob.patches.rcu(|patches| {
            patches.iter().filter(|(id, _)| *id != self.id).cloned().collect::<Vec<_>>()
        });
        CHANGES.fetch_add(1, Ordering::Release);
    }
}
