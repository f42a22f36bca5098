//! Random formulas keep their values and slopes through text and through each rewriting.

use tensorwood_base::Cpu;
use tensorwood_expr::{Expr, Input, Program};

/// A formula of two inputs, rich in what the rewritings look for, and finite where they are small.
fn random_formula(random: &mut impl FnMut(usize) -> usize) -> Expr {
    let [x, y] = Expr::inputs();
    let mut parts = vec![x.sigmoid(), (-&x).sigmoid(), x, y, 1.0.into(), (-1.0).into(), 0.0.into()];
    for _ in 0..12 {
        let [a, b, c] = [0; 3].map(|_| parts[random(parts.len())].clone());
        parts.push(match random(14) {
            0 => a + b,
            1 => a - b,
            2 => a * b,
            3 => -a,
            4 => 1.0 - a,
            5 => a.mul_add(b, c),
            6 => a / (b.tanh().exp() + 1.0),
            7 => a.sigmoid().ln(),
            8 => (-a.tanh().sigmoid()).ln_1p(),
            9 => (a.tanh().exp() + 1.0).ln(),
            10 => 1.0 - a.tanh().exp(),
            11 => Expr::input(1).is_below(0.0).select(a, b),
            12 => a.detach() * b.tanh(),
            _ => a.tanh().pow(2.0),
        });
    }
    parts.into_iter().skip(7).reduce(|sum, part| sum + part.tanh()).unwrap()
}

fn at(formula: &Expr, point: [f64; 2]) -> f64 {
    let mut value = [0.0];
    let program = Program::new([formula.clone()]);
    program.run(Cpu::new(1).unwrap().level(), &point.map(Input::All), &mut [&mut value]).unwrap();
    value[0]
}

#[test]
fn rewriting_keeps_values_and_two_derivatives() {
    let mut state = 1_u64;
    let mut random = |bound: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % bound
    };
    for _ in 0..300 {
        let formula = random_formula(&mut random);
        let text = Expr::print_all(std::slice::from_ref(&formula)).unwrap();
        let read = Expr::parse_all(&text, 2, 1000).unwrap();
        assert_eq!(Expr::print_all(&read).unwrap(), text);

        let stable = read[0].stabilized(1);
        let got =
            Expr::simplified(&[stable.clone(), stable.tangent(0), stable.tangent(0).tangent(0)]);
        let wanted = [formula.clone(), formula.derivative(0), formula.derivative(0).derivative(0)];
        for point in [[0.7, -0.3], [-1.3, 0.6]] {
            for (got, wanted) in got.iter().zip(&wanted) {
                let (got, wanted) = (at(got, point), at(wanted, point));
                assert!(
                    (got - wanted).abs() <= 1e-9 * (1.0 + wanted.abs()),
                    "{got}, {wanted}: {text}"
                );
            }
        }
    }
}

#[test]
fn one_less_a_sigmoid_keeps_its_digits() {
    let [x, y] = Expr::inputs();
    let hit = &y * x.sigmoid() + (1.0 - &y) * (1.0 - x.sigmoid());
    let miss = (1.0 - hit).ln();
    assert_eq!(at(&miss, [100.0, 1.0]), f64::NEG_INFINITY);
    assert!((at(&miss.stabilized(1), [100.0, 1.0]) + 100.0).abs() < 1e-12);
}
