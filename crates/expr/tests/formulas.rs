//! The evaluator against scalar code, and derivatives against differences.

use std::fmt::Debug;

use tensorwood_base::{Cpu, knobs};
use tensorwood_expr::{Expr, Input, Number, Program, Source, math};

fn evaluate<T: Number>(
    program: &Program,
    inputs: &[Input<'_, T>],
    shape: [usize; 2],
) -> Vec<Vec<T>> {
    let mut results = vec![vec![T::zeroed(); shape[1]]; shape[0]];
    let mut slices: Vec<_> = results.iter_mut().map(Vec::as_mut_slice).collect();
    program.run(Cpu::new(1).unwrap().level(), inputs, &mut slices).unwrap();
    results
}

fn at<T: Number + Debug>(formula: &Expr, point: &[T]) -> T {
    let inputs: Vec<_> = point.iter().copied().map(Input::All).collect();
    evaluate(&Program::new([formula.clone()]), &inputs, [1, 1])[0][0]
}

#[test]
fn every_level_gives_the_bits_of_scalar_code() {
    let [x, y, c] = Expr::inputs();
    let program = Program::new([
        x.exp(),
        x.exp().ln(),
        ((&x * &y + (&c + 1.0).sqrt()) / (1.0 - &y)).sigmoid().max(0.25),
        x.equals(&y).select(&c, &x - 2.0),
        x.is_below(&y).select(x.ln_1p().sqrt(), x.tanh()),
        x.pow(&c) + x.erf(),
        x.exp(),
        &c * &c,
        y,
    ]);
    let scalar = |x: f32, y: f32| {
        [
            math::exp(x),
            math::ln(math::exp(x)),
            math::max(math::sigmoid((x * y + 2.0) / (1.0 - y)), 0.25),
            if x == y { 3.0 } else { x - 2.0 },
            if x < y { math::ln_1p(x).sqrt() } else { math::tanh(x) },
            math::pow(x, 3.0) + math::erf(x),
            math::exp(x),
            9.0,
            y,
        ]
    };
    let bits = |value: f32| (!value.is_nan()).then(|| value.to_bits());
    let xs: Vec<_> = (0..=u32::MAX).step_by(400_009).map(f32::from_bits).collect();
    let ys: Vec<_> =
        xs.iter().zip(0..).map(|(&x, at)| if at % 3 == 0 { x } else { at as f32 }).collect();
    for limit in ["scalar", "avx2", "auto"] {
        let _guard = knobs::patch("simd", limit).unwrap();
        for len in [0, 1, 15, 16, 17, 513, xs.len()] {
            let inputs = [Input::Each(&xs), Input::Each(&ys), Input::All(3.0)];
            let results = evaluate(&program, &inputs, [9, len]);
            for at in 0..len {
                let ours: Vec<_> = results.iter().map(|result| bits(result[at])).collect();
                assert_eq!(ours, scalar(xs[at], ys[at]).map(bits));
            }
        }
    }
}

#[test]
#[expect(unsafe_code, reason = "a result that replaces an input needs pointers")]
fn random_formulas_give_the_bits_of_their_steps_alone() {
    const LEN: usize = 16 * 45 + 3;

    let mut state = 1_u64;
    let mut below = |end: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % end
    };
    let bits =
        |values: &[f32]| Vec::from_iter(values.iter().map(|x| (!x.is_nan()).then(|| x.to_bits())));
    for round in 0..150 {
        let _guard = knobs::patch("simd", ["scalar", "avx2", "auto"][round % 3]).unwrap();
        let mut values: Vec<Vec<f32>> =
            (0..2).map(|_| (0..LEN).map(|_| below(41) as f32 / 7.0 - 2.0).collect()).collect();
        values.push(vec![0.3; LEN]);
        let mut formulas = Expr::inputs::<3>().to_vec();
        for _ in 0..4 + below(30) {
            let count = formulas.len();
            let [a, b] = [0; 2].map(|_| if below(2) == 0 { count - 1 } else { below(count) });
            let (x, y) = (&formulas[a], &formulas[b]);
            let (formula, step): (_, fn(f32, f32) -> f32) = match below(11) {
                0 | 1 => (x + y, |x, y| x + y),
                2 | 3 => (x - y, |x, y| x - y),
                4 | 5 => (x * y, |x, y| x * y),
                6 => (x / y, |x, y| x / y),
                7 => (x.max(y), math::max),
                8 => (x.min(y), math::min),
                9 => (-x.abs(), |x, _| -x.abs()),
                _ => (x.tanh(), |x, _| math::tanh(x)),
            };
            formulas.push(formula);
            values.push((0..LEN).map(|at| step(values[a][at], values[b][at])).collect());
        }
        let chosen = [formulas.len() - 1 - below(2), below(formulas.len()), below(formulas.len())];
        let program = Program::new(chosen.map(|at| formulas[at].clone()));
        let (kernel, level) = (program.kernel(f32::LANE).unwrap(), Cpu::new(1).unwrap().level());
        for kernel in [kernel, &kernel.streaming(|at| at > 0)] {
            // Room for each result to start on a cache line.
            let mut rooms = [0; 3].map(|_| vec![0.0_f32; LEN + 16]);
            let mut results = rooms.each_mut().map(|room| {
                let skipped = room.as_ptr().align_offset(64);
                &mut room[skipped..][..LEN]
            });
            results[0].copy_from_slice(&values[0]);
            let starts = results.each_mut().map(|result| result.as_mut_ptr().cast());
            let inputs = [
                Source::Each(starts[0]),
                Source::Each(values[1].as_ptr().cast()),
                Source::all(0.3_f32),
            ];
            // SAFETY: all have `LEN` numbers, and only the first result is an input.
            unsafe { kernel.run(level, &inputs, &starts, LEN) };
            assert_eq!(
                results.map(|result| bits(result)),
                chosen.map(|at| bits(&values[at])),
                "{round}"
            );
        }
    }
}

