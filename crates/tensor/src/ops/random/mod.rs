//! Random numbers. Each call draws one key, and its result is a function of that key alone.

mod bits;
mod continuous;
mod discrete;
mod dropout;
