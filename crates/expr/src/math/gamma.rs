//! The derivatives of the logarithm of the gamma function.

/// B₂ₖ / (2k)!, for k from one.
const BERNOULLI: [f64; 8] = [
    1.0 / 12.0,
    -1.0 / 720.0,
    1.0 / 30240.0,
    -1.0 / 1209600.0,
    1.0 / 47900160.0,
    -691.0 / 1307674368000.0,
    1.0 / 74724249600.0,
    -3617.0 / 10670622842880000.0,
];

/// The derivative of ln Γ of order `order + 1`, so digamma for 0. This one does not vectorise.
pub fn polygamma(order: u8, x: f64) -> f64 {
    let power = i32::from(order) + 1;
    let sign = if order.is_multiple_of(2) { -1.0 } else { 1.0 };
    let sum = if x > 0.0 {
        hurwitz_zeta(power, x)
    } else if x == x.floor() {
        // The two sides of digamma's poles disagree, and only a zero's sign chooses between them.
        match order {
            0 if x == 0.0 => 1.0 / x,
            0 => f64::NAN,
            _ => f64::INFINITY,
        }
    } else {
        let negative_terms = hurwitz_zeta(power, x.ceil() - x) - hurwitz_zeta(power, 1.0 - x);
        hurwitz_zeta(power, x - x.floor()) + sign * negative_terms
    };
    (1..=order).map(f64::from).product::<f64>() * sign * sum
}

/// Σ (x + k)^−`power` over k from zero, by Euler and Maclaurin's formula. For a `power` of one it
/// is less a constant that is infinite, which makes it minus digamma.
fn hurwitz_zeta(power: i32, mut x: f64) -> f64 {
    let (s, mut sum) = (f64::from(power), 0.0);
    while x < 9.0 + s {
        sum += x.powi(-power);
        x += 1.0;
    }
    let integral = if power == 1 { -libm::log(x) } else { x.powi(1 - power) / (s - 1.0) };
    let (first, inverse_square) = (x.powi(-power), 1.0 / (x * x));
    let (mut derivative, mut factor) = (s * first / x, s + 1.0);
    for coefficient in BERNOULLI {
        sum += coefficient * derivative;
        derivative *= factor * (factor + 1.0) * inverse_square;
        factor += 2.0;
    }
    sum + 0.5 * first + integral
}
