//! Making a [`Plan`] of a model's trees.

use std::collections::hash_map::{Entry, HashMap};

use bytemuck::Zeroable;
use tensorwood_base::{Result, ensure, error, interrupt};

use super::plan::{Plan, Point, Root, Step};
use super::{quadrature, single};
use crate::tree::{in_tree, used_features};
use crate::{Condition, Split, Tree};

/// The share of a child with no cover. It is not 0, so that a pull's sign tells a row's way.
const LEAST_SHARE: f32 = 1e-12;
/// An output's trees give at most 2 to this power of its units, so credits stay below 2⁵¹.
const UNIT_BITS: i32 = 48;

impl Plan {
    /// Fails if a cover is negative or not finite.
    pub fn new(trees: &[Tree], outputs: usize) -> Result<Self> {
        let features = used_features(trees);
        let mut compiler = Compiler {
            latest: vec![0; features.len()],
            plan: Self { features, units: units(trees, outputs), ..Self::default() },
            rules: HashMap::new(),
        };
        for (index, tree) in trees.iter().enumerate() {
            compiler.plan.first_roots.push(compiler.plan.roots.len());
            (tree.scalars().try_for_each(|tree| compiler.add(&tree))).map_err(in_tree(index))?;
            interrupt::poll()?;
        }
        let mut plan = compiler.plan;
        plan.first_roots.push(plan.roots.len());
        plan.points.extend([Point::zeroed(); single::MOST_POINTS]);
        Ok(plan)
    }

    /// Returns a step's flags and test for `split`.
    fn add_test(&mut self, split: &Split) -> Result<(u32, u32)> {
        let codes = match &split.condition {
            Condition::Below(threshold) => return Ok((0, threshold.to_bits())),
            Condition::Among(codes) => codes,
        };
        let start = self.sets.len();
        let words = codes.last().map_or(0, |last| last / 32 + 1);
        if words as usize > 64 + 4 * codes.len() {
            self.sets.push(codes.len() as u32);
            self.sets.extend_from_slice(codes);
            return Ok((Step::LISTED_SET, index(start)?));
        }
        self.sets.push(words);
        self.sets.resize(start + 1 + words as usize, 0);
        let bits = &mut self.sets[start + 1..];
        codes.iter().for_each(|&code| bits[code as usize / 32] |= 1 << (code % 32));
        Ok((Step::BIT_SET, index(start)?))
    }

    /// Adds the points of a branch whose feature's earlier shares multiply to `z`.
    fn add_points(&mut self, rule: &[(f64, f64)], z: f64) -> Result<u32> {
        let start = index(self.points.len())?;
        self.points.extend(rule.iter().map(|&(t, weight)| {
            let passes = t + z * (1.0 - t);
            Point { known: (t / passes) as f32, weight: (weight * z / (passes * passes)) as f32 }
        }));
        Ok(start)
    }
}

struct Compiler {
    plan: Plan,
    /// For each feature, the frame of the last split on it in the current path, or 0.
    latest: Vec<usize>,
    /// By their number of points: rules, and where their points for a feature's first split start.
    rules: HashMap<usize, (Vec<(f64, f64)>, u32)>,
}

/// A branch on the current path.
#[derive(Clone, Copy)]
struct Frame {
    /// The child that the path takes: 0 for the light one, and 1 for the heavy.
    side: usize,
    /// For each child, the product of the shares so far that are this feature's.
    z: [f64; 2],
    /// The distinct features so far.
    features: usize,
}

enum Visit {
    /// `reach` is the chance of getting to the node if no feature is known.
    Down { node: u32, slot: usize, reach: f64 },
    /// Leaves the branch that this step entered.
    Up(usize),
}

