//! Reading what an `#[op]` says.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::visit_mut::VisitMut;
use syn::{Error, Expr, FnArg, Ident, ItemFn, Lifetime, Lit, LitStr, Pat, Result, Token, Type};

const FLAGS: [&str; 8] =
    ["text", "dynamic", "view", "random", "mutates", "factory", "elementwise", "inplace"];

pub struct Declaration {
    /// Without the attributes on its parameters.
    pub function: ItemFn,
    pub names: Vec<String>,
    pub fields: Vec<String>,
    pub params: Vec<Param>,
    flags: Vec<String>,
}

pub struct Param {
    pub ident: Ident,
    pub name: String,
    /// With its lifetimes elided.
    pub ty: Type,
    pub default: Option<Expr>,
    pub is_required: bool,
    pub is_keyword: bool,
    pub is_spread: bool,
}

impl Declaration {
    pub fn parse(arguments: TokenStream, function: TokenStream) -> Result<Self> {
        let mut function: ItemFn = syn::parse2(function)?;
        let mut is_keyword = false;
        let params = function.sig.inputs.iter_mut().map(|arg| Param::take(arg, &mut is_keyword));
        let params = params.collect::<Result<_>>()?;
        let mut op = Self { function, names: vec![], fields: vec![], params, flags: vec![] };
        for argument in Punctuated::<Expr, Token![,]>::parse_terminated.parse2(arguments)? {
            // A name that another macro has passed on comes in a group.
            match if let Expr::Group(group) = &argument { &*group.expr } else { &argument } {
                Expr::Lit(syn::ExprLit { lit: Lit::Str(name), .. }) => op.names.push(name.value()),
                Expr::Call(call) if text(&call.func) == "returns" => {
                    op.fields = call.args.iter().map(text).collect();
                }
                own if text(own) == text(&op.function.sig.ident)
                    && !FLAGS.contains(&&*text(own)) =>
                {
                    op.names.push(text(own));
                }
                flag if FLAGS.contains(&&*text(flag)) => op.flags.push(text(flag)),
                other => return Err(Error::new_spanned(other, "unknown argument of `op`")),
            }
        }
        if op.names.is_empty() {
            op.names.push(text(&op.function.sig.ident));
        }
        if !["text", "view", "elementwise"].iter().any(|flag| op.has(flag)) {
            op.refuse_text();
        }
        Ok(op)
    }

    /// Begins the function by checking each parameter that could stand for strings.
    fn refuse_text(&mut self) {
        let name = self.names[0].rsplit('.').next();
        for Param { ident, ty, .. } in &self.params {
            if ["Tensor", "Operand", "DType"].iter().any(|kind| text(ty).contains(kind)) {
                let check =
                    syn::parse_quote!(crate::text::MaybeText::refuse_text(&#ident, #name)?;);
                self.function.block.stmts.insert(0, check);
            }
        }
    }

    pub fn has(&self, flag: &str) -> bool {
        self.flags.iter().any(|given| given == flag)
    }

    pub fn docs(&self) -> impl Iterator<Item = &syn::Attribute> {
        self.function.attrs.iter().filter(|attribute| attribute.path().is_ident("doc"))
    }
}

impl Param {
    /// Reads a parameter, and takes its attributes off it.
    fn take(argument: &mut FnArg, is_keyword: &mut bool) -> Result<Self> {
        let FnArg::Typed(typed) = argument else {
            return Err(Error::new_spanned(argument, "an op is a free function"));
        };
        let Pat::Ident(pattern) = &*typed.pat else {
            return Err(Error::new_spanned(&typed.pat, "a parameter needs a plain name"));
        };
        let mut param = Self {
            ident: pattern.ident.clone(),
            name: text(&pattern.ident),
            ty: elided(&typed.ty),
            default: None,
            is_required: false,
            is_keyword: false,
            is_spread: false,
        };
        for attribute in std::mem::take(&mut typed.attrs) {
            match &*text(attribute.path()) {
                "or" => param.default = Some(attribute.parse_args()?),
                "named" => param.name = attribute.parse_args::<LitStr>()?.value(),
                "required" => param.is_required = true,
                "keyword" => *is_keyword = true,
                "spread" => param.is_spread = true,
                _ => typed.attrs.push(attribute),
            }
        }
        Ok(Self { is_keyword: *is_keyword, ..param })
    }

    /// Whether its type is written as `name`, with or without generic arguments.
    pub fn is(&self, name: &str) -> bool {
        text(&self.ty).split('<').next() == Some(name)
    }
}

fn text(tokens: &impl ToTokens) -> String {
    tokens.to_token_stream().to_string().replace(' ', "").replace("r#", "")
}

fn elided(ty: &Type) -> Type {
    struct Elide;
    impl VisitMut for Elide {
        fn visit_type_reference_mut(&mut self, reference: &mut syn::TypeReference) {
            reference.lifetime = None;
            self.visit_type_mut(&mut reference.elem);
        }

        fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
            *lifetime = Lifetime::new("'_", lifetime.span());
        }
    }

    let mut ty = ty.clone();
    Elide.visit_type_mut(&mut ty);
    ty
}
