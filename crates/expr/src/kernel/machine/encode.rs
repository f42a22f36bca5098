//! The few x86-64 instructions that a tape needs, as AVX2 and AVX-512 encode them.
//!
//! The code is a [`Function`](super::Function) in the System V convention: `rdi` has the arrays'
//! registers, `rsi` the bytes of a row, `rdx` scratch memory and `rcx` the rows. It counts the rows
//! that are left in `r8` and a row's bytes that are done in `rcx`, and reaches an array through `rax`.

use std::mem::offset_of;

use crate::kernel::{LINE, Register};
use crate::tape::{Op, Test};

/// The most operands of an instruction. So many vector registers, from the first, are kept for
/// loading them.
pub(super) const OPERANDS: u8 = 4;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Address {
    /// Eight bytes at this position in the code, which a load repeats.
    Constant {
        position: usize,
    },
    Scratch {
        offset: usize,
    },
    /// The first line of an array.
    Start {
        array: usize,
    },
    /// In an array, so far past the bytes that are done.
    Along {
        array: usize,
        offset: usize,
    },
}

impl Address {
    pub fn after(mut self, bytes: usize) -> Self {
        if let Self::Scratch { offset } | Self::Along { offset, .. } = &mut self {
            *offset += bytes;
        }
        self
    }
}

/// An instruction's last operand.
#[derive(Clone, Copy)]
enum Last {
    Vector(u8),
    Memory(Address),
}

#[derive(Clone, Copy)]
struct Opcode {
    /// 1, 2 or 3 for the escapes `0F`, `0F 38` and `0F 3A`.
    map: u8,
    byte: u8,
    has_prefix_66: bool,
    /// The bit `W`.
    is_wide: bool,
    /// Whether it obeys the mask `k1`.
    is_masked: bool,
}

/// The second bytes of conditional jumps.
const IF_BELOW: u8 = 0x82;
const IF_NOT_ZERO: u8 = 0x85;

pub(super) struct Assembler {
    bytes: Vec<u8>,
    /// The bytes of a vector: 32 for AVX2, and 64 for AVX-512.
    vector: usize,
    is_double: bool,
    /// Where the code that returns is.
    exit: usize,
    /// Where the code for a row starts.
    row: usize,
    /// The array that `rax` points to.
    pointed: Option<usize>,
    /// Whether vector register 0 has been used for a comparison since it was loaded.
    is_first_spoilt: bool,
}

impl Assembler {
    pub fn new(vector: usize, is_double: bool) -> Self {
        Self {
            bytes: Vec::new(),
            vector,
            is_double,
            exit: 0,
            row: 0,
            pointed: None,
            is_first_spoilt: false,
        }
    }

    fn is_avx512(&self) -> bool {
        self.vector == 64
    }

    /// How many vector registers there are.
    pub fn registers(&self) -> u8 {
        if self.is_avx512() { 32 } else { 16 }
    }

    /// Constants come before [`begin`](Self::begin).
    pub fn constant(&mut self, pattern: u64) -> Address {
        self.bytes.extend(pattern.to_le_bytes());
        Address::Constant { position: self.bytes.len() - 8 }
    }

    /// Starts the function, and gives its position.
    pub fn begin(&mut self) -> usize {
        self.bytes.resize(self.bytes.len().next_multiple_of(64), 0);
        self.exit = self.bytes.len();
        self.leave();
        let entry = self.bytes.len();
        self.bytes.extend([0xF3, 0x0F, 0x1E, 0xFA]); // endbr64
        self.bytes.extend([0x49, 0x89, 0xC8]); // mov r8, rcx
        self.row = self.bytes.len();
        self.bytes.extend([0x31, 0xC9]); // xor ecx, ecx
        entry
    }

    /// Ends a row: runs `body`, that of a loop over lines, again for a line that ends where a
    /// ragged row does. Then moves so many `arrays` on to the next row.
    pub fn finish(mut self, body: usize, arrays: usize) -> Vec<u8> {
        self.bytes.extend([0x48, 0x39, 0xF1]); // cmp rcx, rsi
        self.with_number(&[0x48, 0x8D, 0x8E], LINE.wrapping_neg()); // lea rcx, [rsi - LINE]
        self.relative(&[0x0F, IF_BELOW], body);
        for register in (0..arrays).map(|array| array * size_of::<Register>()) {
            // mov rax, [rdi + pitch]; add [rdi + start], rax
            self.with_number(&[0x48, 0x8B, 0x87], register + offset_of!(Register, pitch));
            self.with_number(&[0x48, 0x01, 0x87], register + offset_of!(Register, start));
        }
        self.bytes.extend([0x49, 0xFF, 0xC8]); // dec r8
        self.relative(&[0x0F, IF_NOT_ZERO], self.row);
        self.leave();
        self.bytes
    }

