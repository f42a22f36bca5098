//! Giving a tape's values their registers, and writing its loops.
//!
//! An instruction is written for several vectors side by side, so that one's wait for its operands
//! is the others' time to run. A value therefore takes a *group* of registers. One that has none is
//! in memory, and is loaded for each use.

use smallvec::SmallVec;
use tensorwood_base::simd::PREFETCH_LEAD;

use super::encode::{Address, Assembler, OPERANDS};
use super::{Layout, SIDE_BY_SIDE};
use crate::kernel::{LINE, has_bit};
use crate::tape::{Op, Tape};

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// The registers from this one on.
    Group(u8),
    /// A vector for each of those side by side.
    Vectors(Address),
    /// One vector for them all.
    Shared(Address),
}

/// One thing that a loop does.
#[derive(Clone, Copy)]
enum Action {
    Compute { value: usize },
    Store { value: usize, result: usize },
}

/// The code, where its function starts, and the lines of scratch memory that it needs.
pub(super) fn write(tape: &Tape, layout: Layout, is_double: bool) -> (Vec<u8>, usize, usize) {
    let mut code = Assembler::new(layout.vector, is_double);
    let first_place = |op| match op {
        Op::Constant(pattern) => Some(Place::Shared(code.constant(pattern))),
        Op::Input(array) if layout.advances(array) => {
            Some(Place::Vectors(Address::Along { array, offset: 0 }))
        }
        Op::Input(array) => Some(Place::Shared(Address::Start { array })),
        _ => None,
    };
    let places = tape.entries.iter().map(|entry| entry.op).map(first_place).collect();
    let entry = code.begin();
    let mut writer = Writer { tape, layout, code, places, scratch: 0 };
    writer.hoist();
    let actions = writer.actions();
    writer.write_loop(&actions, SIDE_BY_SIDE);
    let line = writer.write_loop(&actions, LINE / layout.vector);
    let arrays = layout.inputs + tape.results.len();
    (writer.code.finish(line, arrays), entry, writer.scratch.div_ceil(LINE))
}

struct Writer<'a> {
    tape: &'a Tape,
    layout: Layout,
    code: Assembler,
    /// Where each value is, once it has been computed.
    places: Vec<Option<Place>>,
    /// The bytes of scratch memory that have been given out.
    scratch: usize,
}

