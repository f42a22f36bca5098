//! JSON that XGBoost reads, and its dialect of JSON: with bare `NaN` and `Infinity`, and with a
//! stray `\u` wherever a name holds those two characters.

use std::borrow::Cow;

use tensorwood_base::{Error, Result, ensure, error, memory};

use super::value::{DEEPEST, Element, Value};

const ESCAPES: [(u8, char); 8] = [
    (b'"', '"'),
    (b'\\', '\\'),
    (b'n', '\n'),
    (b'r', '\r'),
    (b't', '\t'),
    // XGBoost does not read the rest.
    (b'b', '\u{8}'),
    (b'f', '\u{c}'),
    (b'/', '/'),
];

pub(super) fn write(value: &Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.extend(b"null"),
        Value::Bool(value) => out.extend(value.to_string().as_bytes()),
        Value::Integer(value) => write_integer(*value, out),
        Value::Float(value) => write_float(*value, out),
        Value::Text(text) => write_text(text, out),
        Value::Numbers(numbers) => match numbers.integers() {
            Some(integers) => write_all(b"[]", integers, write_integer, out),
            None => write_all(b"[]", numbers.floats(), write_float, out),
        },
        Value::List(items) => write_all(b"[]", items, write, out),
        Value::Gap(_, place) => {
            place.get_or_init(|| out.len() + 1);
            out.extend(b"[]");
        }
        Value::Object(fields) => {
            let write_field = |(key, value): &(Cow<'_, str>, _), out: &mut Vec<u8>| {
                write_text(key, out);
                out.push(b':');
                write(value, out);
            };
            write_all(b"{}", fields, write_field, out);
        }
    }
}

pub(super) fn to_string(value: &Value<'_>) -> String {
    let mut bytes = Vec::new();
    write(value, &mut bytes);
    String::from_utf8(bytes).expect("JSON is text")
}

fn write_all<T>(
    brackets: &[u8; 2],
    items: impl IntoIterator<Item = T>,
    write: impl Fn(T, &mut Vec<u8>),
    out: &mut Vec<u8>,
) {
    out.push(brackets[0]);
    for item in items {
        write(item, out);
        out.push(b',');
    }
    out.pop_if(|last| *last == b',');
    out.push(brackets[1]);
}

fn write_integer(value: i64, out: &mut Vec<u8>) {
    match value {
        // A tree is mostly these.
        0..=9 => out.push(b'0' + value as u8),
        -1 => out.extend(b"-1"),
        _ => out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
    }
}

/// Always with a point or an exponent, which XGBoost needs.
fn write_float(value: f32, out: &mut Vec<u8>) {
    match value {
        // These are valid JSON, unlike `Infinity`, and round to it.
        f32::INFINITY => out.extend(b"1e39"),
        f32::NEG_INFINITY => out.extend(b"-1e39"),
        _ if value.to_bits() == 0 => out.extend(b"0.0"),
        _ => out.extend_from_slice(zmij::Buffer::new().format(value).as_bytes()),
    }
}

fn write_text(text: &str, out: &mut Vec<u8>) {
    out.push(b'"');
    let plain =
        text.bytes().take_while(|&byte| byte >= b' ' && byte != b'"' && byte != b'\\').count();
    out.extend_from_slice(&text.as_bytes()[..plain]);
    for byte in text.bytes().skip(plain) {
        match ESCAPES[..5].iter().find(|(_, meaning)| *meaning == char::from(byte)) {
            Some(&(letter, _)) => out.extend([b'\\', letter]),
            None if byte < b' ' => out.extend(format!("\\u{byte:04x}").as_bytes()),
            None => out.push(byte),
        }
    }
    out.push(b'"');
}

pub(super) fn read(bytes: &[u8]) -> Result<Value<'_>> {
    let text = str::from_utf8(bytes).map_err(|cause| error!("the model is damaged: {cause}"))?;
    memory::check(bytes.len(), 1, "the model")?;
    let mut reader = Reader { text, at: 0 };
    let value = reader.value(0)?;
    if reader.peek().is_some() { Err(reader.expected("the end")) } else { Ok(value) }
}

struct Reader<'a> {
    text: &'a str,
    /// Always at the start of a character.
    at: usize,
}

