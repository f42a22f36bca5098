//! `Program`: the methods and the weights of a file that `jit.save` wrote.

use std::ffi::{CString, c_char, c_int, c_void};

use tensorwood::jit::{Method, Program};
use tensorwood::tensor::{Buffer, DType, Tensor, layout, with_bits};
use tensorwood::{Result, error};

use crate::argument::{Text, null, place, slice};
use crate::call::{c_string, guard};
use crate::entries::Entries;

/// A saved program. Threads may share one.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct TwProgramHandle(*mut c_void);

/// A tensor whose elements lie in row-major order, without gaps.
#[repr(C)]
pub struct TwTensor {
    /// An input's parameter, or null to go by position. For an output, `output`, or a name such as
    /// `output.0` or `output.key` for what was within a tuple, a list or a dict.
    pub name: Text,
    /// Such as `float32`, `float64`, `int64`, `bool` or `string`.
    pub dtype: Text,
    /// The number of dimensions.
    pub ndim: usize,
    /// The size of each.
    pub shape: *const usize,
    /// The elements. Each of a `string` tensor is a `const char *`.
    pub data: *const c_void,
}

struct Loaded {
    program: Program,
    entries: Entries,
}

/// One thread's last results, and what they point to.
#[derive(Default)]
pub struct Outputs {
    described: Vec<TwTensor>,
    held: Vec<Output>,
}

struct Output {
    name: CString,
    dtype: CString,
    tensor: Tensor,
    /// The elements of a tensor of strings, and their addresses.
    strings: Option<(Vec<CString>, Vec<Text>)>,
}

// SAFETY: the pointers in `described` lead into `held`, whose memory moves with it.
unsafe impl Send for Outputs {}

impl TwProgramHandle {
    fn get(&self) -> Result<&Loaded> {
        // SAFETY: a handle is null or live.
        let loaded = unsafe { self.0.cast::<Loaded>().as_ref() };
        loaded.ok_or_else(|| error!("the program's handle is null; load the program first"))
    }

    fn new(program: Program) -> Self {
        Self(Box::into_raw(Box::new(Loaded { program, entries: Entries::default() })).cast())
    }
}

impl Loaded {
    fn method(&self, name: Text) -> Result<Method> {
        self.program.method(if name.bytes().is_some() { name.get("method")? } else { "forward" })
    }
}

impl TwTensor {
    /// Its name, and a copy of it, since the program may change or keep what it is given.
    ///
    /// # Safety
    ///
    /// `shape` and `data` must be null, or lead to as many values as they claim.
    unsafe fn read(&self) -> Result<(Option<&str>, Tensor)> {
        let name = self.name.bytes().map(|_| self.name.get("name")).transpose()?;
        let dtype: DType = self.dtype.get("dtype")?.parse()?;
        // SAFETY: the caller vouches for it.
        let shape = unsafe { slice(self.shape, self.ndim as u64, "shape") }?;
        let count = layout::count(shape)? as u64;
        if dtype == DType::String {
            // SAFETY: the caller vouches for it.
            let texts = unsafe { slice(self.data.cast::<Text>(), count, "data") }?;
            let strings = texts.iter().map(|text| text.bytes().ok_or_else(|| null("data")));
            return Ok((name, Tensor::from_strings(strings.collect::<Result<Vec<_>>>()?, shape)?));
        }
        with_bits!(dtype, T => {
            // SAFETY: the caller vouches for it.
            let data = unsafe { slice(self.data.cast::<T>(), count, "data") }?;
            let mut copy = Buffer::<T>::new(data.len())?;
            copy.copy_from_slice(data);
            Ok((name, copy.into_dtype(dtype, shape)))
        })
    }
}

impl Output {
    fn new((name, tensor): (String, Tensor)) -> Result<Self> {
        let mut strings = None;
        if tensor.dtype() == DType::String {
            let texts = tensor.strings()?.iter().map(CString::new).collect::<Result<Vec<_>, _>>();
            let texts =
                texts.map_err(|_| error!("a string in `{name}` has a NUL, so C cannot take it"))?;
            let addresses = texts.iter().map(|text| Text::of(text)).collect();
            strings = Some((texts, addresses));
        }
        // A copy, since it may be the program's state, which another thread could change.
        let tensor = tensor.detach().contiguous()?.duplicate()?;
        Ok(Self { name: c_string(&name), dtype: c_string(tensor.dtype().name()), tensor, strings })
    }

