//! Machine code against the tiles, which run at the level `scalar`.

#![expect(unsafe_code, reason = "rows, and a result that replaces an input, need pointers")]

use tensorwood_base::{Cpu, knobs};
use tensorwood_expr::math::Real;
use tensorwood_expr::{Expr, Number, Program, Source};

struct Random(u64);

impl Random {
    fn below(&mut self, end: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % end
    }

    /// Mostly a small number, and one time in `rarity` an extreme one.
    fn number(&mut self, rarity: usize) -> f64 {
        const EXTREMES: [f64; 10] =
            [0.0, -0.0, 1.0, 1e-42, 1e-310, 3e10, -1e30, f64::INFINITY, -f64::INFINITY, f64::NAN];
        match self.below(rarity) {
            0 => EXTREMES[self.below(EXTREMES.len())],
            _ => self.below(97) as f64 / 12.0 - 3.0,
        }
    }
}

const UNARY: [fn(&Expr) -> Expr; 24] = [
    |x| -x,
    Expr::abs,
    Expr::sign,
    Expr::floor,
    Expr::ceil,
    Expr::trunc,
    Expr::round,
    Expr::sqrt,
    Expr::exp,
    Expr::exp_m1,
    Expr::exp2,
    Expr::ln,
    Expr::ln_1p,
    Expr::log2,
    Expr::log10,
    Expr::sigmoid,
    Expr::tanh,
    Expr::sin,
    Expr::cos,
    Expr::erf,
    Expr::erfc,
    Expr::erf_inverse,
    Expr::normal_cdf,
    Expr::is_nan,
];

const OTHERS: [fn(&Expr, &Expr, &Expr) -> Expr; 21] = [
    |a, b, _| a + b,
    |a, b, _| a - b,
    |a, b, _| a * b,
    |a, b, _| a / b,
    |a, b, _| a % b,
    |a, b, _| a.pow(b),
    |a, b, _| a.atan2(b),
    // The sign of a NaN is nobody's promise.
    |a, b, _| a.copysign(b.is_nan().select(1.0, b)),
    |a, b, _| a.max(b),
    |a, b, _| a.min(b),
    |a, b, _| a.maximum(b),
    |a, b, _| a.minimum(b),
    |a, b, _| a.equals(b),
    |a, b, _| a.is_at_most(b),
    |a, b, c| a.mul_add(b, c),
    |a, b, c| (-a).mul_add(b, c),
    |a, b, c| a.select(b, c),
    |a, b, c| a.is_below(b).select(c, a),
    |a, b, _| a.is_below(b).select(b, a),
    |a, b, c| a.differs_from(b).select(c, 0.0),
    |a, b, c| a.equals(b).equals(0.0).select(c, b),
];

/// Runs over rows of the inputs: two arrays, of which the first result may replace the first; a
/// number for each row; and one for all.
fn assert_levels_agree<T: Number + Real>(formulas: &[Expr], random: &mut Random, rarity: usize) {
    let line = 64 / size_of::<T>();
    let (rows, is_in_place) = (1 + random.below(5), random.below(2) == 0);
    let is_ragged = rows == 1 || !is_in_place;
    let len = line * (1 + random.below(11)) + random.below(line) * usize::from(is_ragged);
    let pitch = len.next_multiple_of(line) + line * random.below(2);
    let mut numbers = |count| Vec::from_iter((0..count).map(|_| T::of(random.number(rarity))));
    let [first, second, of_rows, of_all] = [rows * pitch, rows * pitch, rows, 1].map(&mut numbers);
    let of_rows: Vec<_> = of_rows.iter().flat_map(|&value| vec![value; line]).collect();

    let program = Program::new(formulas.iter().cloned());
    let plain = program.kernel(T::LANE).unwrap();
    let streaming = plain.streaming(|at| at > 0 || !is_in_place);
    let run = |limit: &str, kernel: &tensorwood_expr::Kernel| {
        let _guard = knobs::patch("simd", limit).unwrap();
        let level = Cpu::new(1).unwrap().level();
        let mut rooms = vec![vec![T::of(7.0); rows * pitch + line]; formulas.len()];
        let aligned = rooms.iter_mut().map(|room| {
            let skipped = room.as_ptr().align_offset(64);
            &mut room[skipped..][..rows * pitch]
        });
        let mut results: Vec<_> = aligned.collect();
        results[0].copy_from_slice(&first);
        let starts: Vec<*mut u8> = results.iter_mut().map(|it| it.as_mut_ptr().cast()).collect();
        let inputs = [
            Source::Each(if is_in_place { starts[0] } else { first.as_ptr().cast() }),
            Source::Each(second.as_ptr().cast()),
            Source::Row(of_rows.as_ptr().cast()),
            Source::all(of_all[0]),
        ];
        let pitches = [vec![pitch * size_of::<T>(); formulas.len() + 2], vec![64, 0]].concat();
        // SAFETY: every array has the rows. Only the first result is an input, with no ragged rows.
        unsafe {
            match rows {
                1 => kernel.run(level, &inputs, &starts, len),
                _ => kernel.run_rows(level, &inputs, &starts, &pitches, [rows, len]),
            }
        }
        let values = results.into_iter().flatten();
        Vec::from_iter(values.map(|x| (!x.is_nan()).then(|| x.widen().to_bits())))
    };
    let expected = run("scalar", plain);
    for limit in ["avx2", "auto"] {
        for kernel in [plain, &streaming] {
            assert!(run(limit, kernel) == expected, "{limit} on {rows} x {len}: {program:?}");
        }
    }
}

#[test]
fn each_primitive_gives_the_bits_of_its_tiles() {
    let (mut random, inputs) = (Random(1), Expr::inputs::<4>());
    for [a, b, c] in [[0, 1, 2], [1, 3, 0], [2, 0, 1], [3, 2, 0], [0, 0, 0]] {
        let [a, b, c] = [a, b, c].map(|at| &inputs[at]);
        let (unary, others) = (UNARY.map(|step| step(a)), OTHERS.map(|step| step(a, b, c)));
        for formula in unary.into_iter().chain(others) {
            for rarity in [2, 1000] {
                let formulas = [formula.clone(), a + b];
                for formulas in [&formulas[..1], &formulas] {
                    assert_levels_agree::<f32>(formulas, &mut random, rarity);
                    assert_levels_agree::<f64>(formulas, &mut random, rarity);
                }
            }
        }
    }
}

#[test]
fn random_formulas_give_the_bits_of_their_tiles() {
    let mut random = Random(2);
    for round in 0..400 {
        let mut parts = Expr::inputs::<4>().to_vec();
        parts.extend([0.0, 1.0, random.number(3)].map(Expr::from));
        for _ in 0..2 + random.below(60) {
            let [a, b, c] = [0; 3].map(|_| parts[random.below(parts.len())].clone());
            parts.push(match random.below(4) {
                0 => UNARY[random.below(UNARY.len())](&a),
                1 => OTHERS[random.below(OTHERS.len())](&a, &b, &c),
                _ => OTHERS[random.below(3)](&a, &b, &c),
            });
        }
        // So many values are alive at once that registers run out.
        let bounded = |part: &Expr| part.is_nan().select(0.5, part.max(-9.0).min(9.0));
        let total = parts.iter().fold(Expr::from(0.0), |sum, part| bounded(part) + sum);
        let mut formulas =
            Vec::from_iter((0..=round % 3).map(|_| parts[random.below(parts.len())].clone()));
        formulas.insert(random.below(2), total);
        assert_levels_agree::<f32>(&formulas, &mut random, 300);
        assert_levels_agree::<f64>(&formulas, &mut random, 300);
    }
}
