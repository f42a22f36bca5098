//! The learner, checked against plain implementations of what it should compute.

mod caching;
mod datasets;
mod explanation;
mod growth;
mod prediction;
mod scaling;
mod storing;
mod support;
