//! Graphs and layouts at their limits.

use std::thread;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tensorwood_base::Result;
use tensorwood_tensor::{DType, Tensor};

#[test]
fn a_million_operations_run_and_drop_on_a_small_stack() -> Result<()> {
    let work = || {
        let x = Tensor::scalar(0.0, DType::F64)?;
        x.set_requires_grad(true)?;
        let chain = (0..1_000_000).try_fold(x.clone(), |y, _| y.add(&x))?;
        chain.backward()?;
        drop(chain);
        // These nodes also hold each other through what they have saved.
        drop((0..50_000).try_fold(x.clone(), |y, _| y.mul(&y))?);
        x.grad().unwrap().item()
    };
    let slope =
        thread::Builder::new().stack_size(128 << 10).spawn(work).unwrap().join().unwrap()?;
    assert_eq!(slope.to_f64(), 1_000_001.0);
    Ok(())
}

/// The elements in row-major order, for a tensor whose storage counts up from zero.
fn positions(tensor: &Tensor) -> Vec<i64> {
    let dims = tensor.shape().iter().zip(tensor.strides());
    dims.fold(vec![tensor.offset() as i64], |starts, (&size, &stride)| {
        starts
            .iter()
            .flat_map(|start| (0..size).map(move |at| start + (at * stride) as i64))
            .collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), cases: 200, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn copies_and_reshapes_keep_the_order_of_any_view(
        sizes in prop::collection::vec(prop_oneof![1_i64..5, Just(37)], 1..4),
        swap in (0_i64..3, 0_i64..3),
        cut in (0_i64..3, 0_i64..2, 1_i64..3),
        rows in 1_usize..7,
    ) {
        let (rank, count) = (sizes.len() as i64, sizes.iter().product::<i64>());
        let view = Tensor::range(count as usize)?.view(&sizes)?.transpose(swap.0 % rank, swap.1 % rank)?;
        let view = view.slice(cut.0 % rank, Some(cut.1), None, cut.2)?;
        let expected = positions(&view);
        prop_assert_eq!(&view.to_vec::<i64>()?, &expected);
        prop_assert_eq!(&view.to(DType::F32)?.to_vec::<i64>()?, &expected);
        if view.numel().is_multiple_of(rows) {
            prop_assert_eq!(&view.reshape_to(&[rows, 1, view.numel() / rows])?.to_vec::<i64>()?, &expected);
        }
        let negated: Vec<i64> = expected.iter().map(|at| -at).collect();
        view.copy_(&Tensor::from_slice(&negated, view.shape())?)?;
        prop_assert_eq!(view.to_vec::<i64>()?, negated);
    }
}
