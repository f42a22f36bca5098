//! Numbers in nested lists, as a tensor.

use numpy::PyUntypedArrayMethods;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyFloat, PyInt, PyList, PySequence, PyString, PyTuple};
use tensorwood::tensor::layout::MAX_DIMS;
use tensorwood::tensor::{Buffer, DType, Dims, Scalar, Tensor, layout};

use super::value::{as_a, as_tensor, exactly, to_scalar};
use super::{MANY, TensorError, TensorTypeError, construct, exception, run, type_name};

/// A new tensor from a number, or from sequences of numbers and arrays.
pub fn read(data: &Bound<'_, PyAny>, dtype: Option<DType>) -> PyResult<Tensor> {
    let shape = first_shape(data)?;
    let words = layout::count(&shape).and_then(Buffer::new).map_err(exception)?;
    let mut reader = Reader {
        words,
        filled: 0,
        holds_floats: dtype.is_some_and(DType::is_float),
        wanted: dtype,
        found: None,
        overflow: None,
    };
    reader.node(data, &shape, 0)?;

    let dtype = dtype.or(reader.found).unwrap_or_else(DType::default_float);
    if let Some(number) = reader.overflow.filter(|_| !dtype.is_float()) {
        return Err(too_large(number, dtype));
    }
    let held = match dtype {
        _ if reader.holds_floats => DType::F64,
        DType::U64 => DType::U64,
        _ => DType::I64,
    };
    let words = reader.words;
    run(data.py(), words.len() >= MANY, || words.into_dtype(held, &shape).to(dtype))
}

/// Whether `object` is a list, a number or a text. Asking those for `__array__` is slow or wrong.
pub fn is_plain(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    Ok(object.is_instance_of::<PyList>()
        || object.is_instance_of::<PyTuple>()
        || object.is_instance_of::<PyInt>()
        || object.is_instance_of::<PyFloat>()
        || object.is_instance_of::<PyString>()
        || object.is_instance_of::<PyBytes>()
        || super::numpy::scalar_dtype(object)?.is_some())
}

