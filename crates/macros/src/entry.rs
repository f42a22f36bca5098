//! The registry's entry, which Python and the JIT call.

use proc_macro2::TokenStream;
use quote::quote;

use crate::declaration::{Declaration, Param};

pub fn write(op: &Declaration, in_place: bool) -> TokenStream {
    let suffix = if in_place { "_" } else { "" };
    let names: Vec<_> = op.names.iter().map(|name| format!("{name}{suffix}")).collect();
    let returns_target = names[0].ends_with('_') && !names[0].ends_with("__");
    let lines = op.docs().filter_map(|doc| Some(&doc.meta.require_name_value().ok()?.value));
    let mut params: Vec<_> = op.params.iter().map(param).collect();

    let function = &op.function.sig.ident;
    let count = op.params.len();
    let arguments = (0..count).map(|at| quote!(registry::Argument::from_value(&_values[#at])?));
    let attempt = quote!(#function(#(#arguments),*));
    let call = quote!(#attempt?);
    let tensor = quote!(registry::Kind::Tensor);
    let (result, mut run) = if in_place {
        let target = quote!(registry::Argument::from_value(&_values[0])?);
        (tensor, quote!({ #call.compute_into(#target)?; _values[0].clone() }))
    } else if op.has("elementwise") {
        (tensor, quote!(registry::Value::Tensor(#call.compute()?)))
    } else if returns_target {
        (tensor, quote!({ #call; _values[0].clone() }))
    } else {
        let syn::ReturnType::Type(_, ty) = &op.function.sig.output else {
            return quote!(compile_error!("an op returns a `Result`"););
        };
        (quote!(<#ty as registry::Outcome>::KIND), quote!(registry::Value::from(#call)))
    };
    if op.has("factory") {
        params.extend((0..5_usize).map(|at| quote!(registry::FACTORY_PARAMS[#at])));
        run = quote!(registry::apply_factory_params(#run, &_values[#count..]));
    } else {
        run = quote!(Ok(#run));
    }
    let lower = if op.has("elementwise") && !in_place {
        quote!(Some(|_values| #attempt))
    } else {
        quote!(None)
    };
    let (is_view, is_random) = (op.has("view"), op.has("random"));
    let mutates = op.has("mutates") || returns_target || names[0].ends_with("__setitem__");
    let (name, fields) = (&names[0], &op.fields);
    // The function's own line puts overloads in the order of the source.
    let line = quote::quote_spanned!(function.span()=> line!());
    quote! {
        const _: () = {
            use crate::registry;
            inventory::submit! {
                registry::Op {
                    name: #name,
                    names: &[#(#names),*],
                    doc: concat!(#(#lines, "\n"),*),
                    params: &[#(#params),*],
                    result: #result,
                    fields: &[#(#fields),*],
                    is_view: #is_view,
                    is_random: #is_random,
                    mutates: #mutates,
                    place: (file!(), #line),
                    run: |_values| #run,
                    lower: #lower,
                }
            }
        };
    }
}

fn param(param: &Param) -> TokenStream {
    let Param { name, ty, is_keyword, is_spread, .. } = param;
    let optional = param.is("Option");
    let default = match &param.default {
        Some(literal) => quote!(Some(|| registry::Value::from(#literal))),
        None if optional && !param.is_required => quote!(Some(|| registry::Value::None)),
        None => quote!(None),
    };
    quote! {
        registry::Param {
            name: #name,
            kind: <#ty as registry::Argument<'_>>::KIND,
            optional: #optional,
            default: #default,
            keyword: #is_keyword,
            spread: #is_spread,
        }
    }
}
