//! Universal Binary JSON. XGBoost reads only lengths of eight bytes, and only objects that end in
//! a brace, so that is what is written.

use std::borrow::Cow;

use tensorwood_base::{Error, Result, ensure, error, memory};

use super::value::{DEEPEST, Element, Numbers, Value, width};

/// Room is made for up to this many items on the word of a count.
const TRUSTED_COUNT: usize = 1 << 14;

pub(super) fn write(value: &Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.push(b'Z'),
        Value::Bool(value) => out.push(if *value { b'T' } else { b'F' }),
        Value::Integer(value) => match i8::try_from(*value) {
            Ok(small) => out.extend([i8::MARKER, small as u8]),
            Err(_) => write_marked(i64::MARKER, &value.to_be_bytes(), out),
        },
        Value::Float(value) => write_marked(f32::MARKER, &value.to_be_bytes(), out),
        Value::Text(text) => {
            write_length(b"S", text.len(), out);
            out.extend_from_slice(text.as_bytes());
        }
        Value::Numbers(Numbers { marker, bytes }) => {
            write_length(
                &[b'[', b'$', *marker, b'#'],
                bytes.len() / width(*marker).unwrap_or(1),
                out,
            );
            out.extend_from_slice(bytes);
        }
        Value::List(items) => {
            write_length(b"[#", items.len(), out);
            items.iter().for_each(|item| write(item, out));
        }
        Value::Gap(items, place) => {
            write_length(b"[#", *items, out);
            place.get_or_init(|| out.len());
        }
        Value::Object(fields) => {
            out.push(b'{');
            for (key, value) in fields {
                write_length(b"", key.len(), out);
                out.extend_from_slice(key.as_bytes());
                write(value, out);
            }
            out.push(b'}');
        }
    }
}

#[inline]
fn write_length(prefix: &[u8], length: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(prefix);
    write_marked(i64::MARKER, &(length as i64).to_be_bytes(), out);
}

#[inline]
fn write_marked(marker: u8, bytes: &[u8], out: &mut Vec<u8>) {
    out.push(marker);
    out.extend_from_slice(bytes);
}

pub(super) fn read(bytes: &[u8]) -> Result<Value<'_>> {
    // What is made of it takes at least as much again.
    memory::check(bytes.len(), 1, "the file's contents")?;
    let mut reader = Reader { size: bytes.len(), rest: bytes };
    let value = reader.value(0)?;
    if reader.rest.is_empty() { Ok(value) } else { Err(reader.expected("the end")) }
}

struct Reader<'a> {
    size: usize,
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    fn expected(&self, wanted: &str) -> Error {
        let at = self.size - self.rest.len();
        error!("the model is not valid UBJSON: expected {wanted} near byte {at}")
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..count).ok_or_else(|| error!("the model is cut short"))
    }

    fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    fn eat(&mut self, byte: u8) -> bool {
        self.rest.first() == Some(&byte) && self.rest.split_off_first().is_some()
    }

    fn value(&mut self, depth: usize) -> Result<Value<'a>> {
        ensure!(depth < DEEPEST, "the model nests more than {DEEPEST} levels deep");
        Ok(match self.byte()? {
            b'{' => Value::Object(
                self.sequence(b'}', |reader| Ok((reader.string()?, reader.value(depth + 1)?)))?,
            ),
            b'[' if self.eat(b'$') => {
                let marker = self.byte()?;
                if self.byte()? != b'#' {
                    return Err(self.expected("a count"));
                }
                let count = self.length()?;
                Value::Numbers(self.numbers(marker, count)?)
            }
            b'[' => Value::List(self.sequence(b']', |reader| reader.value(depth + 1))?),
            b'S' => Value::Text(self.string()?),
            b'Z' => Value::Null,
            b'T' => Value::Bool(true),
            b'F' => Value::Bool(false),
            marker @ (f32::MARKER | f64::MARKER) => {
                Value::Float(self.numbers(marker, 1)?.floats()[0])
            }
            marker => Value::Integer(self.integer(marker)?),
        })
    }

    /// Items up to their count or to `end`. Memory grows with what is there, not what is claimed.
    fn sequence<T>(&mut self, end: u8, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let count = self.eat(b'#').then(|| self.length()).transpose()?;
        let mut items = Vec::with_capacity(count.unwrap_or(0).min(TRUSTED_COUNT));
        while count.map_or_else(|| !self.eat(end), |count| items.len() < count) {
            memory::reserve(&mut items, 1, "the model")?;
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn numbers(&mut self, marker: u8, count: usize) -> Result<Numbers<'a>> {
        let width = width(marker).ok_or_else(|| self.expected("a type"))?;
        Ok(Numbers { marker, bytes: self.take(count.saturating_mul(width))?.into() })
    }

    fn integer(&mut self, marker: u8) -> Result<i64> {
        let bytes = match marker {
            u8::MARKER => return self.byte().map(i64::from),
            i8::MARKER | i16::MARKER | i32::MARKER | i64::MARKER => self.numbers(marker, 1)?.bytes,
            _ => return Err(self.expected("a type")),
        };
        let sign = i64::from(bytes[0] as i8 >> 7);
        Ok(bytes.iter().fold(sign, |value, &byte| value << 8 | i64::from(byte)))
    }

    #[inline]
    fn length(&mut self) -> Result<usize> {
        // Every length that XGBoost writes has this form.
        let length =
            if let Some(([i64::MARKER, bytes @ ..], rest)) = self.rest.split_first_chunk::<9>() {
                self.rest = rest;
                i64::from_be_bytes(*bytes)
            } else {
                let marker = self.byte()?;
                self.integer(marker)?
            };
        length.try_into().map_err(|_| self.expected("a length"))
    }

    fn string(&mut self) -> Result<Cow<'a, str>> {
        let length = self.length()?;
        str::from_utf8(self.take(length)?).map(Cow::from).map_err(|_| self.expected("UTF-8"))
    }
}
