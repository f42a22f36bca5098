//! The update rules, with PyTorch's options and defaults.

// A closure takes `#[inline(always)]` only as an argument, hence `identity`.
use std::convert::identity;

use tensorwood_base::{Result, ensure};
use tensorwood_expr::math;

use super::sweep::sweep;
use super::{Rule, State};
use crate::{DType, Float, Tensor, with_float};

/// Declares a rule's options with their defaults.
macro_rules! options {
    ($(#[$doc:meta])* $Rule:ident { $($(#[$about:meta])* $name:ident: $Type:ty = $default:expr,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $Rule {
            $($(#[$about])* pub $name: $Type,)*
            /// The share of the parameter that is added to its gradient.
            pub weight_decay: f64,
            /// Whether to climb the gradient.
            pub maximize: bool,
        }

        impl Default for $Rule {
            fn default() -> Self {
                Self { $($name: $default,)* weight_decay: 0.0, maximize: false }
            }
        }
    };
}

/// Refuses the named options of a rule if they are negative or NaN.
macro_rules! require_not_negative {
    ($title:literal, $rule:ident: $($name:ident),*) => {$(
        let value = $rule.$name;
        ensure!(value >= 0.0, "{}: `{}` must be at least 0, not {value}", $title, stringify!($name));
    )*};
}

options! {
    /// Gradient descent, with optional momentum.
    Sgd {
        /// The learning rate.
        lr: f64 = 1e-3,
        /// The share of the velocity that outlives a step.
        momentum: f64 = 0.0,
        /// The share of each gradient but the first that the velocity does not get.
        dampening: f64 = 0.0,
        /// Whether to look one step ahead.
        nesterov: bool = false,
    }
}

impl Rule for Sgd {
    const STATE: &'static [&'static str] = &["momentum_buffer"];

    fn check(&self) -> Result<()> {
        require_not_negative!("SGD", self: lr, momentum, weight_decay);
        ensure!(
            !self.nesterov || (self.momentum > 0.0 && self.dampening == 0.0),
            "SGD: `nesterov` needs a positive `momentum` and no `dampening`"
        );
        Ok(())
    }

    fn update(&self, param: &Tensor, grad: &Tensor, [velocity, ..]: &mut State) -> Result<()> {
        let gain = if velocity.is_some() { 1.0 - self.dampening } else { 1.0 };
        let nesterov = self.nesterov;
        with_float!(param.dtype(), T => {
            let slope = Slope::<T>::new(self.maximize, self.weight_decay);
            let (lr, momentum, gain) = (self.lr as T, self.momentum as T, gain as T);
            if self.momentum == 0.0 {
                return sweep([param], grad, #[inline(always)] move |[p], g| {
                    [slope.at(p, g).mul_add(-lr, p)]
                });
            }
            sweep([param, buffer(velocity, param, 0.0)?], grad, #[inline(always)] move |[p, v], g| {
                let g = slope.at(p, g);
                let v = flush(v.mul_add(momentum, gain * g));
                let direction = if nesterov { v.mul_add(momentum, g) } else { v };
                [direction.mul_add(-lr, p), v]
            })
        })
    }
}

options! {
    /// Steps by a running mean of the gradient, over its running root mean square.
    Adam {
        /// The learning rate.
        lr: f64 = 1e-3,
        /// The shares of the mean and of the mean square that outlive a step.
        betas: [f64; 2] = [0.9, 0.999],
        /// Keeps the divisor from zero.
        eps: f64 = 1e-8,
        /// Whether to divide by the greatest mean square so far.
        amsgrad: bool = false,
        /// Whether `weight_decay` shrinks the parameter directly, which makes this AdamW.
        decoupled_weight_decay: bool = false,
    }
}

impl Adam {
    /// AdamW's defaults.
    pub fn decoupled() -> Self {
        Self { weight_decay: 1e-2, decoupled_weight_decay: true, ..Self::default() }
    }
}

