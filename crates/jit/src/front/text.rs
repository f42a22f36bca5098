//! Making strings.

use super::{Arguments, Checked, Checker, Term, refuse};
use crate::Type;

impl Checker {
    /// `str(term)` or `repr(term)`.
    pub(super) fn text(&mut self, conversion: &str, term: Term) -> Checked {
        let operands = vec![term];
        if conversion == "str" && self.fits(&operands[0], &Type::Str) {
            Ok(operands[0].clone())
        } else if let Some(text) = self.special(conversion, &operands)? {
            Ok(text)
        } else if operands[0].is_known() {
            Ok(self.host.evaluate(conversion, &operands)?)
        } else {
            self.apply(conversion, operands)
        }
    }

    pub(super) fn concatenate(&mut self, mut parts: Vec<Term>) -> Checked {
        match parts.len() {
            0 => Ok(Term::of("")),
            1 => Ok(parts.remove(0)),
            _ => self.apply("concat", parts),
        }
    }

    /// One field of an f-string.
    pub(super) fn formatted(
        &mut self,
        mut value: Term,
        conversion: Option<&str>,
        format: Term,
    ) -> Checked {
        if let Some(conversion) = conversion {
            value = self.text(conversion, value)?;
        }
        if !format.is_none() {
            self.apply("format", vec![value, format])
        } else if self.is_tensor(&value) {
            self.apply("format", vec![value, Term::of("")])
        } else {
            self.text("str", value)
        }
    }

    /// `template.format(...)`
    pub(super) fn fill_in(&mut self, template: &str, arguments: Arguments) -> Checked {
        let fields = self.host.evaluate("fields", &[Term::of(template)])?;
        let (mut parts, mut next) = (Vec::new(), 0..);
        for field in fields.parts() {
            let Ok([text, name, format, conversion]) = <[_; 4]>::try_from(field.parts()) else {
                continue;
            };
            parts.push(text);
            let Some(name) = name.as_str() else { continue };
            let value = match if name.is_empty() { next.next() } else { name.parse().ok() } {
                Some(at) => arguments.positional.get::<usize>(at),
                None => {
                    arguments.keywords.iter().find(|(word, _)| word == name).map(|(_, value)| value)
                }
            };
            let Some(value) = value else {
                refuse!(
                    "format() has no argument for `{{{name}}}`; an f-string takes any expression"
                );
            };
            let conversion =
                conversion.as_str().map(|letter| if letter == "s" { "str" } else { "repr" });
            let format = if format.as_str() == Some("") { Term::NONE } else { format };
            parts.push(self.formatted(value.clone(), conversion, format)?);
        }
        self.concatenate(parts)
    }

    /// `print(...)`, as one line.
    pub(super) fn line(&mut self, mut arguments: Arguments) -> Checked {
        let (separator, mut parts) = (arguments.take("sep").unwrap_or(Term::of(" ")), Vec::new());
        for term in arguments.plain("print")? {
            parts.extend((!parts.is_empty()).then(|| separator.clone()));
            parts.push(self.text("str", term)?);
        }
        self.concatenate(parts)
    }
}