#[test]
fn integers_wrap_and_never_trap() {
    let [a, b] = Expr::inputs();
    assert_eq!(at(&(&a + &b), &[200_u8, 100]), 44);
    assert_eq!(at(&(&a / &b), &[i64::MIN, -1]), i64::MIN);
    assert_eq!((at(&(&a / &b), &[7, 0]), at(&(&a % &b), &[7, 0])), (0, 7));
    let sizes = (0..63)
        .flat_map(|bit| [(1_i64 << bit) - 1, 1 << bit, -(1 << bit), 0x5DEE_CE66_D1CE_4E5B >> bit]);
    let (xs, ys): (Vec<_>, Vec<_>) =
        sizes.clone().flat_map(|x| sizes.clone().filter(|&y| y != 0).map(move |y| (x, y))).unzip();
    let results = evaluate(
        &Program::new([&a / &b, &a % &b]),
        &[Input::Each(&xs), Input::Each(&ys)],
        [2, xs.len()],
    );
    for (at, (x, y)) in xs.into_iter().zip(ys).enumerate() {
        assert_eq!((results[0][at], results[1][at]), (x / y, x % y), "{x} by {y}");
    }
    assert_eq!([[-8, 99], [8, 99], [-8, 2]].map(|point| at(&(&a >> &b), &point)), [-1, 0, -2]);
    assert_eq!([[3, 4], [-1, -3], [2, -1]].map(|point| at(&a.pow(&b), &point)), [81, -1, 0]);
    assert_eq!(at(&a.is_below(&b), &[1, u64::MAX]), 1);
    assert!(Program::new([a.exp()]).kernel(i32::LANE).is_err());
}

#[test]
fn derivatives_of_two_orders_match_differences() {
    let [x, y] = Expr::inputs();
    let unary = [
        Expr::abs,
        Expr::sqrt,
        Expr::exp,
        Expr::exp_m1,
        Expr::ln,
        Expr::ln_1p,
        Expr::exp2,
        Expr::log2,
        Expr::log10,
        Expr::softplus,
        Expr::sigmoid,
        Expr::tanh,
        Expr::sin,
        Expr::cos,
        Expr::erf,
        Expr::erfc,
        Expr::erf_inverse,
        Expr::normal_cdf,
        Expr::ln_gamma,
        Expr::square,
        Expr::floor,
    ];
    let binary = [
        &x / &y - &x,
        &y % &x,
        x.pow(&y),
        x.atan2(&y),
        x.copysign(-&y),
        x.max(&y),
        x.min(&y),
        x.maximum(&y),
        x.minimum(&y),
        x.mul_add(&y, &x),
        x.is_below(&y).select(&x * &y, &y),
    ];
    for formula in unary.map(|function| function(&(&x * &y))).into_iter().chain(binary) {
        for formula in [formula.derivative(0), formula.derivative(1), formula] {
            for (index, [dx, dy]) in [[1e-6, 0.0], [0.0, 1e-6]].into_iter().enumerate() {
                let rise =
                    at(&formula, &[0.4 + dx, 0.9 + dy]) - at(&formula, &[0.4 - dx, 0.9 - dy]);
                let slope: f64 = at(&formula.derivative(index), &[0.4, 0.9]);
                assert!((slope - rise / 2e-6).abs() < 1e-7, "{formula:?} along {index}");
            }
        }
    }
}

#[test]
fn kinks_and_replaced_slopes() {
    let [x, y] = Expr::inputs();
    let slopes = |formula: Expr| [0, 1].map(|index| at(&formula.derivative(index), &[0.0, 0.0]));
    assert_eq!(slopes(x.max(&y)), [0.0, 1.0]);
    assert_eq!(slopes(x.maximum(&y)), [0.5, 0.5]);
    assert_eq!(slopes(x.abs() + y.pow(0.0)), [0.0, 0.0]);
    assert_eq!(slopes(x.is_above(0.0).select(&x, 1.0).ln()), [0.0, 0.0]);
    assert_eq!(slopes(x.exp().with_slopes([(&y, 7.0.into())])), [0.0, 7.0]);
}

#[test]
fn long_and_wide_formulas_compose() {
    let [x, y] = Expr::inputs();
    let long = (0..20_000).fold(x.clone(), |sum, _| sum + &y);
    assert_eq!(at(&long.of(&[y.square(), x]), &[2.0, 3.0]), 40_009.0);
    assert_eq!(at(&long.derivative(1), &[2.0, 3.0]), 20_000.0);

    // Every term is alive until the innermost sum, so they outgrow the scratch on the stack.
    let wide = (0..300).fold(Expr::from(0.0), |sum, k| (&y + f64::from(k)) + sum);
    let ys: Vec<_> = (0..1000).collect();
    let sums = evaluate(&Program::new([wide]), &[Input::All(0), Input::Each(&ys)], [1, 1000]);
    assert!(ys.iter().zip(&sums[0]).all(|(y, &sum)| sum == 300 * y + 44_850));
}
