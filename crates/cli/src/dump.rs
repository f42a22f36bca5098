//! `tensorwood dump`.

use tensorwood::boost::{DumpFormat, FeatureMap, Model};
use tensorwood::{Result, ensure};

use crate::args::Dump;
use crate::output;

pub fn dump(args: &Dump) -> Result<()> {
    let mut model = Model::load(&args.model)?;
    let map = args.feature_map.as_ref().map(FeatureMap::load).transpose()?;
    if let Some(tree) = args.tree {
        let count = model.trees.len();
        ensure!(tree < count, "there is no tree {tree}; the model has {count}");
        model.trees = vec![model.trees.swap_remove(tree)];
    }
    let parts = model.dump(&args.format, map.as_ref(), args.stats)?;
    output::write(args.destination.path(), |out| match args.format {
        DumpFormat::Text => (args.tree.unwrap_or(0)..)
            .zip(&parts)
            .try_for_each(|(index, part)| out.put(format!("booster[{index}]:\n{part}"))),
        DumpFormat::Json => out.put(format!("[\n{}\n]\n", parts.join(",\n"))),
        DumpFormat::Dot(_) => parts.iter().try_for_each(|graph| out.put(format!("{graph}\n"))),
    })
}
