//! Reading types and data from the text form.

use tensorwood_base::{Result, bail, ensure, error};
use tensorwood_tensor::{DType, Tensor, registry};

use super::{Reader, Token};
use crate::datum::{Dict, Instance, List, Tuple};
use crate::types::{MAX_DEPTH, TensorType};
use crate::{Datum, Type};

impl Reader<'_> {
    pub fn ty(&mut self) -> Result<Type> {
        self.type_within(MAX_DEPTH)
    }

    fn type_within(&mut self, depth: usize) -> Result<Type> {
        use Type::{Any, Bool, Complex, Float, Generator, Index, Int, Number, Str};

        let name = self.word()?;
        if name == "Tensor" {
            return if self.eat("(") { self.refinements() } else { Ok(Type::TENSOR) };
        }
        if !self.eat("[") {
            let simple = [
                Int,
                Bool,
                Float,
                Type::None,
                Str,
                Number,
                Type::DType,
                Index,
                Any,
                Complex,
                Generator,
            ];
            let found = simple.into_iter().find(|ty| ty.to_string() == name);
            return found.ok_or_else(|| error!("there is no type `{name:.40}`"));
        }
        ensure!(depth > 0, "types nest more than {MAX_DEPTH} deep");
        if let Token::Quoted(_) = self.peek() {
            return self.named_type(name, depth - 1);
        }
        let parts = self.until("]", |this| this.type_within(depth - 1))?;
        match (name, &parts[..]) {
            ("List", [element]) => Type::list(element.clone()),
            ("Optional", [inner]) => Type::optional(inner.clone()),
            ("Dict", [key, value]) => Type::dict(key.clone(), value.clone()),
            ("Tuple", _) => Type::tuple(parts),
            ("Union", _) => Type::union(parts),
            _ => bail!("there is no type `{name:.40}` of {} others", parts.len()),
        }
    }

    fn named_type(&mut self, family: &str, depth: usize) -> Result<Type> {
        let (name, mut fields) = (self.string()?, Vec::new());
        while self.eat(",") {
            let field = self.string()?;
            self.expect(":")?;
            fields.push((field, self.type_within(depth)?));
        }
        self.expect("]")?;
        match family {
            "NamedTuple" => Type::named_tuple(&name, fields),
            "Class" => Type::class(&name, fields),
            "Opaque" if fields.is_empty() => Ok(Type::Opaque(name.into())),
            _ => bail!("there is no named type `{family:.40}`"),
        }
    }

    fn refinements(&mut self) -> Result<Type> {
        let (mut dtype, mut sizes, mut requires_grad) = (None, None, None);
        self.until(")", |this| {
            if this.eat("[") {
                sizes = Some(
                    this.until("]", |this| (!this.eat("?")).then(|| this.number()).transpose())?,
                );
            } else if this.eat("requires_grad") {
                this.expect("=")?;
                requires_grad = Some(this.simple_datum()?.get()?);
            } else {
                dtype = Some(this.simple_datum()?.get()?);
            }
            Ok(())
        })?;
        Ok(TensorType::new(dtype, sizes, requires_grad).into())
    }

    pub fn datum(&mut self) -> Result<Datum> {
        self.datum_within(MAX_DEPTH)
    }

    fn datum_within(&mut self, depth: usize) -> Result<Datum> {
        if self.eat("*") {
            let label = self.number()?;
            return self
                .labelled
                .get(&label)
                .cloned()
                .ok_or_else(|| error!("nothing has the label {label}"));
        }
        let label = self.eat("&").then(|| self.number()).transpose()?;
        let ty = match self.peek() {
            _ if label.is_some() => self.ty()?,
            Token::Word("NamedTuple") => self.ty()?,
            Token::Mark("(") => Type::Any,
            Token::Quoted(_) => return self.string().map(Datum::from),
            _ => return self.simple_datum(),
        };
        ensure!(depth > 0, "values nest more than {MAX_DEPTH} deep");
        self.expect("(")?;
        let datum = container(&ty, self.until(")", |this| this.datum_within(depth - 1))?)?;
        // Shared tuples could make a small text stand for a huge value.
        self.labelled.extend(
            label.filter(|_| !matches!(datum, Datum::Tuple(_))).map(|label| (label, datum.clone())),
        );
        Ok(datum)
    }

    fn simple_datum(&mut self) -> Result<Datum> {
        Ok(match self.word()? {
            "None" => Datum::None,
            "True" => true.into(),
            "False" => false.into(),
            "tensor" => self.tensor()?.into(),
            "complex" => {
                self.expect("(")?;
                let [real, imaginary] = self.until(")", Self::number)?[..] else {
                    bail!("a complex has two parts")
                };
                Datum::Complex(real, imaginary)
            }
            word if let Ok(number) = word.parse() => Datum::Int(number),
            word if let Ok(number) = word.parse() => Datum::Float(number),
            word if let Ok(dtype) = word.parse::<DType>() => dtype.into(),
            word => bail!("`{word:.40}` is not a value"),
        })
    }

    fn tensor(&mut self) -> Result<Tensor> {
        self.expect("(")?;
        let name = self.string()?;
        let tensor =
            *self.tensors.get(&*name).ok_or_else(|| error!("there is no tensor `{name}`"))?;
        if self.eat(",") {
            self.expect("requires_grad")?;
            tensor.set_requires_grad(true)?;
        }
        self.expect(")").map(|()| tensor.clone())
    }
}

/// A value of `ty` that holds `items`. `Any` makes a plain tuple.
fn container(ty: &Type, items: Vec<Datum>) -> Result<Datum> {
    let types = ty.contained();
    let has_their_count = match ty {
        Type::Dict(_) => items.len().is_multiple_of(2),
        Type::Tuple(_) | Type::Class(_) => items.len() == types.len(),
        _ => true,
    };
    let suit = items.iter().zip(types.iter().cycle()).all(|(item, ty)| item.is_instance(ty));
    ensure!(has_their_count && suit, "a {ty} cannot hold these items");
    Ok(match ty {
        Type::Any | Type::Tuple(_) => Datum::Tuple(Tuple::new(items, ty.cast())),
        Type::List(ty) => List::new(ty, items).into(),
        Type::Dict(ty) => {
            Dict::new(ty, items.chunks(2).map(|entry| (entry[0].clone(), entry[1].clone()))).into()
        }
        Type::Class(class) => Datum::Instance(Instance::new(class, items)),
        Type::Opaque(class) => {
            let tensors = items.iter().map(|item| item.get::<&Tensor>().cloned());
            Datum::Opaque(registry::restore(class, tensors.collect::<Result<_>>()?)?)
        }
        _ => bail!("a {ty} holds no items"),
    })
}