impl<'a> Reader<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    fn expected(&self, wanted: &str) -> Error {
        if self.rest().is_empty() {
            return error!("the model is cut short");
        }
        error!("the model is not valid JSON: expected {wanted} at byte {}", self.at)
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        self.at = self.text.len() - self.rest().trim_ascii_start().len();
        self.rest().first().copied()
    }

    fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.at += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, byte: u8) -> Result<()> {
        if self.eat(byte) { Ok(()) } else { Err(self.expected(&format!("`{}`", char::from(byte)))) }
    }

    fn value(&mut self, depth: usize) -> Result<Value<'a>> {
        ensure!(depth < DEEPEST, "the model nests more than {DEEPEST} levels deep");
        if self.eat(b'{') {
            let field = |reader: &mut Self| {
                let key = reader.string()?;
                reader.expect(b':')?;
                Ok((key, reader.value(depth + 1)?))
            };
            self.sequence(b'}', field).map(Value::Object)
        } else if self.eat(b'[') {
            let numbers = (self.numbers(|reader| reader.integer()?.try_into().ok() as Option<i32>))
                .or_else(|| self.numbers(Self::integer))
                .or_else(|| self.numbers(Self::float));
            numbers.map_or_else(
                || self.sequence(b']', |reader| reader.value(depth + 1)).map(Value::List),
                Ok,
            )
        } else if self.peek() == Some(b'"') {
            self.string().map(Value::Text)
        } else {
            match self.word() {
                "null" => Ok(Value::Null),
                "true" => Ok(Value::Bool(true)),
                "false" => Ok(Value::Bool(false)),
                word => (word.parse().map(Value::Integer))
                    .or_else(|_| word.parse().map(Value::Float))
                    .map_err(|_| self.expected("a value")),
            }
        }
    }

    fn sequence<T>(&mut self, end: u8, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            if !items.is_empty() {
                self.expect(b',')?;
            }
            memory::reserve(&mut items, 1, "the model")?;
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// The rest of an array, if it holds only what `number` reads. If not, nothing is consumed.
    fn numbers<T: Element>(
        &mut self,
        number: impl Fn(&mut Self) -> Option<T>,
    ) -> Option<Value<'a>> {
        let mut ahead = Self { ..*self };
        let mut values = Vec::new();
        loop {
            ahead.peek()?;
            values.push(number(&mut ahead)?);
            if !ahead.eat(b',') {
                break;
            }
        }
        ahead.eat(b']').then(|| {
            *self = ahead;
            Value::numbers(values)
        })
    }

    /// The digits at the start of a number.
    fn integer(&mut self) -> Option<i64> {
        let is_negative = self.rest().first() == Some(&b'-');
        self.at += usize::from(is_negative);
        let start = self.at;
        // Counting down reaches `i64::MIN`.
        let mut negated = 0_i64;
        while let Some(digit @ b'0'..=b'9') = self.text.as_bytes().get(self.at) {
            negated = negated.checked_mul(10)?.checked_sub((digit - b'0').into())?;
            self.at += 1;
        }
        if is_negative { Some(negated) } else { negated.checked_neg() }.filter(|_| self.at > start)
    }

    fn float(&mut self) -> Option<f32> {
        self.word().parse().ok()
    }

    /// A number or a keyword.
    fn word(&mut self) -> &'a str {
        let is_part = |byte: &&u8| matches!(byte, b'+' | b'-'..=b'9' | b'A'..=b'Z' | b'a'..=b'z');
        let start = self.at;
        self.at += self.rest().iter().take_while(is_part).count();
        &self.text[start..self.at]
    }

    fn string(&mut self) -> Result<Cow<'a, str>> {
        self.expect(b'"')?;
        let mut string = Cow::Borrowed("");
        loop {
            let start = self.at;
            self.at += self.rest().iter().take_while(|byte| !matches!(byte, b'"' | b'\\')).count();
            string += &self.text[start..self.at];
            if self.rest().first() != Some(&b'\\') {
                return self.expect(b'"').map(|()| string);
            }
            self.at += 1;
            string.to_mut().push(self.escape()?);
        }
    }

    /// What follows a backslash.
    fn escape(&mut self) -> Result<char> {
        let letter = self.rest().first();
        if letter == Some(&b'u') {
            let unit = |skip: usize| {
                let digits = self.text.get(self.at - 1 + skip..)?.strip_prefix("\\u")?.get(..4)?;
                u16::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
            };
            let units = [0, 6].into_iter().map_while(unit);
            let Some(Ok(character)) = char::decode_utf16(units).next() else { return Ok('\\') };
            self.at += 6 * character.len_utf16() - 1;
            return Ok(character);
        }
        let known = ESCAPES.iter().find(|(known, _)| Some(known) == letter);
        let (_, meaning) = known.ok_or_else(|| self.expected("an escape"))?;
        self.at += 1;
        Ok(*meaning)
    }
}