impl Writer<'_> {
    fn place(&self, value: usize) -> Place {
        self.places[value].expect("operands come first")
    }

    fn operands<'s>(&'s self, action: &'s Action) -> &'s [usize] {
        match action {
            Action::Compute { value } => &self.tape.entries[*value].operands,
            Action::Store { value, .. } => std::slice::from_ref(value),
        }
    }

    fn reserve(&mut self, vectors: usize) -> Address {
        let offset = self.scratch;
        self.scratch += vectors * self.layout.vector;
        Address::Scratch { offset }
    }

    /// Computes, ahead of the loops, all that every element shares.
    fn hoist(&mut self) {
        for (value, entry) in self.tape.entries.iter().enumerate() {
            let is_shared =
                |&operand: &usize| matches!(self.places[operand], Some(Place::Shared(_)));
            if self.places[value].is_none() && entry.operands.iter().all(is_shared) {
                self.compute(value, OPERANDS, 1);
                let address = self.reserve(1);
                self.code.store(address, OPERANDS, false);
                self.places[value] = Some(Place::Shared(address));
            }
        }
    }

    /// What is left for the loops. The first result may replace an input, so it is stored last.
    fn actions(&self) -> Vec<Action> {
        let (count, results) = (self.places.len(), self.tape.results.iter().enumerate());
        let computed = (0..count).filter(|&value| self.places[value].is_none());
        let stores = results.map(|(result, &value)| {
            (if result == 0 { count } else { value }, Action::Store { value, result })
        });
        let mut actions: Vec<_> =
            computed.map(|value| (value, Action::Compute { value })).chain(stores).collect();
        actions.sort_by_key(|&(time, _)| time);
        actions.into_iter().map(|(_, action)| action).collect()
    }

    /// A loop that takes so many `vectors` at a pass, while they last. Gives its body's position.
    fn write_loop(&mut self, actions: &[Action], vectors: usize) -> usize {
        // For each value, the times of the actions that have yet to read it, from the last.
        let mut reads = vec![SmallVec::<[usize; 4]>::new(); self.places.len()];
        for (time, action) in actions.iter().enumerate().rev() {
            self.operands(action).iter().for_each(|&operand| reads[operand].push(time));
        }
        let groups = usize::from(self.code.registers() - OPERANDS) / vectors;
        let first_of = |group: usize| OPERANDS + (group * vectors) as u8;
        let (mut holders, mut spare) = (vec![None::<usize>; groups], Vec::new());

        let (bytes, start) = (vectors * self.layout.vector, self.code.open_loop());
        self.fetch(bytes);
        for action in actions {
            let operands = SmallVec::<[usize; 4]>::from_slice(self.operands(action));
            operands.iter().for_each(|&operand| _ = reads[operand].pop());
            match *action {
                Action::Store { value, result } => self.store(value, result, vectors),
                Action::Compute { value } => {
                    // Best is the group of an operand that ends here, and worst one that is needed soon.
                    let next_read = |group: &usize| match holders[*group] {
                        Some(held) if reads[held].is_empty() => {
                            usize::MAX - usize::from(!operands.contains(&held))
                        }
                        Some(held) if operands.contains(&held) => 0,
                        Some(held) => reads[held][reads[held].len() - 1],
                        None => usize::MAX - 1,
                    };
                    let group = (0..groups).max_by_key(next_read).expect("there are groups");
                    let evicted =
                        holders[group].replace(value).filter(|&held| !reads[held].is_empty());
                    if let Some(evicted) = evicted {
                        let address = spare.pop().unwrap_or_else(|| self.reserve(vectors));
                        for at in 0..vectors {
                            let to = address.after(at * self.layout.vector);
                            self.code.store(to, first_of(group) + at as u8, false);
                        }
                        self.places[evicted] = Some(Place::Vectors(address));
                    }
                    self.compute(value, first_of(group), vectors);
                    self.places[value] = Some(Place::Group(first_of(group)));
                }
            }
            for &ended in operands.iter().filter(|&&operand| reads[operand].is_empty()) {
                if let Some(Place::Vectors(address @ Address::Scratch { .. })) = self.places[ended]
                {
                    spare.push(address);
                    self.places[ended] = None;
                }
            }
        }
        self.code.close_loop(start, vectors);
        start
    }

    /// Asks for the arrays' lines well ahead of the `bytes` that a pass takes.
    fn fetch(&mut self, bytes: usize) {
        let read = self.places.iter().filter_map(|place| match place {
            Some(Place::Vectors(Address::Along { array, .. })) => Some(*array),
            _ => None,
        });
        let written =
            (0..self.tape.results.len()).filter(|&result| !has_bit(self.layout.streamed, result));
        for array in read.chain(written.map(|result| self.layout.inputs + result)) {
            for offset in (PREFETCH_LEAD..PREFETCH_LEAD + bytes).step_by(LINE) {
                self.code.prefetch(Address::Along { array, offset });
            }
        }
    }

    fn store(&mut self, value: usize, result: usize, vectors: usize) {
        let array = self.layout.inputs + result;
        for at in 0..vectors {
            let from = self.register(self.place(value), at, 0);
            let to = Address::Along { array, offset: at * self.layout.vector };
            self.code.store(to, from, has_bit(self.layout.streamed, result));
        }
    }

    /// Computes so many `vectors` of a value, into the registers from `first` on.
    fn compute(&mut self, value: usize, first: u8, vectors: usize) {
        let entry = &self.tape.entries[value];
        for at in 0..vectors {
            let mut registers = [0; OPERANDS as usize];
            for (position, &operand) in entry.operands.iter().enumerate() {
                registers[position] = self.register(self.place(operand), at, position as u8);
            }
            self.code.compute(entry.op, first + at as u8, registers);
        }
    }

    /// The register that has vector number `at` of a place. If that is in memory, it is loaded into
    /// `spare`, where a shared one stays for the vectors after the first.
    fn register(&mut self, place: Place, at: usize, spare: u8) -> u8 {
        match place {
            Place::Group(first) => return first + at as u8,
            Place::Vectors(address) => {
                self.code.load(spare, address.after(at * self.layout.vector))
            }
            Place::Shared(address) if at == 0 || self.code.has_changed(spare) => {
                self.code.load(spare, address)
            }
            Place::Shared(_) => {}
        }
        spare
    }
}
