//! Named tensors in the safetensors format, which PyTorch reads and writes too.
//!
//! ```
//! use tensorwood_tensor::Tensor;
//! use tensorwood_tensor::file::Weights;
//!
//! let bias = Tensor::from_slice(&[1.0f32, 2.0], &[2])?;
//! let weights = Weights { tensors: vec![("bias".into(), bias)], ..Weights::default() };
//! let loaded = Weights::from_bytes(&weights.to_bytes()?)?;
//! assert_eq!(loaded.get("bias")?.to_vec::<f32>()?, [1.0, 2.0]);
//! # Ok::<(), tensorwood_base::Error>(())
//! ```

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use tensorwood_base::{Error, Result, bail, ensure, error, memory, suggestion};

use crate::{Buffer, DType, Tensor, layout, with_bits};

const _: () = assert!(cfg!(target_endian = "little"), "the format is little-endian");

/// The longest header that the format allows.
const LONGEST_HEADER: u64 = 100_000_000;

/// The format has no strings. They are stored [as bytes](Tensor::packed_strings), and the metadata
/// has their name after this prefix.
const STRINGS: &str = "tensorwood.strings:";

/// The contents of a safetensors file.
#[derive(Clone, Default)]
pub struct Weights {
    /// The tensors, with their names.
    pub tensors: Vec<(String, Tensor)>,
    /// Any text.
    pub metadata: HashMap<String, String>,
}

impl Weights {
    /// The tensor of that name.
    pub fn get(&self, name: &str) -> Result<&Tensor> {
        let found = self.tensors.iter().find(|(known, _)| known == name);
        found.map(|(_, tensor)| tensor).ok_or_else(|| {
            let hint = suggestion(name, self.tensors.iter().map(|(known, _)| known.as_str()));
            error!(Name: "no tensor is named `{name}`{hint}")
        })
    }

    /// Writes a file, all at once or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (header, tensors) = self.lay_out()?;
        tensorwood_base::file::replace(path.as_ref(), |out| write(out, &header, &tensors))
    }

    /// The bytes that [`save`](Self::save) writes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let ((header, tensors), mut bytes) = (self.lay_out()?, Vec::new());
        let sizes = tensors.iter().map(|tensor| tensor.numel() * tensor.dtype().size());
        let size = sizes.fold(8 + header.len(), usize::saturating_add);
        memory::reserve(&mut bytes, size, "the file's bytes")?;
        write(&mut bytes, &header, &tensors).map_err(|cause| error!("{cause}"))?;
        Ok(bytes)
    }

    /// Reads a file.
    ///
    /// # Errors
    ///
    /// If it is missing, damaged or of another format. What it claims is checked against its
    /// length before any memory is taken.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let failed = |cause| Error::io("read", path, &cause);
        let file = File::open(path).map_err(failed)?;
        let about = file.metadata().map_err(failed)?;
        let mut source = BufReader::new(file);
        let weights = if about.is_file() {
            Self::read(&mut source, about.len())
        } else {
            // A pipe has no length.
            let mut bytes = Vec::new();
            source.read_to_end(&mut bytes).map_err(failed)?;
            Self::from_bytes(&bytes)
        };
        weights.map_err(|error| error.context(path.display()))
    }

    /// As [`load`](Self::load), from a file's bytes.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::read(&mut &*bytes, bytes.len() as u64)
    }

    /// The header, and the tensors in the file's order.
    fn lay_out(&self) -> Result<(Vec<u8>, Vec<Tensor>)> {
        let (mut named, mut text) = (self.tensors.clone(), self.metadata.clone());
        if let Some(key) = text.keys().find(|key| key.starts_with(STRINGS)) {
            bail!("cannot save the metadata `{key}`, since that name is taken");
        }
        for (name, tensor) in named.iter_mut().filter(|(_, tensor)| tensor.dtype() == DType::String)
        {
            let packed = tensor.packed_strings()?;
            *tensor = Tensor::from_slice(&packed, &[packed.len()])?;
            text.insert(format!("{STRINGS}{name}"), "1".into());
        }
        // Wide elements come first, which aligns them all.
        named.sort_by_key(|(_, tensor)| Reverse(tensor.dtype().size()));
        let (mut taken, mut infos, mut end) = (HashSet::from(["__metadata__"]), Vec::new(), 0usize);
        for (name, tensor) in &named {
            ensure!(
                taken.insert(name),
                "cannot save a tensor as `{name}`, since that name is taken"
            );
            let start = end;
            end = start.saturating_add(tensor.numel().saturating_mul(tensor.dtype().size()));
            let (dtype, shape) = (file_dtype(tensor.dtype()), tensor.shape().to_vec());
            infos.push((name.clone(), TensorInfo { dtype, shape, data_offsets: (start, end) }));
        }
        let refused = |cause: &dyn Display| error!("cannot save these tensors: {cause}");
        let text = Some(text).filter(|text| !text.is_empty());
        let header = Metadata::new(text, infos).map_err(|cause| refused(&cause))?;
        // A `Value` sorts its keys, so equal contents give equal files.
        let header = serde_json::to_value(header).map_err(|cause| refused(&cause))?;
        let mut header = header.to_string().into_bytes();
        header.resize(header.len().next_multiple_of(8), b' ');
        ensure!(
            header.len() as u64 <= LONGEST_HEADER,
            "cannot save over 100 MB of names and plain data; put long lists in tensors or arrays"
        );
        Ok((header, named.into_iter().map(|(_, tensor)| tensor).collect()))
    }

    fn read(source: &mut dyn Read, len: u64) -> Result<Self> {
        let header = read_header(source, len)?;
        let (mut tensors, mut metadata) =
            (Vec::new(), header.metadata().clone().unwrap_or_default());
        for name in header.offset_keys() {
            let info = header.info(&name).ok_or_else(|| damaged("a tensor has no description"))?;
            let Some(dtype) = DType::ALL.into_iter().find(|&d| file_dtype(d) == info.dtype) else {
                bail!("tensor `{name}` is of type {}, which tensorwood lacks", info.dtype);
            };
            let count = layout::count(&info.shape)?;
            let tensor = with_bits!(dtype, T => {
                let mut values = Buffer::<T>::new(count)?;
                source.read_exact(bytemuck::cast_slice_mut(&mut values)).map_err(damaged)?;
                values.into_dtype(dtype, &info.shape)
            });
            let tensor = match metadata.remove(&format!("{STRINGS}{name}")) {
                Some(_) => Tensor::from_packed_strings(&tensor.values::<u8>()?)?,
                None => tensor,
            };
            tensors.push((name, tensor));
        }
        Ok(Self { tensors, metadata })
    }
}

