//! The elementary functions against the C library's, through the evaluator's vector loops.

use std::f64::consts::{EULER_GAMMA, LN_2, PI, SQRT_2};

use tensorwood_base::Cpu;
use tensorwood_expr::math::{self, Real};
use tensorwood_expr::{Expr, Input, Number, Program};

/// A formula, what it should give, and its documented bound in ulps.
type Case = (&'static str, fn(&Expr, &Expr) -> Expr, fn(f64, f64) -> f64, f64);

const UNARY: [Case; 17] = [
    ("exp", |x, _| x.exp(), |x, _| x.exp(), 1.1),
    ("exp_m1", |x, _| x.exp_m1(), |x, _| x.exp_m1(), 2.0),
    ("ln", |x, _| x.ln(), |x, _| x.ln(), 1.1),
    ("ln_1p", |x, _| x.ln_1p(), |x, _| x.ln_1p(), 1.6),
    ("exp2", |x, _| x.exp2(), |x, _| x.exp2(), 1.5),
    ("log2", |x, _| x.log2(), |x, _| x.log2(), 2.0),
    ("log10", |x, _| x.log10(), |x, _| x.log10(), 2.5),
    ("softplus", |x, _| x.softplus(), |x, _| math::max(x, 0.0) + (-x.abs()).exp().ln_1p(), 3.0),
    ("tanh", |x, _| x.tanh(), |x, _| x.tanh(), 3.5),
    (
        "sigmoid",
        |x, _| x.max(-87.0).sigmoid(),
        |x, _| 1.0 / (1.0 + (-math::max(x, -87.0)).exp()),
        3.0,
    ),
    ("sin", |x, _| x.sin(), |x, _| x.sin(), 2.0),
    ("cos", |x, _| x.cos(), |x, _| x.cos(), 2.0),
    ("erf", |x, _| x.erf(), |x, _| libm::erf(x), 2.5),
    ("erfc", |x, _| x.erfc(), |x, _| libm::erfc(x), 8.0),
    ("normal_cdf", |x, _| x.normal_cdf() + 1.0, |x, _| 1.0 + libm::erfc(-x / SQRT_2) / 2.0, 1.5),
    ("erf_inverse", |x, _| x.erf_inverse(), |x, _| erf_inverse(x), 12.0),
    ("ln_gamma", |x, _| x.abs().ln_gamma(), |x, _| libm::lgamma(x.abs()), 3.0),
];

const BINARY: [Case; 3] = [
    ("pow", |x, y| x.pow(y), f64::powf, 2.0),
    ("atan2", |x, y| x.atan2(y), f64::atan2, 2.5),
    ("rem", |x, y| x % y, |x, y| x % y, 0.0),
];

/// By bisection of the bits.
fn erf_inverse(y: f64) -> f64 {
    let size = y.abs();
    if size == 0.0 || size >= 1.0 || y.is_nan() {
        return y / (1.0 - size).sqrt();
    }
    let is_short = |x| if size < 0.5 { libm::erf(x) < size } else { libm::erfc(x) > 1.0 - size };
    let keep = |bits: u64, bit: u32| Some(bits | 1 << bit).filter(|&b| is_short(f64::from_bits(b)));
    f64::from_bits((0..63).rev().fold(0, |bits, bit| keep(bits, bit).unwrap_or(bits)) + 1)
        .copysign(y)
}

fn assert_within<T: Real + Number>((name, formula, exact, bound): Case, xs: &[T], ys: &[T]) {
    let [x, y] = Expr::inputs();
    let mut values = xs.to_vec();
    let (level, inputs) = (Cpu::new(1).unwrap().level(), [Input::Each(xs), Input::Each(ys)]);
    Program::new([formula(&x, &y)]).run(level, &inputs, &mut [&mut values]).unwrap();
    // For `f64`, the reference has errors of its own.
    let bound = if T::IS_DOUBLE && bound > 0.0 { bound + 2.0 } else { bound };
    for ((x, y), ours) in xs.iter().zip(ys).zip(values) {
        let (x, y, ours) = (x.widen(), y.widen(), ours.widen());
        let exact = exact(x, y);
        let size = T::of(exact).abs().widen();
        let next = if T::IS_DOUBLE { size.next_up() } else { (size as f32).next_up().into() };
        let error = (ours - exact).abs() / (next - size);
        let is_close = ours == T::of(exact).widen() || error <= bound;
        let is_right = is_close && ours.is_sign_negative() == exact.is_sign_negative();
        assert!(
            is_right || ours.is_nan() && exact.is_nan(),
            "{name}({x:e}, {y:e}) is {ours:e}, {error} ulp from {exact:e}"
        );
    }
}

fn assert_bounds<T: Real + Number>(count: u64) {
    let special = [0.0, 0.5, 1.0, 2.0, 3.0, 1e-40, 1e-310, 3e38, 1e308, f64::INFINITY, f64::NAN];
    let special = special.into_iter().flat_map(|x| [x, -x]).map(T::of);
    let spread = |seed: u64| {
        (1..count).map(move |at| {
            let bits = at.wrapping_mul(seed);
            let unit = bits as i64 as f64 / i64::MAX as f64;
            T::of(match (bits >> 20) % 6 {
                0 if T::IS_DOUBLE => f64::from_bits(bits),
                0 => f32::from_bits((bits >> 32) as u32).into(),
                1 => (unit * 20.0).round(),
                2 => unit * if T::IS_DOUBLE { 750.0 } else { 105.0 },
                3 => unit * 7.0,
                4 => unit,
                _ => 1.0 - unit.powi(9),
            })
        })
    };
    let pairs = special.clone().flat_map(|x| special.clone().map(move |y| (x, y)));
    let others = spread(0x9E37_79B9_7F4A_7C15).zip(spread(0xD1B5_4A32_D192_ED03));
    let (xs, ys): (Vec<_>, Vec<_>) = pairs.chain(others).unzip();
    UNARY.into_iter().chain(BINARY).for_each(|case| assert_within(case, &xs, &ys));
}

#[test]
fn errors_are_within_their_bounds() {
    assert_bounds::<f32>(100_000);
    assert_bounds::<f64>(100_000);
}

#[test]
#[ignore = "takes an hour, even with --release"]
fn errors_are_within_their_bounds_for_every_single() {
    for high in 0..1 << 16 {
        let xs: Vec<_> = (0..1 << 16).map(|low| f32::from_bits(high << 16 | low)).collect();
        UNARY.into_iter().for_each(|case| assert_within(case, &xs, &xs));
    }
}

#[test]
fn exact_points_are_exact() {
    let edges = [f32::NEG_INFINITY, 0.0, f32::INFINITY];
    assert_eq!(edges.map(math::sigmoid), [0.0, 0.5, 1.0]);
    assert_eq!(edges.map(math::normal_cdf), [0.0, 0.5, 1.0]);
    assert_eq!(edges.map(math::tanh), [-1.0, 0.0, 1.0]);
    assert_eq!(edges.map(math::softplus), [0.0, std::f32::consts::LN_2, f32::INFINITY]);
    assert_eq!((math::exp(0.0), math::ln(1.0), math::sin_cos(0.0)), (1.0, 0.0, (0.0, 1.0)));
    for n in -22..=22_i8 {
        let (two, ten): (f32, f64) = (2_f32.powi(n.into()), format!("1e{n}").parse().unwrap());
        assert_eq!((math::log2(two), math::exp2(f32::from(n))), (n.into(), two));
        assert_eq!((math::log10(ten), math::log10(ten as f32)), (n.into(), n.into()));
    }
    for (base, exponent) in (2..=10).flat_map(|base| (0..=7).map(move |power| (base, power))) {
        let exact = i32::pow(base, exponent);
        assert_eq!(math::pow(base as f32, exponent as f32), exact as f32, "{base}^{exponent}");
        assert_eq!(math::pow(f64::from(base), exponent.into()), exact.into(), "{base}^{exponent}");
    }
}

#[test]
fn polygamma_has_its_known_values() {
    let known = [
        (0, 1.0, -EULER_GAMMA),
        (0, -0.5, 2.0 - EULER_GAMMA - 2.0 * LN_2),
        (1, 1.0, PI * PI / 6.0),
        (1, -0.5, PI * PI / 2.0 + 4.0),
        (3, 0.5, PI.powi(4)),
    ];
    for (order, x, exact) in known {
        assert!((math::polygamma(order, x) / exact - 1.0).abs() < 1e-13, "order {order} at {x}");
    }
    assert_eq!(math::polygamma(0, 0.0), f64::NEG_INFINITY);
    assert!(math::polygamma(0, -3.0).is_nan());
}
