//! `tensorwood dump`.

use tensorwood::Result;
use tensorwood::boost::{DumpFormat, FeatureMap, Model};

use crate::args::Dump;
use crate::{output, refusal};

pub fn dump(args: &Dump) -> Result<()> {
    if let Some(path) = &args.output {
        output::check(path, [&*args.model].into_iter().chain(args.feature_map.as_deref()))?;
    }
    let mut model = Model::load(&args.model)?;
    let map = args.feature_map.as_ref().map(FeatureMap::load).transpose()?;
    if let Some(tree) = args.tree {
        let count = model.trees.len();
        if tree >= count {
            return Err(refusal(format!("there is no tree {tree}; the model has {count}")));
        }
        model.trees = vec![model.trees.swap_remove(tree)];
    }
    let parts = model.dump(&args.format, map.as_ref(), args.stats)?;
    output::write(args.output.as_deref(), |out| match args.format {
        DumpFormat::Text => (args.tree.unwrap_or(0)..)
            .zip(&parts)
            .try_for_each(|(index, part)| write!(out, "booster[{index}]:\n{part}")),
        DumpFormat::Json => writeln!(out, "[\n{}\n]", parts.join(",\n")),
        DumpFormat::Dot(_) => parts.iter().try_for_each(|graph| writeln!(out, "{graph}")),
    })
}
