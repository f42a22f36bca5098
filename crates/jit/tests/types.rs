//! Types form a partial order, in which unions and unification are upper bounds.

use std::collections::HashSet;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use tensorwood_jit::Type;
use tensorwood_jit::types::{ListType, MAX_DEPTH, TensorType};
use tensorwood_tensor::DType;

/// Drawn from few enough that many pairs are related.
fn types() -> impl Strategy<Value = Type> {
    use Type::{Any, Bool, Complex, Float, Int, Number, Str};

    let sizes = option::of(vec(option::of(2..4_usize), 1..3));
    let tensor = (
        option::of(select(&[DType::F32, DType::I64][..])),
        sizes,
        option::weighted(0.2, any::<bool>()),
    )
        .prop_map(|(dtype, sizes, requires_grad)| {
            TensorType::new(dtype, sizes, requires_grad).into()
        });
    let simple =
        select(vec![Any, Type::None, Bool, Int, Float, Complex, Number, Str, Type::TENSOR]);
    prop_oneof![2 => simple, 1 => tensor].prop_recursive(3, 8, 3, |inner| {
        prop_oneof![
            inner.clone().prop_map(Type::list),
            inner.clone().prop_map(Type::optional),
            inner.clone().prop_map(|value| Type::dict(Str, value)),
            inner.clone().prop_map(|field| Type::named_tuple("Point", [("x", field)])),
            inner.clone().prop_map(|field| Type::class("Box", [("item", field)])),
            vec(inner.clone(), 0..3).prop_map(Type::tuple),
            vec(inner, 1..4).prop_map(Type::union),
        ]
        .prop_map(Result::unwrap)
    })
}

fn ty(text: &str) -> Type {
    text.parse().unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, failure_persistence: None, rng_seed: proptest::test_runner::RngSeed::Fixed(5), ..ProptestConfig::default() })]

    #[test]
    fn subtyping_is_a_partial_order(all in vec(types(), 25)) {
        for a in &all {
            prop_assert!(a.is_subtype_of(a) && a.is_subtype_of(&Type::Any));
            for b in all.iter().filter(|b| a.is_subtype_of(b)) {
                prop_assert_eq!(b.is_subtype_of(a), a == b, "{} and {}", a, b);
                for c in all.iter().filter(|c| b.is_subtype_of(c)) {
                    prop_assert!(a.is_subtype_of(c), "{a} < {b} < {c}");
                }
            }
        }
    }

    #[test]
    fn unification_and_union_are_upper_bounds_in_either_order(all in vec(types(), 8)) {
        for (a, b) in all.iter().flat_map(|a| all.iter().map(move |b| (a, b))) {
            let union = Type::union([a.clone(), b.clone()]).unwrap();
            prop_assert_eq!(&union, &Type::union([b.clone(), a.clone(), b.clone()]).unwrap());
            prop_assert_eq!(a.unify(b), b.unify(a));
            for bound in a.unify(b).into_iter().chain([union.clone()]) {
                prop_assert!(a.is_subtype_of(&bound) && b.is_subtype_of(&bound), "{a}, {b}: {bound}");
            }
            for above in all.iter().filter(|c| a.is_subtype_of(c) && b.is_subtype_of(c)) {
                prop_assert!(union.is_subtype_of(above), "{union} is not least");
            }
        }
    }

    #[test]
    fn a_type_is_read_back_as_an_equal_key(original in types()) {
        let read = ty(&format!("{original:#}"));
        prop_assert!(HashSet::from([original.clone()]).contains(&read));
        prop_assert!(original.is_subtype_of(&original.unrefined()));
    }
}

#[test]
fn the_rules_are_torchscript_s() {
    for (below, above, holds) in [
        ("int", "Number", true),
        ("int", "float", false),
        ("bool", "int", false),
        ("bool", "Number", false),
        ("Tensor([2, 3])", "Tensor([?, 3])", true),
        ("Tensor([?, 3])", "Tensor([2, 3])", false),
        ("Optional[int]", "Optional[Number]", true),
        ("List[int]", "List[Any]", false),
        ("Dict[str, Tensor([2])]", "Dict[str, Tensor]", false),
        ("Tuple[int, None]", "Tuple[Number, Optional[str]]", true),
        (r#"NamedTuple["P", "x": int]"#, "Tuple[int]", true),
        ("Tuple[int]", r#"NamedTuple["P", "x": int]"#, false),
        (r#"Class["A"]"#, r#"Class["B"]"#, false),
    ] {
        assert_eq!(ty(below).is_subtype_of(&ty(above)), holds, "{below} and {above}");
    }
    assert_eq!(ty("Union[complex, int, float]"), Type::Number);
    assert_eq!(ty("Optional[Optional[int]]"), ty("Union[None, int]"));
    assert_eq!(Type::Int.unify(&Type::Float), None);
    assert_eq!(
        ty("Tuple[int, None]").unify(&ty("Tuple[None, str]")),
        Some(ty("Tuple[Optional[int], Optional[str]]"))
    );
    assert_eq!(
        ty("Tensor(int64, [2, 3])").unify(&ty("Tensor(bool, [4, 3])")),
        Some(ty("Tensor([?, 3])"))
    );
    assert_eq!(ty("Optional[Number]").without(&Type::Int), Some(ty("Union[float, complex, None]")));
}

#[test]
fn casts_and_factories_say_what_is_wrong() {
    assert_eq!(ty("List[int]").cast::<ListType>().map(ListType::element), Some(&Type::Int));
    let error = ty("Optional[int]").expect::<ListType>().unwrap_err();
    assert_eq!(error.to_string(), "expected List, but got Optional[int]");
    assert!(Type::dict(ty("List[int]"), Type::Int).is_err());
    assert!((0..=MAX_DEPTH).try_fold(Type::Int, |inner, _| Type::list(inner)).is_err());
    assert!((0..20).try_fold(Type::Int, |half, _| Type::tuple([half.clone(), half])).is_err());
}
