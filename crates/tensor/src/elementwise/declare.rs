//! Declaring element-wise ops.

/// A formula applied to the variables that it names, as a `Result<Elementwise>`:
///
/// ```text
/// elementwise!("add", Any, |input, other; alpha| other.mul_add(alpha, input))
/// ```
///
/// Outside the formula, each name is a tensor, a number or an `Operand`; inside, an `&Expr`. Those
/// before the `;` decide the dtype, by the rule of the [`Domain`](super::Domain), and the rest are
/// converted to it. `keeps_output` after the domain lets backward use the result.
macro_rules! elementwise {
    ($name:expr, $domain:ident, keeps_output, $($formula:tt)+) => {
        $crate::elementwise::elementwise!(@ $name, $domain, true, $($formula)+)
    };
    ($name:expr, $domain:ident, $($formula:tt)+) => {
        $crate::elementwise::elementwise!(@ $name, $domain, false, $($formula)+)
    };
    (@ $name:expr, $domain:ident, $keeps_output:literal, |$($operand:ident),+ $(; $($other:ident),+)?| $value:expr) => {{
        use std::sync::LazyLock;
        use $crate::elementwise::{Domain, Elementwise, Formula, Signature};

        static FORMULA: LazyLock<Formula> = LazyLock::new(|| {
            static NODE: LazyLock<String> = LazyLock::new(|| Signature::node_of($name));
            let [$($operand),+ $($(, $other)+)?] = &tensorwood_expr::Expr::inputs();
            let promoted = 0..[$($operand),+].len();
            let (name, node, domain) = ($name, &**NODE, Domain::$domain);
            Formula::new(Signature { name, node, domain, promoted, keeps_output: $keeps_output }, $value)
        });
        Elementwise::new(&FORMULA, &[$($operand.into()),+ $($(, $other.into())+)?])
    }};
}

/// Ops of one tensor, each with its in-place form: `name ["alias"]: Domain, |x| formula;`.
macro_rules! unary {
    ($($(#[$doc:meta])* $name:ident $([$($alias:tt),+])?: $domain:ident, $($flag:ident,)? |$x:ident| $value:expr;)*) => {$(
        $(#[$doc])*
        #[$crate::op($name, $($($alias,)+)? elementwise, inplace)]
        fn $name(input: &Tensor) -> Result<Elementwise<'_>> {
            let $x = input;
            elementwise!(stringify!($name), $domain, $($flag,)? |$x| $value)
        }
    )*};
}

/// Ops of two operands, each with its in-place form: `name ["alias"]: Domain, |a, b| formula;`.
macro_rules! binary {
    ($($(#[$doc:meta])* $name:ident $([$($alias:tt),+])?: $domain:ident, |$a:ident, $b:ident| $value:expr;)*) => {$(
        $(#[$doc])*
        #[$crate::op($name, $($($alias,)+)? elementwise, inplace)]
        fn $name<'a>(input: Operand<'a>, other: Operand<'a>) -> Result<Elementwise<'a>> {
            let ($a, $b) = (input, other);
            elementwise!(stringify!($name), $domain, |$a, $b| $value)
        }
    )*};
}

pub(crate) use {binary, elementwise, unary};
