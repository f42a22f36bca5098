//! The learner, checked against plain implementations of what it should compute.

mod caching;
mod datasets;
mod growth;
mod prediction;
mod support;