    fn describe(&self) -> TwTensor {
        let addresses = self.strings.as_ref().map(|(_, addresses)| addresses.as_ptr().cast());
        TwTensor {
            name: Text::of(&self.name),
            dtype: Text::of(&self.dtype),
            ndim: self.tensor.ndim(),
            shape: self.tensor.shape().as_ptr(),
            data: addresses.unwrap_or(self.tensor.data_ptr().cast()),
        }
    }
}

/// Loads and verifies the file at `path`.
#[unsafe(no_mangle)]
pub extern "C" fn TwProgramLoad(path: Text, out: Option<&mut TwProgramHandle>) -> c_int {
    guard(|| {
        let out = place(out, "out")?;
        *out = TwProgramHandle::new(Program::load(path.path("path")?)?);
        Ok(())
    })
}

/// As `TwProgramLoad`, from a file's bytes, which are not needed afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TwProgramLoadFromBuffer(
    bytes: *const c_void,
    len: usize,
    out: Option<&mut TwProgramHandle>,
) -> c_int {
    guard(|| {
        let out = place(out, "out")?;
        // SAFETY: the caller vouches for `len` bytes.
        let bytes = unsafe { slice(bytes.cast::<u8>(), len as u64, "bytes") }?;
        *out = TwProgramHandle::new(Program::from_bytes(bytes)?);
        Ok(())
    })
}

/// Frees a program, and every result that it has returned.
#[unsafe(no_mangle)]
pub extern "C" fn TwProgramFree(handle: TwProgramHandle) -> c_int {
    guard(|| {
        handle.get()?;
        // SAFETY: a live handle came from `Box::into_raw`, and this is its last use.
        drop(unsafe { Box::from_raw(handle.0.cast::<Loaded>()) });
        Ok(())
    })
}

/// The names of its methods.
#[unsafe(no_mangle)]
pub extern "C" fn TwProgramGetMethods(
    handle: TwProgramHandle,
    out_len: Option<&mut usize>,
    out_names: Option<&mut *mut *const c_char>,
) -> c_int {
    guard(|| {
        let (loaded, out_len, out_names) =
            (handle.get()?, place(out_len, "out_len")?, place(out_names, "out_names")?);
        let methods = loaded.program.methods();
        let names: Vec<_> = methods.iter().map(Method::name).collect();
        (*out_len, *out_names) =
            (names.len(), loaded.entries.with(|entry| entry.keep_texts(&names).1));
        Ok(())
    })
}

/// The names of a method's parameters, and their types, such as `Tensor` or `Optional[int]`. A null
/// `method` is `forward`.
#[unsafe(no_mangle)]
pub extern "C" fn TwProgramGetArguments(
    handle: TwProgramHandle,
    method: Text,
    out_len: Option<&mut usize>,
    out_names: Option<&mut *mut *const c_char>,
    out_types: Option<&mut *mut *const c_char>,
) -> c_int {
    guard(|| {
        let (loaded, out_len) = (handle.get()?, place(out_len, "out_len")?);
        let (out_names, out_types) =
            (place(out_names, "out_names")?, place(out_types, "out_types")?);
        let method = loaded.method(method)?;
        let parameters = method.graph().parameters();
        let names = parameters.iter().map(|parameter| parameter.name.clone());
        let texts: Vec<_> =
            names.chain(parameters.iter().map(|parameter| parameter.ty.to_string())).collect();
        *out_len = parameters.len();
        *out_names = loaded.entries.with(|entry| entry.keep_texts(&texts).1);
        *out_types = out_names.wrapping_add(parameters.len());
        Ok(())
    })
}

/// Runs a method, or `forward` for null, on `len` inputs, which it only reads. A tensor of one
/// element may stand for a number or a str, and one that is returned is a tensor with no dimension.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TwProgramRun(
    handle: TwProgramHandle,
    method: Text,
    inputs: *const TwTensor,
    len: usize,
    out_len: Option<&mut usize>,
    out_tensors: Option<&mut *const TwTensor>,
) -> c_int {
    guard(|| {
        let (loaded, out_len, out_tensors) =
            (handle.get()?, place(out_len, "out_len")?, place(out_tensors, "out_tensors")?);
        // SAFETY: the caller vouches for `len` tensors, and for what each points to.
        let inputs =
            unsafe { slice(inputs, len as u64, "inputs")?.iter().map(|input| input.read()) };
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let held = loaded
            .method(method)?
            .serve(inputs)?
            .into_iter()
            .map(Output::new)
            .collect::<Result<Vec<_>>>()?;
        let outputs = Outputs { described: held.iter().map(Output::describe).collect(), held };
        (*out_len, *out_tensors) = (outputs.held.len(), outputs.described.as_ptr());
        loaded.entries.with(|entry| entry.outputs = outputs);
        Ok(())
    })
}
