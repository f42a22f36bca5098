//! `#[op]`, which declares a tensor operation once for Rust, Python and the JIT.

mod declaration;
mod entry;
mod method;

use proc_macro::TokenStream;
use quote::quote;

use crate::declaration::Declaration;

/// Makes a free function a method of `Tensor`, and registers it under PyTorch's name.
///
/// | Argument | Meaning |
/// |---|---|
/// | `"add"`, `"Tensor.view"`, `"linalg.norm"` | Its names; by default the function's, which may also be given without quotes |
/// | `returns(values, indices)` | The fields of its result |
/// | `view`, `random`, `mutates` | Its effects. A name that ends in `_` implies `mutates` |
/// | `factory` | Dynamic callers may also pass `device`, `requires_grad` and the like |
/// | `text` | It handles tensors of strings, as views must too. Any other refuses them |
/// | `dynamic` | It is only registered, and makes no method |
/// | `elementwise` | The function returns an `Elementwise`, which the method computes |
/// | `inplace` | With `elementwise`: there is also a form whose name ends in `_` |
///
/// | On a parameter | Meaning |
/// |---|---|
/// | `#[or(literal)]` | Its default. That of an `Option` is `None`, unless it is `#[required]` |
/// | `#[keyword]` | It and later parameters must be passed by name |
/// | `#[spread]` | A list that may also be passed as separate arguments |
/// | `#[named("from")]` | Its name for dynamic callers |
#[proc_macro_attribute]
pub fn op(arguments: TokenStream, function: TokenStream) -> TokenStream {
    let op = match Declaration::parse(arguments.into(), function.into()) {
        Ok(op) => op,
        Err(error) => return error.into_compile_error().into(),
    };
    let forms: &[bool] = if op.has("inplace") { &[false, true] } else { &[false] };
    let methods =
        forms.iter().filter(|_| !op.has("dynamic")).map(|&in_place| method::write(&op, in_place));
    let entries = forms.iter().map(|&in_place| entry::write(&op, in_place));
    let function = &op.function;
    quote! {
        #[allow(clippy::too_many_arguments, reason = "the signature is PyTorch's")]
        #function
        #(#methods)*
        #(#entries)*
    }
    .into()
}
