//! Trains a small network to tell penguins' species from their measurements, saves it, and tests
//! the saved copy: `cargo run --example network -- examples/penguins.csv`.

use std::path::{Path, PathBuf};

use tensorwood::table::files::{self, Request};
use tensorwood::tensor::file::Weights;
use tensorwood::tensor::optim::{Adam, Optimizer};
use tensorwood::tensor::{DType, Generator, Tensor, autograd};
use tensorwood::{Cpu, Result, ensure, error};

const MEASUREMENTS: [&str; 4] =
    ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"];
const SPECIES: usize = 3;
const HIDDEN: usize = 16;

fn main() -> Result<()> {
    let path = std::env::args_os().nth(1).map_or("examples/penguins.csv".into(), PathBuf::from);
    Generator::global().seed(1);
    let (x, y) = penguins(&path)?;
    let rows = x.shape()[0] as i64;
    let order = Tensor::randperm(rows, None, None)?;
    let (held_out, seen) =
        (order.narrow(0, 0, rows / 4)?, order.slice(0, Some(rows / 4), None, 1)?);

    let network = network()?;
    let params = network.tensors.iter().map(|(_, param)| param.clone());
    let mut optimizer = Optimizer::new(params, Adam { lr: 0.02, ..Adam::decoupled() });
    for _epoch in 0..20 {
        for batch in seen.split(32, 0)? {
            let chances =
                logits(&network, &x.index_select(0, &batch)?, true)?.log_softmax(1, None)?;
            let species = y.index_select(0, &batch)?.unsqueeze(1)?;
            optimizer.zero_grad()?;
            chances.gather(1, &species)?.mean()?.neg()?.backward()?;
            optimizer.step()?;
        }
    }

    // `save` writes the same bytes to a file, which PyTorch can read.
    let network = Weights::from_bytes(&network.to_bytes()?)?;
    let _untracked = autograd::no_grad();
    let guesses =
        logits(&network, &x.index_select(0, &held_out)?, false)?.argmax(Some(1), false)?;
    let hits = guesses.eq(&y.index_select(0, &held_out)?)?.to(DType::F32)?;
    let accuracy = hits.mean()?.item()?.to_f64();
    println!("{:.0}% of {} unseen penguins are named rightly", 100.0 * accuracy, hits.numel());
    ensure!(accuracy > 0.9, "the network did not learn");
    Ok(())
}

/// The standardised measurements, and the species, of the penguins that were measured.
fn penguins(path: &Path) -> Result<(Tensor, Tensor)> {
    let mut table = files::read(path, &Request::default(), Cpu::new(0)?)?.table;
    let species = table.remove_column("species")?;
    let columns = MEASUREMENTS.iter().map(|name| Ok(table.remove_column(name)?.to_f32()));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let (mut x, mut y) = (Vec::new(), Vec::new());
    for (row, code) in species.codes().enumerate() {
        if columns.iter().all(|column| column[row].is_finite()) {
            x.extend(columns.iter().map(|column| column[row]));
            y.push(code.ok_or_else(|| error!("row {row} has no species"))? as i64);
        }
    }
    let x = Tensor::from_slice(&x, &[y.len(), MEASUREMENTS.len()])?;
    let mean = |values: &Tensor| values.mean_over(Some(&[0]), false, None);
    let centred = x.sub(&mean(&x)?)?;
    Ok((centred.div(&mean(&centred.square()?)?.sqrt()?)?, Tensor::from_slice(&y, &[y.len()])?))
}

fn network() -> Result<Weights> {
    let mut network = Weights::default();
    for (layer, inputs, outputs) in
        [("hidden", MEASUREMENTS.len(), HIDDEN), ("out", HIDDEN, SPECIES)]
    {
        let weight = Tensor::randn(&[outputs as i64, inputs as i64], None, None)?;
        let weight = weight.div((inputs as f64).sqrt())?;
        let bias = Tensor::filled(&[outputs], 0.0, DType::F32)?;
        for (name, param) in [("weight", weight), ("bias", bias)] {
            param.set_requires_grad(true)?;
            network.tensors.push((format!("{layer}.{name}"), param));
        }
    }
    Ok(network)
}

fn logits(network: &Weights, x: &Tensor, training: bool) -> Result<Tensor> {
    let hidden = x.linear(network.get("hidden.weight")?, Some(network.get("hidden.bias")?))?;
    let hidden = hidden.relu()?.dropout(0.1, training)?;
    hidden.linear(network.get("out.weight")?, Some(network.get("out.bias")?))
}
