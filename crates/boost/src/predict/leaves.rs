//! Finding the leaf that each row reaches in each tree.

use std::ops::Range;

use tensorwood_base::{Cpu, Result, dispatch};
use tensorwood_table::View;

use super::Predictor;
use crate::Tree;

/// A model in which each tree has an output of its own, and each leaf's value is its id.
#[derive(Debug)]
pub(crate) struct Leaves {
    numbered: Vec<Tree>,
    predictor: Predictor,
}

impl Leaves {
    pub fn new(trees: &[Tree]) -> Self {
        let number = |(index, tree): (usize, &Tree)| tree.with_values(index, |id| id as f32);
        let numbered: Vec<Tree> = trees.iter().enumerate().map(number).collect();
        Self { predictor: Predictor::new(&numbered, trees.len().max(1)), numbered }
    }

    /// Writes the ids for the `chosen` trees over the zeros of `ids`, row after row.
    pub fn find(&self, cpu: Cpu, chosen: Range<usize>, view: &View, ids: &mut [f32]) -> Result<()> {
        if chosen.len() == self.numbered.len() {
            return self.predictor.add(cpu, &self.numbered, chosen, view, ids, |_| ());
        }
        self.for_each_row(cpu, chosen, view, ids, |ids, row| row.copy_from_slice(ids), &|_| ())
    }

    /// As [`Predictor::add`], for `trees` whose leaves may be vectors. They are the `chosen`.
    pub fn add(
        &self,
        cpu: Cpu,
        trees: &[Tree],
        chosen: Range<usize>,
        view: &View,
        margins: &mut [f32],
        finish: &(dyn Fn(&mut [f32]) + Sync),
    ) -> Result<()> {
        let add_row = |ids: &[f32], margins: &mut [f32]| {
            let outputs = margins.len();
            dispatch!(cpu.level(), _simd => for (tree, &id) in trees.iter().zip(ids) {
                let id = id as u32 as usize;
                if tree.is_vector() {
                    let leaf = &tree.vectors[id * outputs..][..outputs];
                    margins.iter_mut().zip(leaf).for_each(|(margin, value)| *margin += value);
                } else {
                    margins[tree.output] += tree.nodes[id].value;
                }
            })
        };
        self.for_each_row(cpu, chosen, view, margins, add_row, finish)
    }

    /// Gives `visit` each row's ids and its part of `out`, and then `finish` each block of `out`.
    fn for_each_row(
        &self,
        cpu: Cpu,
        chosen: Range<usize>,
        view: &View,
        out: &mut [f32],
        visit: impl Fn(&[f32], &mut [f32]) + Sync,
        finish: &(dyn Fn(&mut [f32]) + Sync),
    ) -> Result<()> {
        let (all, width) = (self.predictor.outputs, out.len() / view.rows().max(1));
        self.for_each_block(cpu, chosen.clone(), view, out, |ids, out| {
            for (ids, row) in ids.chunks_exact(all).zip(out.chunks_exact_mut(width)) {
                visit(&ids[chosen.clone()], row);
            }
            finish(out);
        })
    }

    /// Gives `visit` each block of `out`, which has as many values for each row, and its ids. A row
    /// has an id for every tree, but only those of the `chosen` are found.
    pub fn for_each_block(
        &self,
        cpu: Cpu,
        chosen: Range<usize>,
        view: &View,
        out: &mut [f32],
        visit: impl Fn(&[f32], &mut [f32]) + Sync,
    ) -> Result<()> {
        let (all, width) = (self.predictor.outputs, out.len() / view.rows().max(1));
        self.predictor.for_each_block(cpu, &self.numbered, chosen, view, out, &|ids, add, out| {
            ids.clear();
            ids.resize(out.len() / width * all, 0.0);
            add(ids);
            visit(ids, out);
        })
    }
}
