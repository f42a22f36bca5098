//! Saving, loading, and refusing what is damaged.

mod support;

use support::{numbers, wave};
use tensorwood_base::Result;
use tensorwood_jit::datum::Dict;
use tensorwood_jit::ir::Graph;
use tensorwood_jit::{Attribute, Datum, Program, Role, Type};
use tensorwood_tensor::file::Weights;
use tensorwood_tensor::{DType, Tensor};

const FORWARD: &str = r#"graph(%x : Tensor, %shift : Tuple[float, str] = (-inf, "é\n")) -> Tensor:
  %w : Tensor = prim::GetAttr[name="layer.weight"]()
  %calls : int = prim::GetAttr[name="calls"]()
  %one : int = prim::Constant[1]()
  %more : int = py::add(%calls, %one)
  = prim::SetAttr[name="calls"](%more)
  %yes : bool = py::lt(%more, %calls)
  %z : Tensor = prim::If(%yes)
    block0(): -> (%x)
    block1():
      %at : Index = prim::Index[..., slice](%one, %more, %one)
      %0 : Tensor = aten::linear(input=%x, weight=%w) @ "m.py" 1 0 4 "text"
      %1 : Tensor = aten::__getitem__(input=%0, indices=%at)
      -> (%1)
  return (%z)"#;

fn program() -> Result<Program> {
    let weight = wave(&[3, 4], 0, DType::F32).t()?;
    weight.set_requires_grad(true)?;
    let names = Datum::list(Type::Str, ["a".into()])?;
    let table =
        Dict::new(Type::dict(Type::Int, names.ty())?.expect()?, [(1.into(), names.clone())]);
    let state = [
        ("layer.weight", Role::Parameter, weight.clone().into()),
        ("tied", Role::Buffer, weight.into()),
        ("words", Role::Buffer, Tensor::from_strings(["ab", ""], &[2])?.into()),
        ("calls", Role::Plain, 2.into()),
        ("names", Role::Plain, names),
        ("table", Role::Plain, table.into()),
    ];
    let state = state.map(|(name, role, value): (_, _, Datum)| Attribute {
        name: name.into(),
        ty: value.ty(),
        role,
        value,
    });
    Ok(Program::new(vec![("forward".into(), FORWARD.parse()?)], state.into())?
        .with_extra("note", "hello"))
}

#[test]
fn a_file_keeps_code_state_and_sharing() -> Result<()> {
    let (original, folder) = (program()?, tempfile::tempdir().unwrap());
    original.save(folder.path().join("model.tw"))?;
    let loaded = Program::load(folder.path().join("model.tw"))?;
    assert_eq!(loaded.to_bytes()?, original.to_bytes()?);
    assert_eq!(loaded.extra("note"), Some("hello"));
    assert!(loaded.get("tied")?.is(&loaded.get("layer.weight")?));
    assert!(loaded.get("tied")?.get::<&Tensor>()?.requires_grad());
    assert!(loaded.get("table")?.get::<&Dict>()?.to_vec()[0].1.is(&loaded.get("names")?));

    let x = [wave(&[2, 3], 1, DType::F32).into()];
    let [ours, theirs] = [&loaded, &original]
        .map(|program| numbers(&program.method("forward").unwrap().call(&x, &[]).unwrap()));
    assert!(ours.len() == 4 && ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() < 1e-6));
    assert_eq!(loaded.get("calls")?.get::<i64>()?, 3);
    assert!(loaded.set("calls", 1.5.into()).is_err());
    Ok(())
}

#[test]
fn a_file_that_is_cut_or_changed_is_refused() -> Result<()> {
    let bytes = program()?.to_bytes()?;
    for at in 0..bytes.len() {
        assert!(Program::from_bytes(&bytes[..at]).is_err());
        let mut changed = bytes.clone();
        changed[at] ^= 1 << (at % 8);
        // JSON can spell one header in several ways.
        if let Ok(same) = Program::from_bytes(&changed) {
            assert_eq!(same.to_bytes()?, bytes, "byte {at}");
        }
    }
    let mut weights = Weights::from_bytes(&bytes)?;
    weights.metadata.insert("tensorwood.version".into(), "2".into());
    assert!(Program::from_bytes(&weights.to_bytes()?).unwrap_err().to_string().contains("upgrade"));
    weights.metadata.clear();
    assert!(
        Program::from_bytes(&weights.to_bytes()?).unwrap_err().to_string().contains("no program")
    );
    Ok(())
}

#[test]
fn text_with_any_word_swapped_for_another_fails_or_runs() -> Result<()> {
    let (state, x) = (program()?.state(), [wave(&[2, 3], 1, DType::F32).into()]);
    let words: Vec<_> = FORWARD
        .split_inclusive([' ', '(', ')', ',', '[', ']'])
        .filter(|word| *word != " ")
        .collect();
    let (mut tried, mut ran) = (0, 0);
    for (at, other) in (0..words.len())
        .flat_map(|at| (at % 5..words.len()).step_by(5).map(move |other| (at, other)))
    {
        let text = [&words[..at], &words[other..=other], &words[at + 1..]].concat().concat();
        let program = text
            .parse::<Graph>()
            .and_then(|graph| Program::new(vec![("f".into(), graph)], state.clone()));
        tried += 1;
        ran += usize::from(program.and_then(|program| program.method("f")?.call(&x, &[])).is_ok());
    }
    assert!(0 < ran && ran < tried / 2);
    Ok(())
}

#[test]
fn state_that_holds_itself_is_not_saved() -> Result<()> {
    let value = Datum::list(Type::Any, [])?;
    let list: &tensorwood_jit::datum::List = value.get()?;
    list.lock().push(value.clone());
    let state = vec![Attribute {
        name: "knot".into(),
        ty: Type::Any,
        role: Role::Plain,
        value: value.clone(),
    }];
    assert_eq!(
        Program::new(vec![], state)?.to_bytes().unwrap_err().to_string(),
        "`knot`: a value contains itself"
    );
    list.lock().clear();
    Ok(())
}
