//! Numbers as strings, and back.

use std::fmt::Write;
use std::str::FromStr;

use tensorwood_base::{Result, bail, ensure, error};

use super::{MaybeText, StringsBuilder};
use crate::{Buffer, DType, Element, Scalar, Tensor, op, with_element};

/// The most digits or padding that can be asked for.
const WIDEST: i64 = 1024;

/// The number that each string spells, by default as float32. Spaces around it are allowed.
#[op("strings.to_number", text)]
fn strings_to_number(input: &Tensor, out_type: Option<DType>) -> Result<Tensor> {
    match out_type.unwrap_or(DType::F32) {
        DType::F32 => parse::<f32>(input),
        DType::F64 => parse::<f64>(input),
        DType::I32 => parse::<i32>(input),
        DType::I64 => parse::<i64>(input),
        DType::U32 => parse::<u32>(input),
        DType::U64 => parse::<u64>(input),
        other => bail!(Type: "`out_type` is a float or an integer of 32 or 64 bits, not {other}"),
    }
}

fn parse<T: Element + FromStr>(input: &Tensor) -> Result<Tensor> {
    let mut out = Buffer::<T>::new(input.numel())?;
    for (at, (out, string)) in out.iter_mut().zip(input.strings()?.iter()).enumerate() {
        *out = str::from_utf8(string)
            .ok()
            .and_then(|text| text.trim_ascii().parse().ok())
            .ok_or_else(|| {
                let text = String::from_utf8_lossy(&string[..string.len().min(60)]);
                error!(
                    "string {at}, {text:?}, is not a number that {} holds; replace it first",
                    T::DTYPE
                )
            })?;
    }
    Ok(out.into_tensor(input.shape()))
}

/// Each element as a string. Floats get `precision` digits after the point, by default 6. Numbers
/// are padded to `width` with `fill`, which is a space or "0".
#[op("strings.as_string", text)]
fn strings_as_string(
    input: &Tensor,
    #[or(-1)] precision: i64,
    #[or(false)] scientific: bool,
    #[keyword]
    #[or(-1)]
    width: i64,
    #[or("")] fill: &str,
) -> Result<Tensor> {
    let dtype = input.dtype();
    ensure!(
        dtype.is_float() || precision < 0 && !scientific,
        "`precision` and `scientific` are for floats, not {dtype}"
    );
    ensure!(
        dtype.is_float() || dtype.is_integer() || width < 0,
        "`width` is for numbers, not {dtype}"
    );
    ensure!(precision.max(width) <= WIDEST, "`precision` and `width` are at most {WIDEST}");
    ensure!(matches!(fill, "" | " " | "0"), "`fill` is a space or \"0\", not {fill:?}");
    if input.is_text() {
        return input.duplicate();
    }
    let (precision, width) = (usize::try_from(precision).unwrap_or(6), width.max(0) as usize);
    let (mut builder, mut text) = (StringsBuilder::default(), String::new());
    let mut push = |number: Scalar| {
        text.clear();
        let _cannot_fail = match number {
            Scalar::Bool(truth) => write!(text, "{truth}"),
            Scalar::Int(bits) if dtype == DType::U64 => write!(text, "{}", bits.cast_unsigned()),
            Scalar::Int(number) => write!(text, "{number}"),
            Scalar::Float(number) if number.is_nan() => write!(text, "nan"),
            Scalar::Float(number) if scientific && number.is_finite() => {
                write!(text, "{}", crate::format::scientific(number, precision))
            }
            Scalar::Float(number) => write!(text, "{number:.precision$}"),
        };
        let has_zeros = fill == "0" && number.to_f64().is_finite();
        let (at, pad) =
            if has_zeros { (usize::from(text.starts_with('-')), "0") } else { (0, " ") };
        text.insert_str(at, &pad.repeat(width.saturating_sub(text.len())));
        builder.push(text.as_bytes())
    };
    with_element!(dtype, T => input.values::<T>()?.iter().try_for_each(|x| push(x.to_scalar())))?;
    builder.finish(input.shape())
}
