//! Binning, training, prediction and SHAP values on an NVIDIA GPU, with the CPU's results.
//!
//! The kernels are in `kernels/`. Every call that reaches a user has finished its work on the GPU.

#![expect(unsafe_code, reason = "launching a kernel takes its parameters on trust")]

mod binning;
mod bins;
mod explain;
mod histograms;
mod input;
mod loss;
mod predict;
mod rows;
mod source;
mod table;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

pub(crate) use bins::DeviceBins;
pub(crate) use explain::DevicePlan;
pub(crate) use input::Input;
pub(crate) use predict::DeviceWalker;
pub(crate) use source::DeviceSource;
pub use table::DeviceTable;
use tensorwood_base::warning::warn;
use tensorwood_base::{Result, lock};
use tensorwood_cuda::{Gpu, Module};

use crate::Device;
use crate::objective::elementwise::{self, Formula};

/// Threads in a warp, and so columns in a slab.
const WARP: usize = 32;
/// Stands for no index in a kernel's structs.
const NONE: u32 = u32::MAX;

/// Every kernel, with those for the built-in formulas printed at the end.
static SOURCE: LazyLock<String> = LazyLock::new(|| {
    let written = [
        include_str!("kernels/common.cu"),
        &tensorwood_expr::cuda_math(),
        include_str!("kernels/array.cu"),
        include_str!("kernels/bins.cu"),
        include_str!("kernels/gradients.cu"),
        include_str!("kernels/rows.cu"),
        include_str!("kernels/histogram.cu"),
        include_str!("kernels/search.cu"),
        include_str!("kernels/predict.cu"),
        include_str!("kernels/explain.cu"),
    ];
    let printed = elementwise::formulas().map(|Formula { kernel, program }| {
        let name = kernel.to_string_lossy();
        let formula = program.to_cuda(&format!("{name}_formula")).expect("losses run on a GPU");
        format!("{formula}GRADIENTS({name}) FROM_FORMULA({name}_formula)\n")
    });
    written.concat() + &printed.collect::<String>()
});

/// Compiles every kernel for a compute capability, such as 90. It checks them without a GPU.
#[doc(hidden)]
pub fn compile_kernels(capability: u32) -> Result<Vec<u8>> {
    // A user's loss has a module of its own. This one has every kind of instruction.
    let loss = crate::Loss::of(|x, y| {
        let rounded = x.floor() + x.ceil() + x.trunc() + x.round();
        (x.exp_m1() + x.log2() + x.log10() + x.erf() + x.erfc() + rounded).pow(y)
    })?;
    let targets = crate::Targets { rows: 1, labels: &[3.0], ..Default::default() };
    let sample = crate::objective::loss::Sample::of(&targets, |_| Ok(vec![1.0]))?;
    let plan = loss.plan(tensorwood_base::Cpu::new(1)?, &sample)?.expect("a formula has a plan");
    let source = loss::source(&loss, &plan.formula).expect("its steps are arithmetic");
    tensorwood_cuda::compile(&source, capability)?;
    tensorwood_cuda::compile(&SOURCE, capability)
}

fn kernels(gpu: &Gpu) -> Result<Module> {
    gpu.module(&SOURCE)
}

impl Device {
    /// The GPU to work on. Without any, that is none, and the process is warned once.
    pub(crate) fn gpu(self) -> Result<Option<Gpu>> {
        static HAS_WARNED: AtomicBool = AtomicBool::new(false);

        let Self::Cuda(ordinal) = self else { return Ok(None) };
        let Err(cause) = Gpu::count() else { return Gpu::open(ordinal).map(Some) };
        if !HAS_WARNED.swap(true, Ordering::Relaxed) {
            warn(format!(
                "`device` is `{self}`, but {cause}; using the CPU, which gives the same model"
            ));
        }
        Ok(None)
    }
}

/// A copy of something on one GPU. It is made when first needed, by one thread.
#[derive(Debug)]
pub(crate) struct OnGpu<T>(Mutex<Option<(u32, Arc<T>)>>);

impl<T> Default for OnGpu<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T> OnGpu<T> {
    pub fn get(&self, gpu: &Gpu, upload: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let mut held = lock(&self.0);
        if let Some((_, copy)) = held.as_ref().filter(|(ordinal, _)| *ordinal == gpu.ordinal()) {
            return Ok(copy.clone());
        }
        let copy = Arc::new(upload()?);
        gpu.finish()?;
        *held = Some((gpu.ordinal(), copy.clone()));
        Ok(copy)
    }
}

/// The address of a buffer's first element, or null for none.
fn address<T: bytemuck::Pod>(buffer: &Option<tensorwood_cuda::Buffer<T>>) -> u64 {
    buffer.as_ref().map_or(0, |buffer| buffer.at(0))
}