impl Compiler {
    fn add(&mut self, tree: &Tree) -> Result<()> {
        let Self { plan, latest, rules } = self;
        let (first_step, unit) = (plan.steps.len(), plan.units[tree.output]);
        let (mut mean, mut frames, mut most_features) = (0.0, 1, 0);
        let mut path = vec![Frame { side: 0, z: [1.0; 2], features: 0 }];
        // A branch's points depend on their number, so they wait until the whole tree is seen.
        let (mut entries, mut exits) = (Vec::new(), Vec::new());
        let mut visits = vec![Visit::Down { node: 0, slot: 0, reach: 1.0 }];
        while let Some(visit) = visits.pop() {
            let (node, slot, reach) = match visit {
                Visit::Down { node, slot, reach } => (&tree.nodes[node as usize], slot, reach),
                Visit::Up(entry) => {
                    let step = plan.steps[entry];
                    latest[step.feature as usize] = step.earlier as usize / 2;
                    path.pop();
                    if entry + 1 == plan.steps.len() {
                        plan.steps[entry].flags |= Step::UP;
                    } else {
                        exits.push((plan.steps.len(), entry));
                        plan.steps
                            .push(Step { flags: step.flags & !Step::DOWN | Step::UP, ..step });
                    }
                    continue;
                }
            };
            let Some(split) = &node.split else {
                mean += reach * f64::from(node.value);
                continue;
            };
            let (children, share) = by_cover(tree, split)?;
            let shares = [f64::from(share), 1.0 - f64::from(share)];

            path[slot / 2].side = slot % 2;
            let feature = plan.features.partition_point(|&other| other < split.feature);
            let frame = path.len();
            let earlier = std::mem::replace(&mut latest[feature], frame);
            let z = path[earlier].z[path[earlier].side];
            let features = path[frame - 1].features + usize::from(earlier == 0);
            path.push(Frame { side: 0, z: shares.map(|share| z * share), features });
            (frames, most_features) = (frames.max(path.len()), most_features.max(features));

            let leaves = children.map(|child| {
                let child = &tree.nodes[child as usize];
                child.split.is_none().then(|| (f64::from(child.value) / unit) as f32)
            });
            let right_is_light = children[0] == split.children[1];
            let (kind, test) = plan.add_test(split)?;
            let flags = [
                (Step::LIGHT_IS_LEAF, leaves[0].is_some()),
                (Step::HEAVY_IS_LEAF, leaves[1].is_some()),
                (Step::RIGHT_IS_LIGHT, right_is_light),
                (Step::MISSING_IS_LIGHT, right_is_light != split.default_left),
            ];
            let flags: u32 = flags.iter().filter_map(|&(flag, is)| is.then_some(flag)).sum();
            entries.push((plan.steps.len(), z));
            visits.push(Visit::Up(plan.steps.len()));
            visits.extend([1, 0].map(|side| Visit::Down {
                node: children[side],
                slot: 2 * frame + side,
                reach: reach * shares[side],
            }));
            plan.steps.push(Step {
                flags: Step::DOWN | kind | flags,
                feature: feature as u32,
                test,
                slot: slot as u32,
                earlier: (2 * earlier + path[earlier].side) as u32,
                first_point: 0,
                share,
                leaves: leaves.map(Option::unwrap_or_default),
            });
        }

        let points = quadrature::points_for(most_features);
        let (rule, plain) = match rules.entry(points) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let rule = quadrature::rule(points);
                let plain = plan.add_points(&rule, 1.0)?;
                place.insert((rule, plain))
            }
        };
        for (step, z) in entries {
            let start = if z == 1.0 { *plain } else { plan.add_points(rule, z)? };
            plan.steps[step].first_point = start;
        }
        for (exit, entry) in exits {
            plan.steps[exit].first_point = plan.steps[entry].first_point;
        }
        plan.means.push(mean);
        plan.roots.push(Root {
            first_step: first_step as u32,
            end_step: index(plan.steps.len())?,
            points: points as u32,
            frames: frames as u32,
            output: tree.output as u32,
        });
        Ok(())
    }
}

/// The light child and the heavy, and the share of the first. Measuring from the light one keeps a
/// rare, huge leaf from rounding away the values of rows that do not come near it.
pub(super) fn by_cover(tree: &Tree, split: &Split) -> Result<([u32; 2], f32)> {
    let cover = |child: u32| f64::from(tree.nodes[child as usize].cover);
    for child in split.children {
        ensure!(
            (0.0..f64::INFINITY).contains(&cover(child)),
            "node {child} has the cover {}, but SHAP values weigh nodes by their cover, which must \
             be finite and not negative; train with Hessians that are",
            cover(child)
        );
    }
    let [left, right] = split.children;
    let children = if cover(right) < cover(left) { [right, left] } else { [left, right] };
    let total = cover(left) + cover(right);
    let share = if total > 0.0 { cover(children[0]) / total } else { 0.5 };
    Ok((children, (share as f32).max(LEAST_SHARE)))
}

fn units(trees: &[Tree], outputs: usize) -> Vec<f64> {
    let mut bounds = vec![f64::from(f32::MIN_POSITIVE); outputs];
    for tree in trees.iter().flat_map(Tree::scalars) {
        let children = tree.splits().flat_map(|split| split.children);
        let leaves = children.map(|id| &tree.nodes[id as usize]).filter(|n| n.split.is_none());
        bounds[tree.output] += f64::from(leaves.map(|leaf| leaf.value.abs()).fold(0.0, f32::max));
    }
    // A number's exponent alone is the greatest power of two that is not above it.
    let floor = |bound: f64| f64::from_bits(bound.to_bits() & f64::INFINITY.to_bits());
    bounds.into_iter().map(|bound| floor(bound) / (1_u64 << (UNIT_BITS - 1)) as f64).collect()
}

pub(super) fn index(length: usize) -> Result<u32> {
    u32::try_from(length).map_err(|_| error!("the model is too large to explain; use fewer trees"))
}
