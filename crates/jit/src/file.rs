//! A program in one file.
//!
//! It is a safetensors file, so any reader of those finds the weights. Its metadata holds the
//! format's version, the program's text, any extras, and a checksum of all that and the tensors.

use std::collections::BTreeMap;
use std::hash::Hasher;
use std::path::Path;

use tensorwood_base::{Result, bail, ensure, error};
use tensorwood_tensor::file::Weights;
use tensorwood_tensor::{DType, with_bits};
use twox_hash::XxHash64;

use crate::ir::text::{Reader, Token, Writer};
use crate::ir::{Graph, Operator};
use crate::passes::Rewrite;
use crate::{Attribute, Program, Role};

const VERSION: &str = "1";

const VERSION_KEY: &str = "tensorwood.version";
const TEXT_KEY: &str = "tensorwood.program";
const CHECKSUM_KEY: &str = "tensorwood.checksum";
const EXTRA_PREFIX: &str = "tensorwood.extra.";

const ROLES: [(Role, &str); 3] =
    [(Role::Parameter, "parameter"), (Role::Buffer, "buffer"), (Role::Plain, "attribute")];

impl Program {
    /// Writes its code and its state to a file, all at once or not at all.
    ///
    /// # Errors
    ///
    /// If it calls the host's code, its state holds a generator or itself, or writing fails.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.to_weights()?.save(path)
    }

    /// The bytes that [`save`](Self::save) writes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.to_weights()?.to_bytes()
    }

    /// Reads a file, and verifies what is in it.
    ///
    /// # Errors
    ///
    /// If it is missing, damaged, or not a program of a version that is known.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_weights(&Weights::load(path)?).map_err(|error| error.context(path.display()))
    }

    /// As [`load`](Self::load), from a file's bytes.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::from_weights(&Weights::from_bytes(bytes)?)
    }

    fn to_weights(&self) -> Result<Weights> {
        let mut writer = Writer::new(true);
        for Attribute { name, ty, role, value } in self.state() {
            let role = ROLES.iter().find(|(known, _)| *known == role).map_or("", |(_, word)| word);
            writer.text += &format!("{role} {name:?} : {ty:#} = ");
            writer.owner = name;
            writer.datum(&value);
            writer.text += "\n";
        }
        for method in self.methods() {
            let graph =
                Rewrite { is_portable: true, ..Rewrite::default() }.apply(method.graph())?;
            for node in graph.walk(Graph::BODY) {
                if let Operator::Foreign(foreign) = &graph[node].operator {
                    bail!(
                        "cannot save `{}`, which calls `{}` in Python; script that too, or mark it `jit.unused`",
                        method.name(),
                        foreign.name
                    );
                }
            }
            writer.text += &format!("method {:?}\n", method.name());
            writer.owner = format!("{}()", method.name());
            writer.graph(&graph, 0);
        }
        writer.fault.map_or(Ok(()), Err)?;

        let mut weights = Weights::default();
        for (name, tensor) in writer.tensors {
            // A copy, which no other thread can change between the checksum and the writing.
            weights.tensors.push((name, tensor.detach().duplicate()?.contiguous()?));
        }
        weights.metadata.extend(
            self.extras().map(|(name, text)| (format!("{EXTRA_PREFIX}{name}"), text.into())),
        );
        weights
            .metadata
            .extend([(VERSION_KEY.into(), VERSION.into()), (TEXT_KEY.into(), writer.text)]);
        weights.metadata.insert(CHECKSUM_KEY.into(), checksum(&weights)?);
        Ok(weights)
    }

    fn from_weights(weights: &Weights) -> Result<Self> {
        let entry = |key| {
            weights.metadata.get(key).ok_or_else(|| {
                error!("this holds tensors, but no program; write one with `jit.save`")
            })
        };
        let version = entry(VERSION_KEY)?;
        ensure!(
            version == VERSION,
            "this program is of format {version:.20}, and only {VERSION} is known; upgrade tensorwood"
        );
        ensure!(
            *entry(CHECKSUM_KEY)? == checksum(weights)?,
            "this program is damaged: its checksum is wrong"
        );
        let program = Reader::whole(entry(TEXT_KEY)?, &weights.tensors, read)
            .and_then(|(methods, state)| Self::new(methods, state))
            .map_err(|error| {
                error.context("this program is damaged, or needs a newer tensorwood")
            })?;
        let extras = weights
            .metadata
            .iter()
            .filter_map(|(key, text)| Some((key.strip_prefix(EXTRA_PREFIX)?, text)));
        Ok(extras.fold(program, |program, (name, text)| program.with_extra(name, text)))
    }
}

type Methods = Vec<(String, Graph)>;

fn read(reader: &mut Reader<'_>) -> Result<(Methods, Vec<Attribute>)> {
    let (mut methods, mut state) = (Vec::new(), Vec::new());
    while let Some(&(role, _)) = ROLES.iter().find(|(_, word)| reader.eat(word)) {
        let name = reader.string()?;
        reader.expect(":")?;
        let ty = reader.ty()?;
        reader.expect("=")?;
        state.push(Attribute { name, ty, role, value: reader.datum()? });
    }
    while reader.peek() != Token::End {
        reader.expect("method")?;
        methods.push((reader.string()?, reader.graph(0)?));
    }
    Ok((methods, state))
}

/// XXH64 of the metadata and then of the tensors, which are contiguous, each in the order of names.
fn checksum(weights: &Weights) -> Result<String> {
    let mut hasher = XxHash64::with_seed(0);
    let mut add = |bytes: &[u8]| {
        hasher.write(&(bytes.len() as u64).to_le_bytes());
        hasher.write(bytes);
    };
    for (key, text) in
        BTreeMap::from_iter(&weights.metadata).into_iter().filter(|(key, _)| *key != CHECKSUM_KEY)
    {
        add(key.as_bytes());
        add(text.as_bytes());
    }
    for (name, tensor) in
        BTreeMap::from_iter(weights.tensors.iter().map(|(name, tensor)| (name, tensor)))
    {
        add(format!("{name} {} {:?}", tensor.dtype().name(), tensor.shape()).as_bytes());
        match tensor.dtype() {
            DType::String => add(&tensor.packed_strings()?),
            dtype => with_bits!(dtype, T => add(bytemuck::cast_slice(&tensor.read::<T>()))),
        }
    }
    Ok(format!("{:016x}", hasher.finish()))
}