/// What stands at one place in the nesting.
enum Node<'py> {
    List(Bound<'py, PyList>),
    Tuple(Bound<'py, PyTuple>),
    Array(Bound<'py, numpy::PyUntypedArray>),
    Number,
}

impl<'py> Node<'py> {
    fn of(object: &Bound<'py, PyAny>) -> PyResult<Self> {
        Ok(if let Some(list) = as_a::<PyList>(object) {
            Self::List(list.clone())
        } else if let Some(tuple) = as_a::<PyTuple>(object) {
            Self::Tuple(tuple.clone())
        } else if is_plain(object)? || as_tensor(object).is_some() {
            Self::Number
        } else if let Some(array) = super::numpy::as_array(object)? {
            Self::Array(array)
        } else if let Ok(sequence) = object.cast::<PySequence>() {
            Self::List(sequence.to_list()?)
        } else {
            Self::Number
        })
    }
}

/// The shape that the first element of each level implies.
fn first_shape(data: &Bound<'_, PyAny>) -> PyResult<Dims> {
    let (mut shape, mut next) = (Dims::new(), Some(data.clone()));
    while let Some(object) = next.take() {
        let (length, first) = match Node::of(&object)? {
            Node::List(list) => (list.len(), list.iter().next()),
            Node::Tuple(tuple) => (tuple.len(), tuple.iter().next()),
            Node::Array(array) => {
                shape.extend_from_slice(array.shape());
                break;
            }
            Node::Number => break,
        };
        if shape.len() == MAX_DIMS {
            return Err(TensorError::new_err(format!(
                "the data has more than {MAX_DIMS} dimensions; does a list contain itself?"
            )));
        }
        shape.push(length);
        next = first;
    }
    Ok(shape)
}

/// Reads the data in one pass, though its dtype is known only at the end.
struct Reader {
    /// Integers, until `holds_floats` makes them the bits of `f64`s.
    words: Buffer<i64>,
    filled: usize,
    holds_floats: bool,
    wanted: Option<DType>,
    /// What the types so far promote to.
    found: Option<DType>,
    /// The first integer past 64 bits, which is an error unless a float turns up.
    overflow: Option<String>,
}

impl Reader {
    /// Reads `object`, which must have the shape `shape[depth..]`.
    fn node(&mut self, object: &Bound<'_, PyAny>, shape: &[usize], depth: usize) -> PyResult<()> {
        let rest = &shape[depth..];
        let found = match Node::of(object)? {
            Node::List(list) if rest.first() == Some(&list.len()) => {
                return self.row(list.iter(), shape, depth);
            }
            Node::Tuple(tuple) if rest.first() == Some(&tuple.len()) => {
                return self.row(tuple.iter(), shape, depth);
            }
            Node::Array(array) if array.shape() == rest => {
                return self.block(&construct::from_array(&array)?.0);
            }
            Node::Number if rest.is_empty() => return self.number(object),
            Node::List(list) => format!("a sequence of length {}", list.len()),
            Node::Tuple(tuple) => format!("a sequence of length {}", tuple.len()),
            Node::Array(array) => format!("an array of shape {:?}", array.shape()),
            Node::Number => format!("one {}", type_name(object)),
        };
        Err(TensorError::new_err(format!(
            "the data is ragged: its first elements imply the shape {shape:?}, but dimension \
             {depth} has {found}; pad the rows to one length"
        )))
    }

    fn row<'py>(
        &mut self,
        items: impl Iterator<Item = Bound<'py, PyAny>>,
        shape: &[usize],
        depth: usize,
    ) -> PyResult<()> {
        let (holds_numbers, float) = (depth + 1 == shape.len(), DType::default_float());
        let mut count = 0;
        for item in items.take(shape[depth]) {
            count += 1;
            if holds_numbers && let Some(number) = exactly::<PyFloat>(&item) {
                self.note(float)?;
                self.push_float(number.value())?;
            } else if holds_numbers && item.is_exact_instance_of::<PyInt>() {
                self.note(DType::I64)?;
                self.push_integer(&item)?;
            } else {
                self.node(&item, shape, depth + 1)?;
            }
        }
        if count < shape[depth] {
            return Err(TensorError::new_err("a list shrank while it was read"));
        }
        Ok(())
    }

    fn number(&mut self, object: &Bound<'_, PyAny>) -> PyResult<()> {
        if let Some(tensor) = as_tensor(object) {
            let tensor = tensor.get().observe_values();
            if tensor.numel() != 1 {
                return Err(TensorError::new_err(format!(
                    "a tensor in a list must have one element, not the shape {:?}; use `stack`",
                    tensor.shape()
                )));
            }
            return self.block(&tensor);
        }
        let own = super::numpy::scalar_dtype(object)?;
        let is_integer = match own {
            Some(dtype) => !dtype.is_float() && dtype != DType::Bool,
            None => object.is_exact_instance_of::<PyInt>(),
        };
        if is_integer {
            self.note(own.unwrap_or(DType::I64))?;
            return self.push_integer(object);
        }
        let scalar = to_scalar(object)?.ok_or_else(|| not_a_number(object))?;
        self.note(own.unwrap_or_else(|| scalar.dtype()))?;
        match scalar {
            Scalar::Float(number) => self.push_float(number),
            _ => self.push_i64(scalar.to_i64()),
        }
    }

    fn block(&mut self, tensor: &Tensor) -> PyResult<()> {
        self.note(tensor.dtype())?;
        let words = &mut self.words[self.filled..][..tensor.numel()];
        self.filled += words.len();
        let tensor = tensor.detach();
        if self.holds_floats {
            let values = tensor.values::<f64>().map_err(exception)?;
            words.iter_mut().zip(values.iter()).for_each(|(word, x)| *word = x.to_bits() as i64);
        } else {
            let tensor = tensor.to(self.wanted.unwrap_or(DType::I64)).map_err(exception)?;
            words.copy_from_slice(&tensor.values::<i64>().map_err(exception)?);
        }
        Ok(())
    }

    /// Takes account of a number of type `dtype`, before it is pushed.
    #[inline]
    fn note(&mut self, dtype: DType) -> PyResult<()> {
        if self.wanted.is_some() || self.found == Some(dtype) {
            return Ok(());
        }
        self.found =
            Some(self.found.map_or(Ok(dtype), |found| found.promote(dtype)).map_err(exception)?);
        if dtype.is_float() {
            self.hold_floats();
        }
        Ok(())
    }

    fn hold_floats(&mut self) {
        if !std::mem::replace(&mut self.holds_floats, true) {
            self.words[..self.filled].iter_mut().for_each(|w| *w = (*w as f64).to_bits() as i64);
        }
    }

    #[inline]
    fn push(&mut self, word: i64) -> PyResult<()> {
        self.words[self.filled] = word;
        self.filled += 1;
        Ok(())
    }

    #[inline]
    fn push_float(&mut self, number: f64) -> PyResult<()> {
        match self.wanted {
            _ if self.holds_floats => self.push(number.to_bits() as i64),
            Some(DType::Bool) => self.push(i64::from(number != 0.0)),
            _ if (i64::MIN as f64..i64::MAX as f64).contains(&number) => {
                self.push_i64(number as i64)
            }
            wanted => Err(too_large(number, wanted.unwrap_or(DType::I64))),
        }
    }

    #[inline]
    fn push_i64(&mut self, number: i64) -> PyResult<()> {
        if self.holds_floats {
            return self.push((number as f64).to_bits() as i64);
        }
        if let Some(wanted) = self.wanted.filter(|&wanted| wanted != DType::I64) {
            Scalar::Int(number).check_fits(wanted).map_err(exception)?;
        }
        self.push(number)
    }

    #[inline]
    fn push_integer(&mut self, integer: &Bound<'_, PyAny>) -> PyResult<()> {
        if let Ok(number) = integer.extract() {
            return self.push_i64(number);
        }
        if self.wanted.or(self.found) == Some(DType::U64)
            && let Ok(number) = integer.extract::<u64>()
        {
            return self.push(number.cast_signed());
        }
        self.overflow.get_or_insert_with(|| integer.to_string());
        self.hold_floats();
        self.push_float(integer.extract()?)
    }
}

fn not_a_number(object: &Bound<'_, PyAny>) -> PyErr {
    let advice = if object.is_none() {
        "; fill in missing values, with `nan` among numbers or \"\" among strings"
    } else if object.is_instance_of::<PyString>() {
        " beside them; make every element a number, or every one a string"
    } else {
        ""
    };
    let holds = if object.is_none() { "real numbers or strings" } else { "real numbers" };
    TensorTypeError::new_err(format!("a tensor holds {holds}, not {}{advice}", type_name(object)))
}

fn too_large(number: impl std::fmt::Display, dtype: DType) -> PyErr {
    TensorError::new_err(format!(
        "{number} does not fit in {dtype}; ask for a floating-point dtype"
    ))
}