impl Rule for Adam {
    const STATE: &'static [&'static str] = &["step", "exp_avg", "exp_avg_sq", "max_exp_avg_sq"];

    fn check(&self) -> Result<()> {
        require_not_negative!("Adam", self: lr, eps, weight_decay);
        let are_shares = self.betas.iter().all(|beta| (0.0..1.0).contains(beta));
        ensure!(are_shares, "Adam: `betas` must be at least 0 and below 1, not {:?}", self.betas);
        Ok(())
    }

    fn update(&self, param: &Tensor, grad: &Tensor, state: &mut State) -> Result<()> {
        let [step, mean, square, peak] = state;
        let (mean, square) = (buffer(mean, param, 0.0)?, buffer(square, param, 0.0)?);
        let step = count(step)?;
        let [seen, seen_squares] = self.betas.map(|beta| 1.0 - libm::pow(beta, step));
        // Both corrections for the averages' start at zero go into the constants.
        let (rate, eps) = (self.lr * seen_squares.sqrt() / seen, self.eps * seen_squares.sqrt());
        let (decay, kept) = match self.decoupled_weight_decay {
            true => (0.0, 1.0 - self.lr * self.weight_decay),
            false => (self.weight_decay, 1.0),
        };
        with_float!(param.dtype(), T => {
            let slope = Slope::<T>::new(self.maximize, decay);
            let [first, second] = self.betas.map(Average::<T>::new);
            let (rate, eps, kept) = (rate as T, eps as T, kept as T);
            let update = identity(#[inline(always)] move |[p, m, v, peak]: [T; 4], g| {
                let g = slope.at(p, g);
                let (m, v) = (first.with(m, g), second.with(v, g * g));
                let peak = math::max(v, peak);
                [(m / (peak.sqrt() + eps)).mul_add(-rate, p * kept), m, v, peak]
            });
            if self.amsgrad {
                return sweep([param, mean, square, buffer(peak, param, 0.0)?], grad, update);
            }
            sweep([param, mean, square], grad, #[inline(always)] move |[p, m, v], g| {
                let [p, m, v, _] = update([p, m, v, 0.0], g);
                [p, m, v]
            })
        })
    }
}

options! {
    /// Scales the gradient by the ratio of the recent sizes of steps and of gradients.
    Adadelta {
        /// The learning rate.
        lr: f64 = 1.0,
        /// The share of the mean squares that outlives a step.
        rho: f64 = 0.9,
        /// Keeps both mean squares from zero.
        eps: f64 = 1e-6,
    }
}

impl Rule for Adadelta {
    const STATE: &'static [&'static str] = &["step", "square_avg", "acc_delta"];

    fn check(&self) -> Result<()> {
        require_not_negative!("Adadelta", self: lr, rho, eps, weight_decay);
        ensure!(self.rho <= 1.0, "Adadelta: `rho` must be at most 1, not {}", self.rho);
        Ok(())
    }

    fn update(&self, param: &Tensor, grad: &Tensor, state: &mut State) -> Result<()> {
        let [step, square, moved, _] = state;
        let targets = [param, buffer(square, param, 0.0)?, buffer(moved, param, 0.0)?];
        count(step)?;
        with_float!(param.dtype(), T => {
            let slope = Slope::<T>::new(self.maximize, self.weight_decay);
            let (lr, eps, average) = (self.lr as T, self.eps as T, Average::new(self.rho));
            sweep(targets, grad, #[inline(always)] move |[p, v, moved], g| {
                let g = slope.at(p, g);
                let v = average.with(v, g * g);
                let delta = ((moved + eps) / (v + eps)).sqrt() * g;
                [delta.mul_add(-lr, p), v, average.with(moved, delta * delta)]
            })
        })
    }
}

options! {
    /// Divides the gradient by the root of the sum of all its squares so far.
    Adagrad {
        /// The learning rate.
        lr: f64 = 1e-2,
        /// After `n` steps, the rate is divided by `1 + n * lr_decay`.
        lr_decay: f64 = 0.0,
        /// Where the sum starts.
        initial_accumulator_value: f64 = 0.0,
        /// Keeps the divisor from zero.
        eps: f64 = 1e-10,
    }
}

impl Rule for Adagrad {
    const STATE: &'static [&'static str] = &["step", "sum"];

    fn check(&self) -> Result<()> {
        require_not_negative!("Adagrad", self: lr, lr_decay, initial_accumulator_value, eps, weight_decay);
        Ok(())
    }

    fn update(&self, param: &Tensor, grad: &Tensor, [step, sum, ..]: &mut State) -> Result<()> {
        let targets = [param, buffer(sum, param, self.initial_accumulator_value)?];
        let rate = self.lr / (1.0 + (count(step)? - 1.0) * self.lr_decay);
        with_float!(param.dtype(), T => {
            let slope = Slope::<T>::new(self.maximize, self.weight_decay);
            let (rate, eps) = (rate as T, self.eps as T);
            sweep(targets, grad, #[inline(always)] move |[p, sum], g| {
                let g = slope.at(p, g);
                let sum = g.mul_add(g, sum);
                [(g / (sum.sqrt() + eps)).mul_add(-rate, p), sum]
            })
        })
    }
}

options! {
    /// Divides the gradient by its running root mean square.
    RmsProp {
        /// The learning rate.
        lr: f64 = 1e-2,
        /// The share of the running means that outlives a step.
        alpha: f64 = 0.99,
        /// Keeps the divisor from zero.
        eps: f64 = 1e-8,
        /// The share of the velocity that outlives a step.
        momentum: f64 = 0.0,
        /// Whether to divide by the standard deviation instead.
        centered: bool = false,
    }
}

