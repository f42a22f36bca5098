//! The method that Rust calls.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use crate::declaration::Declaration;

pub fn write(op: &Declaration, in_place: bool) -> TokenStream {
    let mut params = Vec::new();
    let mut arguments = Vec::new();
    for (position, param) in op.params.iter().enumerate() {
        let (ident, ty) = (&param.ident, &param.ty);
        let (declared, passed) = match position {
            0 if param.is("&Tensor") => (quote!(&self), quote!(self)),
            0 if param.is("Operand") => (quote!(&self), quote!(self.into())),
            _ if param.is("Operand") => {
                (quote!(#ident: impl Into<crate::Operand<'a>>), quote!(#ident.into()))
            }
            _ if param.is("Scalar") => (quote!(#ident: impl Into<#ty>), quote!(#ident.into())),
            _ => (quote!(#ident: #ty), quote!(#ident)),
        };
        params.push(declared);
        arguments.push(passed);
    }
    let lifetime = op.params.iter().skip(1).any(|param| param.is("Operand")).then(|| quote!(<'a>));
    let function = &op.function.sig.ident;
    let call = quote!(#function(#(#arguments),*));
    let docs = op.docs();
    let (docs, name, result, body) = if in_place {
        let doc = format!("[`{function}`](Self::{function}), in place.");
        let result = quote!(-> tensorwood_base::Result<()>);
        let body = quote!(#call?.compute_into(self));
        (quote!(#[doc = #doc]), format_ident!("{function}_"), result, body)
    } else if op.has("elementwise") {
        let result = quote!(-> tensorwood_base::Result<crate::Tensor>);
        (quote!(#(#docs)*), function.clone(), result, quote!(#call?.compute()))
    } else {
        let result = &op.function.sig.output;
        (quote!(#(#docs)*), function.clone(), quote!(#result), call)
    };
    quote! {
        impl crate::Tensor {
            #docs
            #[allow(clippy::too_many_arguments, reason = "the signature is PyTorch's")]
            pub fn #name #lifetime(#(#params),*) #result {
                #body
            }
        }
    }
}