    fn leave(&mut self) {
        self.bytes.extend([0x48, 0x89, 0xC8]); // mov rax, rcx
        self.bytes.extend([0x4C, 0x89, 0xC2]); // mov rdx, r8
        self.bytes.extend([0xC5, 0xF8, 0x77, 0xC3]); // vzeroupper; ret
    }

    /// Starts a loop, and gives the position of its body.
    pub fn open_loop(&mut self) -> usize {
        self.bytes.extend([0xE9, 0, 0, 0, 0]); // jmp to the test, which `close_loop` fills in
        self.pointed = None;
        self.bytes.len()
    }

    /// Ends a loop that takes so many vectors at a pass, and runs while they are left.
    pub fn close_loop(&mut self, body: usize, vectors: usize) {
        let bytes = vectors * self.vector;
        self.with_number(&[0x48, 0x81, 0xC1], bytes); // add rcx, bytes
        let skipped = (self.bytes.len() - body) as u32;
        self.bytes[body - 4..body].copy_from_slice(&skipped.to_le_bytes());
        self.with_number(&[0x48, 0x8D, 0x81], bytes - 1); // lea rax, [rcx + bytes - 1]
        self.bytes.extend([0x48, 0x39, 0xF0]); // cmp rax, rsi
        self.relative(&[0x0F, IF_BELOW], body);
    }

    pub fn load(&mut self, to: u8, from: Address) {
        let opcode = match from {
            // vbroadcastsd
            Address::Constant { .. } => {
                Opcode { is_wide: self.is_avx512(), ..self.prefixed(2, 0x19) }
            }
            _ => self.on_floats(0x10),
        };
        self.emit(opcode, to, 0, Last::Memory(from));
        self.is_first_spoilt &= to != 0;
    }

    /// Whether a register that an operand was loaded into has lost it.
    pub fn has_changed(&self, register: u8) -> bool {
        register == 0 && self.is_first_spoilt
    }

    /// A store that `streams` needs an aligned address.
    pub fn store(&mut self, to: Address, from: u8, streams: bool) {
        self.emit(self.on_floats(if streams { 0x2B } else { 0x11 }), from, 0, Last::Memory(to));
    }

    pub fn prefetch(&mut self, address: Address) {
        self.point(address);
        self.bytes.extend([0x0F, 0x18]);
        self.operands(1, Last::Memory(address));
    }

    /// Writes `op` for one vector. The result's register may be an operand's.
    pub fn compute(&mut self, op: Op, to: u8, [a, b, c, d]: [u8; OPERANDS as usize]) {
        let is_double = self.is_double;
        let either = |single, double| if is_double { double } else { single };
        let float = |byte| (self.on_floats(byte), [to, a, b], None);
        let whole = |byte| (self.prefixed(1, byte), [to, a, b], None);
        let round = |mode| (self.prefixed(3, either(0x08, 0x09)), [to, 0, a], Some(mode));
        let shift = |way, count| (self.prefixed(1, either(0x72, 0x73)), [way, to, a], Some(count));
        let (opcode, [first, second, last], immediate) = match op {
            Op::Input(_) | Op::Constant(_) => unreachable!("they are loaded"),
            Op::Add => float(0x58),
            Op::Sub => float(0x5C),
            Op::Mul => float(0x59),
            Op::Div => float(0x5E),
            Op::Lesser => float(0x5D),
            Op::Greater => float(0x5F),
            Op::And => float(0x54),
            Op::Or => float(0x56),
            Op::Xor => float(0x57),
            Op::Sqrt => (self.on_floats(0x51), [to, 0, a], None),
            Op::Round => round(8),
            Op::Floor => round(9),
            Op::Ceil => round(10),
            Op::Trunc => round(11),
            Op::AddBits => whole(either(0xFE, 0xD4)),
            Op::SubBits => whole(either(0xFA, 0xFB)),
            Op::Shl(count) => shift(6, count),
            Op::Shr(count) => shift(2, count),
            Op::MulAdd => return self.multiply_and_add(0xA8, to, [a, b, c]),
            Op::MulSub => return self.multiply_and_add(0xAC, to, [a, b, c]),
            Op::Select(test) => {
                self.compare(predicate(test), a, b);
                match self.is_avx512() {
                    // vblendmps, and vblendvps by vector register 0
                    true => {
                        (Opcode { is_masked: true, ..self.prefixed(2, 0x65) }, [to, d, c], None)
                    }
                    false => (self.prefixed(3, 0x4A), [to, d, c], Some(0)),
                }
            }
            Op::Require(test) => return self.require(test, a, b),
        };
        self.emit(opcode, first, second, Last::Vector(last));
        self.bytes.extend(immediate);
    }

