//! The elementary functions against `f64`, and the evaluator against the functions.

use tensorwood_base::{Cpu, knobs};
use tensorwood_expr::{Expr, Input, Program, math};

/// Every `stride`th `f32`, and the special ones.
fn floats(stride: usize) -> impl Iterator<Item = f32> {
    let special = [-0.0, 1.0, -1.0, f32::MAX, f32::MIN_POSITIVE, f32::INFINITY, f32::NEG_INFINITY];
    (0..=u32::MAX).step_by(stride).map(f32::from_bits).chain(special)
}

fn assert_within(ulps: f64, stride: usize, ours: impl Fn(f32) -> f32, exact: impl Fn(f64) -> f64) {
    for x in floats(stride) {
        let (ours, exact) = (ours(x), exact(x.into()));
        let rounded = (exact as f32).abs();
        if ours != exact as f32 && !(ours.is_nan() && exact.is_nan()) {
            let error = (f64::from(ours) - exact).abs() / f64::from(rounded.next_up() - rounded);
            assert!(error <= ulps, "at {x:e}, {ours:e} is {error} ulp from {exact:e}");
        }
    }
}

fn assert_bounds(stride: usize) {
    assert_within(1.1, stride, math::exp, f64::exp);
    assert_within(1.1, stride, math::ln, f64::ln);
    assert_within(1.6, stride, math::ln_1p, f64::ln_1p);
    assert_within(4.0, stride, math::tanh, f64::tanh);
    assert_within(3.0, stride, math::softplus, |x| {
        x.clamp(0.0, f64::INFINITY) + (-x.abs()).exp().ln_1p()
    });
    let normal = |x: f32| math::sigmoid(x.clamp(-87.0, f32::INFINITY));
    assert_within(3.0, stride, normal, |x| 1.0 / (1.0 + (-x.clamp(-87.0, f64::INFINITY)).exp()));
}

#[test]
fn errors_are_within_their_bounds() {
    assert_bounds(4099);
    assert_eq!([f32::NEG_INFINITY, 0.0, f32::INFINITY].map(math::sigmoid), [0.0, 0.5, 1.0]);
}

#[test]
#[ignore = "takes minutes, even with --release"]
fn errors_are_within_their_bounds_for_every_float() {
    assert_bounds(1);
}

#[test]
fn every_level_gives_the_bits_of_scalar_code() {
    let [x, y, c] = Expr::inputs();
    let program = Program::new([
        x.clone().exp(),
        x.clone().ln(),
        ((&x * &y + &c) / (1.0 - &y)).sigmoid().max(0.25),
        x.clone().equals(&y).select(&c, &x - 2.0),
        x.clone().is_below(&y).select(x.clone().ln_1p().sqrt(), x.clone().tanh()),
        y,
    ]);
    let scalar = |x: f32, y: f32| {
        let fraction = math::max(math::sigmoid((x * y + 3.0) / (1.0 - y)), 0.25);
        [
            math::exp(x),
            math::ln(x),
            fraction,
            if x == y { 3.0 } else { x - 2.0 },
            if x < y { math::ln_1p(x).sqrt() } else { math::tanh(x) },
            y,
        ]
    };
    let bits = |value: f32| (!value.is_nan()).then(|| value.to_bits());
    let xs: Vec<_> = floats(400_009).collect();
    let ys: Vec<_> =
        xs.iter().zip(0..).map(|(&x, at)| if at % 3 == 0 { x } else { at as f32 }).collect();
    for limit in ["scalar", "avx2", "auto"] {
        let _guard = knobs::patch("simd", limit).unwrap();
        let level = Cpu::new(1).unwrap().level();
        for len in [0, 1, 63, 64, 65, xs.len()] {
            let mut next = 0;
            program.run(
                level,
                &[Input::Each(&xs), Input::Each(&ys), Input::All(3.0)],
                len,
                |at, tiles| {
                    assert_eq!(std::mem::replace(&mut next, at.end), at.start);
                    for (lane, at) in at.enumerate() {
                        assert_eq!(
                            tiles.map(|tile| bits(tile[lane])),
                            scalar(xs[at], ys[at]).map(bits)
                        );
                    }
                },
            );
            assert_eq!(next, len);
        }
    }
}