impl Rule for RmsProp {
    const STATE: &'static [&'static str] = &["step", "square_avg", "momentum_buffer", "grad_avg"];

    fn check(&self) -> Result<()> {
        require_not_negative!("RMSprop", self: lr, alpha, eps, momentum, weight_decay);
        Ok(())
    }

    fn update(&self, param: &Tensor, grad: &Tensor, state: &mut State) -> Result<()> {
        let [step, square, velocity, mean] = state;
        let square = buffer(square, param, 0.0)?;
        let velocity = (self.momentum > 0.0).then(|| buffer(velocity, param, 0.0)).transpose()?;
        let mean = self.centered.then(|| buffer(mean, param, 0.0)).transpose()?;
        let centered = self.centered;
        count(step)?;
        with_float!(param.dtype(), T => {
            let slope = Slope::<T>::new(self.maximize, self.weight_decay);
            let (lr, eps, momentum) = (self.lr as T, self.eps as T, self.momentum as T);
            let average = Average::new(self.alpha);
            let update = identity(#[inline(always)] move |[p, v, velocity, m]: [T; 4], g| {
                let g = slope.at(p, g);
                let (v, m) = (average.with(v, g * g), average.with(m, g));
                // Rounding can take a steady gradient's variance below zero.
                let spread = if centered { math::max(m.mul_add(-m, v), 0.0) } else { v };
                let velocity = flush(velocity.mul_add(momentum, g / (spread.sqrt() + eps)));
                [velocity.mul_add(-lr, p), v, velocity, m]
            });
            match (velocity, mean) {
                (Some(velocity), Some(mean)) => sweep([param, square, velocity, mean], grad, update),
                (Some(third), None) | (None, Some(third)) => {
                    sweep([param, square, third], grad, #[inline(always)] move |[p, v, third], g| {
                        let [velocity, m] = if centered { [0.0, third] } else { [third, 0.0] };
                        let [p, v, velocity, m] = update([p, v, velocity, m], g);
                        [p, v, if centered { m } else { velocity }]
                    })
                }
                (None, None) => sweep([param, square], grad, #[inline(always)] move |[p, v], g| {
                    let [p, v, ..] = update([p, v, 0.0, 0.0], g);
                    [p, v]
                }),
            }
        })
    }
}

/// The gradient to descend, with weight decay.
#[derive(Clone, Copy)]
struct Slope<T> {
    sign: T,
    decay: T,
}

impl<T: Float> Slope<T> {
    fn new(maximize: bool, decay: f64) -> Self {
        Self { sign: T::of(if maximize { -1.0 } else { 1.0 }), decay: T::of(decay) }
    }

    #[inline(always)]
    fn at(self, param: T, grad: T) -> T {
        // An infinite parameter, such as a masked logit, must not spoil its gradient.
        let pull = if self.decay == T::ZERO { T::ZERO } else { self.decay * param };
        grad.mul_add(self.sign, pull)
    }
}

/// An exponential moving average.
#[derive(Clone, Copy)]
struct Average<T> {
    old: T,
    new: T,
}

impl<T: Float> Average<T> {
    fn new(kept: f64) -> Self {
        Self { old: T::of(kept), new: T::of(1.0 - kept) }
    }

    #[inline(always)]
    fn with(self, average: T, value: T) -> T {
        flush(average.mul_add(self.old, self.new * value))
    }
}

/// The averages of a dead unit decay until they stick at a subnormal number, on which many CPUs
/// are slow, so those become zero.
#[inline(always)]
fn flush<T: Float>(x: T) -> T {
    let least = if T::IS_DOUBLE { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() };
    if x.abs() < T::of(least) { T::ZERO } else { x }
}

/// The tensor in `place`, which starts like `param` and full of `start`.
fn buffer<'a>(place: &'a mut Option<Tensor>, param: &Tensor, start: f64) -> Result<&'a Tensor> {
    match place {
        Some(buffer) => Ok(buffer),
        None => Ok(place.insert(Tensor::filled(param.shape(), start, param.dtype())?)),
    }
}

/// Counts a step, and returns its number.
fn count(place: &mut Option<Tensor>) -> Result<f64> {
    let step = match place {
        Some(step) => step,
        None => place.insert(Tensor::scalar(0.0, DType::F32)?),
    };
    if step.dtype() != DType::F32 || step.numel() != 1 {
        *step = Tensor::scalar(step.item()?, DType::F32)?;
    }
    let mut step = step.write::<f32>(&[])?;
    step[0] += 1.0;
    Ok(step[0].into())
}