    /// `byte` is that of the form 213, which replaces a factor. The form 231 replaces the term.
    fn multiply_and_add(&mut self, byte: u8, to: u8, [a, b, term]: [u8; 3]) {
        let (byte, second, last) = match (to == a, to == b) {
            (true, _) => (byte, b, term),
            (_, true) => (byte, a, term),
            _ => {
                if to != term {
                    self.emit(self.on_floats(0x28), to, 0, Last::Vector(term)); // vmovaps
                }
                (byte + 0x10, a, b)
            }
        };
        let opcode = Opcode { is_wide: self.is_double, ..self.prefixed(2, byte) };
        self.emit(opcode, to, second, Last::Vector(last));
    }

    /// Compares into `k1`, or with AVX2 into vector register 0.
    fn compare(&mut self, predicate: u8, a: u8, b: u8) {
        self.emit(self.on_floats(0xC2), self.is_avx512().into(), a, Last::Vector(b));
        self.bytes.push(predicate);
        self.is_first_spoilt = !self.is_avx512();
    }

    /// Returns if any element fails the test.
    fn require(&mut self, test: Test, a: u8, b: u8) {
        const NOT: u8 = 4;

        self.compare(predicate(test) ^ NOT, a, b);
        match self.is_avx512() {
            true => self.bytes.extend([0xC5, 0xF8, 0x98, 0xC9]), // kortestw k1, k1
            false => self.emit(self.prefixed(2, 0x0E), 0, 0, Last::Vector(0)), // vtestps
        }
        self.relative(&[0x0F, IF_NOT_ZERO], self.exit);
    }

    /// An instruction whose prefix tells its two precisions apart.
    fn on_floats(&self, byte: u8) -> Opcode {
        Opcode { has_prefix_66: self.is_double, ..self.prefixed(1, byte) }
    }

    fn prefixed(&self, map: u8, byte: u8) -> Opcode {
        let is_wide = self.is_double && self.is_avx512();
        Opcode { map, byte, has_prefix_66: true, is_wide, is_masked: false }
    }

    /// Writes a vector instruction, up to its immediate byte. One that has no `second` operand takes 0.
    fn emit(&mut self, opcode: Opcode, first: u8, second: u8, last: Last) {
        let last_register = match last {
            Last::Vector(register) => register,
            Last::Memory(address) => {
                self.point(address);
                0
            }
        };
        // Registers' high bits, and all those of the second, are stored inverted.
        let lacks = |register: u8, bit: u8| !register >> bit & 1;
        let extensions =
            lacks(first, 3) << 7 | lacks(last_register, 4) << 6 | lacks(last_register, 3) << 5;
        let form = u8::from(opcode.is_wide) << 7
            | (!second & 15) << 3
            | 4
            | u8::from(opcode.has_prefix_66);
        if self.is_avx512() {
            let length_and_mask = 0x40 | lacks(second, 4) << 3 | u8::from(opcode.is_masked);
            self.bytes.extend([
                0x62,
                extensions | lacks(first, 4) << 4 | opcode.map,
                form,
                length_and_mask,
            ]);
        } else {
            self.bytes.extend([0xC4, extensions | opcode.map, form]);
        }
        self.bytes.push(opcode.byte);
        self.operands(first, last);
    }

    /// Makes `rax` point to the array that an address is in.
    fn point(&mut self, address: Address) {
        if let Address::Start { array } | Address::Along { array, .. } = address
            && self.pointed.replace(array) != Some(array)
        {
            let field = array * size_of::<Register>() + offset_of!(Register, start);
            self.with_number(&[0x48, 0x8B, 0x87], field); // mov rax, [rdi + field]
        }
    }

    /// The byte ModRM, and what follows it.
    fn operands(&mut self, first: u8, last: Last) {
        let first = (first & 7) << 3;
        match last {
            Last::Vector(register) => self.bytes.push(0xC0 | first | register & 7),
            Last::Memory(Address::Constant { position }) => self.relative(&[first | 5], position),
            // [rdx + offset], [rax] and [rax + rcx + offset]
            Last::Memory(Address::Scratch { offset }) => self.with_number(&[0x82 | first], offset),
            Last::Memory(Address::Start { .. }) => self.bytes.push(first),
            Last::Memory(Address::Along { offset, .. }) => {
                self.with_number(&[0x84 | first, 0x08], offset)
            }
        }
    }

    /// `head`, and then the distance from the instruction's end to `target`.
    fn relative(&mut self, head: &[u8], target: usize) {
        self.with_number(head, target.wrapping_sub(self.bytes.len() + head.len() + 4));
    }

    /// `head`, and then the low 32 bits of `number`.
    fn with_number(&mut self, head: &[u8], number: usize) {
        self.bytes.extend(head);
        self.bytes.extend((number as u32).to_le_bytes());
    }
}

fn predicate(test: Test) -> u8 {
    match test {
        Test::Equal => 0,
        Test::Less => 1,
        Test::LessOrEqual => 2,
        Test::Unequal => 4,
    }
}
