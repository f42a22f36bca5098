//! Taking rows on from where a [sweep](super::sweep) leaves them, each down its own path.

#![expect(unsafe_code, reason = "bounds checks would be a third of each hop")]

use super::encode::{Lane, ROWS, Test};

/// Rows that hop together, so that the loads of one hide behind those of the others.
const TOGETHER: usize = 16;

/// A node. A leaf leads to itself.
#[derive(Clone, Copy, Debug, Default)]
struct Hop {
    /// The right child is next to it.
    left: u32,
    lane: u16,
    mask: u8,
    limit: i8,
}

/// The nodes of a tree below those that are swept.
#[derive(Debug)]
pub(super) struct Hops {
    /// They begin with the ends of the sweep. Any byte is an index, and so are each one's children.
    hops: Vec<Hop>,
    /// Each one's lane is below this.
    lanes: usize,
    levels: usize,
}

impl Hops {
    /// From each node's test and left child. None if there are too many lanes.
    pub fn new(nodes: impl Iterator<Item = (Test, u32)>, levels: usize) -> Option<Self> {
        let hop = |(Test { lane, mask, limit }, left): (Test, u32)| {
            Some(Hop { left, lane: lane.try_into().ok()?, mask, limit: limit as i8 })
        };
        let mut hops: Vec<_> = nodes.map(hop).collect::<Option<_>>()?;
        hops.resize((hops.len() + 1).max(256), Hop::default());
        assert!(hops.iter().all(|hop| hop.left as usize + 1 < hops.len()), "children are nodes");
        let lanes = hops.iter().fold(1, |lanes, hop| lanes.max(usize::from(hop.lane) + 1));
        Some(Self { hops, lanes, levels })
    }

    /// Takes rows from the ends that they have `reached` to their `leaves`, and adds those.
    #[inline(never)]
    pub fn add(&self, leaves: &[f32], lanes: &[Lane], reached: &Lane, sums: &mut [f32; ROWS]) {
        let (hops, lanes) = (&self.hops[..], &lanes[..self.lanes]);
        for run in 0..ROWS / TOGETHER {
            let mut at = reached.0.as_chunks::<TOGETHER>().0[run].map(u32::from);
            for _ in 0..self.levels {
                for (k, at) in at.iter_mut().enumerate() {
                    // SAFETY: a row is at a byte or at a child, and `new` makes both indices.
                    let Hop { left, lane, mask, limit } =
                        unsafe { *hops.get_unchecked(*at as usize) };
                    // SAFETY: every hop's lane is below `self.lanes`, which is how many there are.
                    let code =
                        unsafe { lanes.get_unchecked(usize::from(lane)) }.0[run * TOGETHER + k];
                    *at = left + u32::from((code & mask) as i8 > limit);
                }
            }
            for (sum, at) in sums[run * TOGETHER..].iter_mut().zip(at) {
                *sum += leaves[at as usize];
            }
        }
    }
}
