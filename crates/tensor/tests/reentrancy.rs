//! Backward within backward, and on many threads. These also run under ThreadSanitizer.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Barrier, Mutex, OnceLock};
use std::thread::{self, ThreadId};

use tensorwood_base::{Result, bail};
use tensorwood_tensor::autograd::{self, Function, MAX_DEPTH, Options, Pass};
use tensorwood_tensor::{DType, Tensor};

const RETAIN: Options = Options { retain_graph: Some(true), create_graph: false };

fn leaf(value: f64) -> Result<Tensor> {
    let tensor = Tensor::scalar(value, DType::F64)?;
    tensor.set_requires_grad(true)?;
    Ok(tensor)
}

fn slope(leaf: &Tensor) -> f64 {
    leaf.grad().unwrap().item().unwrap().to_f64()
}

/// The identity, with any backward.
struct Custom<F>(F);

impl<F: FnMut(&mut Pass<'_>) -> Result<()> + Send + 'static> Function for Custom<F> {
    const NAME: &str = "CustomBackward";

    fn forward(&mut self, inputs: &[Tensor], _saved: &mut Vec<Tensor>) -> Result<Vec<Tensor>> {
        Ok(vec![inputs[0].duplicate()?])
    }

    fn backward(&mut self, pass: &mut Pass<'_>) -> Result<()> {
        self.0(pass)
    }
}

fn custom(
    input: &Tensor,
    backward: impl FnMut(&mut Pass<'_>) -> Result<()> + Send + 'static,
) -> Result<Tensor> {
    Ok(Custom(backward).apply(std::slice::from_ref(input))?.remove(0))
}

type Visit = Arc<dyn Fn(usize) -> Result<()> + Send + Sync>;

/// A node whose slope is `levels`, which it finds by nesting that many backward passes. Each calls
/// `visit` with the levels that are left.
fn nest(input: &Tensor, levels: usize, visit: Visit) -> Result<Tensor> {
    custom(input, move |pass| {
        visit(levels)?;
        let mut total = 1.0;
        if levels > 1 {
            let _recording = autograd::enable_grad();
            let inner = leaf(0.0)?;
            nest(&inner, levels - 1, visit.clone())?.backward()?;
            total += slope(&inner);
        }
        pass.give(0, |pass| pass.grad().mul(total))
    })
}

#[test]
fn nesting_moves_to_fresh_threads_and_bounds_their_locks() -> Result<()> {
    let seen = Arc::new(Mutex::new(HashMap::<ThreadId, Vec<usize>>::new()));
    let log = seen.clone();
    let visit = move |_| {
        assert!(!autograd::is_grad_enabled());
        assert_ne!(thread::current().name(), Some("tensorwood"), "the pool only computes");
        let mut log = log.lock().unwrap();
        log.entry(thread::current().id()).or_default().push(autograd::node_locks_held());
        Ok(())
    };
    let x = leaf(3.0)?;
    nest(&x, 2000, Arc::new(visit))?.backward()?;
    assert_eq!(slope(&x), 2000.0);

    let seen = seen.lock().unwrap();
    assert_eq!(seen.len(), 2000_usize.div_ceil(MAX_DEPTH));
    assert_eq!(seen[&thread::current().id()].len(), MAX_DEPTH);
    for locks in seen.values() {
        assert!(locks.len() <= MAX_DEPTH && locks.iter().copied().eq(1..=locks.len()));
    }
    assert_eq!(autograd::node_locks_held(), 0);
    Ok(())
}

#[test]
fn errors_and_panics_come_back_across_threads() -> Result<()> {
    let fail = |left| if left == 50 { bail!("deep trouble") } else { Ok(()) };
    let error = nest(&leaf(0.0)?, 200, Arc::new(fail))?.backward().unwrap_err();
    assert_eq!(error.to_string(), "deep trouble");

    let crash = |left| if left == 50 { std::panic::panic_any(left) } else { Ok(()) };
    let output = nest(&leaf(0.0)?, 200, Arc::new(crash))?;
    let payload = catch_unwind(AssertUnwindSafe(|| output.backward())).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&50_usize));

    assert!(autograd::is_grad_enabled() && autograd::node_locks_held() == 0);
    let x = leaf(0.0)?;
    nest(&x, 70, Arc::new(|_| Ok(())))?.backward()?;
    assert_eq!(slope(&x), 70.0);
    Ok(())
}