fn write(out: &mut dyn Write, header: &[u8], tensors: &[Tensor]) -> io::Result<()> {
    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(header)?;
    for tensor in tensors {
        let dense = tensor.detach().contiguous().map_err(io::Error::other)?;
        with_bits!(dense.dtype(), T => out.write_all(bytemuck::cast_slice(&dense.read::<T>())))?;
    }
    Ok(())
}

fn read_header(source: &mut dyn Read, len: u64) -> Result<Metadata> {
    let mut start = [0; 9];
    source.read_exact(&mut start).map_err(|_| damaged(format_args!("it has only {len} bytes")))?;
    let [size @ .., brace] = start;
    let size = u64::from_le_bytes(size);
    if brace != b'{' || !(2..=LONGEST_HEADER).contains(&size) {
        // PyTorch writes a zip archive, or formerly a bare pickle.
        ensure!(
            !matches!(start, [b'P', b'K', 3, 4, ..] | [0x80, 2..=5, ..]),
            "this looks like a PyTorch file, which holds a pickle and could run code; in PyTorch, \
             write the weights with `safetensors.torch.save_file(model.state_dict(), path)`"
        );
        bail!("this is neither a tensorwood file nor a safetensors file");
    }
    let Some(data_len) = len.checked_sub(8 + size) else {
        return Err(damaged(format_args!("it has {len} bytes, but its header claims {size}")));
    };
    let mut text = vec![brace; size as usize];
    source.read_exact(&mut text[1..]).map_err(damaged)?;
    let header: Metadata = serde_json::from_slice(&text).map_err(damaged)?;
    match header.data_len() as u64 {
        claimed if claimed == data_len => Ok(header),
        claimed => Err(damaged(format_args!("it has {data_len} bytes of tensors, not {claimed}"))),
    }
}

fn damaged(cause: impl Display) -> Error {
    error!("the file is damaged or cut short: {cause}")
}

fn file_dtype(dtype: DType) -> Dtype {
    match dtype {
        DType::Bool => Dtype::BOOL,
        DType::U8 | DType::String => Dtype::U8,
        DType::I8 => Dtype::I8,
        DType::I16 => Dtype::I16,
        DType::I32 => Dtype::I32,
        DType::I64 => Dtype::I64,
        DType::U16 => Dtype::U16,
        DType::U32 => Dtype::U32,
        DType::U64 => Dtype::U64,
        DType::F16 => Dtype::F16,
        DType::BF16 => Dtype::BF16,
        DType::F32 => Dtype::F32,
        DType::F64 => Dtype::F64,
    }
}