#[test]
fn a_node_that_re_enters_itself_fails() -> Result<()> {
    for levels in [1, 3 * MAX_DEPTH] {
        let output = Arc::new(Mutex::new(None::<Tensor>));
        let shared = output.clone();
        let re_enter: Visit = Arc::new(move |left| {
            let output = if left == 1 { shared.lock().unwrap().take() } else { None };
            output.map_or(Ok(()), |output| output.backward())
        });
        let outer = nest(&leaf(0.0)?, levels, re_enter)?;
        *output.lock().unwrap() = Some(outer.clone());
        assert!(outer.backward().unwrap_err().to_string().contains("re-entered"));
    }
    Ok(())
}

#[test]
fn a_cycle_of_locks_fails_on_one_thread_and_lets_the_other_finish() -> Result<()> {
    let both_inside = Arc::new(Barrier::new(2));
    let outputs = Arc::new(OnceLock::<Vec<Tensor>>::new());
    let node = |other: usize| {
        let (both_inside, outputs, mut is_first) =
            (both_inside.clone(), Arc::downgrade(&outputs), true);
        custom(&leaf(0.0)?, move |_| {
            if !std::mem::take(&mut is_first) {
                return Ok(());
            }
            both_inside.wait();
            outputs.upgrade().unwrap().get().unwrap()[other].backward()
        })
    };
    outputs.set(vec![node(1)?, node(0)?]).unwrap();
    let errors: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> =
            outputs.get().unwrap().iter().map(|out| scope.spawn(|| out.backward())).collect();
        threads.into_iter().filter_map(|thread| thread.join().unwrap().err()).collect()
    });
    assert!(matches!(&errors[..], [only] if only.to_string().contains("deadlock")), "{errors:?}");
    Ok(())
}

#[test]
fn threads_share_a_graph_and_lose_no_update() -> Result<()> {
    let weights = Tensor::filled(&[50_000], 1.0, DType::F32)?;
    weights.set_requires_grad(true)?;
    let mut calls = 0.0;
    // The nth pass gives n, whichever thread it is on.
    let counted = custom(&weights.mul(&weights)?, move |pass| {
        calls += 1.0;
        pass.give(0, |pass| pass.grad().mul(calls))
    })?;
    let loss = [nest(&counted.sum()?, 70, Arc::new(|_| Ok(())))?];
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                (0..3).for_each(|_| autograd::backward(&loss, &[], None, RETAIN).unwrap())
            });
        }
    });
    let expected = 2.0 * 70.0 * (1..=24).sum::<i32>() as f32;
    assert!(weights.grad().unwrap().to_vec::<f32>()?.iter().all(|&sum| sum == expected));
    Ok(())
}

#[test]
fn crossed_writes_neither_deadlock_nor_tear() -> Result<()> {
    let tensors =
        [Tensor::filled(&[20_000], 1, DType::I64)?, Tensor::filled(&[20_000], 2, DType::I64)?];
    thread::scope(|scope| {
        for to in [0, 1, 0, 1] {
            let (target, source) = (&tensors[to], &tensors[1 - to]);
            scope.spawn(move || {
                for _ in 0..30 {
                    target.add_(source).unwrap();
                    let seen = source.to_vec::<i64>().unwrap();
                    assert!(seen.iter().all(|&value| value == seen[0]));
                }
            });
        }
    });
    assert_eq!(tensors.each_ref().map(Tensor::version), [60, 60]);
    Ok(())
}
