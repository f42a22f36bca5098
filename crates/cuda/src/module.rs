//! Loading and launching kernels.

use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::Arc;

use bytemuck::Pod;
use cudarc::driver::sys::{self, CUdevice_attribute, CUfunction_attribute};
use tensorwood_base::{Result, ensure, lock};

use crate::compile::compile_cached;
use crate::gpu::{STREAM, check};
use crate::{Buffer, Gpu};

/// Shared memory that a block may have without asking.
const USUAL_SHARED_BYTES: usize = 48 << 10;

/// Kernels that are loaded on a GPU.
#[derive(Clone, Debug)]
pub struct Module {
    gpu: Gpu,
    loaded: Arc<Loaded>,
}

#[derive(Debug)]
pub(crate) struct Loaded {
    source: String,
    handle: sys::CUmodule,
}

// SAFETY: the driver lets any thread use a module of the current context.
unsafe impl Send for Loaded {}
// SAFETY: as above.
unsafe impl Sync for Loaded {}

impl Loaded {
    /// # Safety
    ///
    /// Its context must be current, and it must not be used again.
    pub unsafe fn unload(&self) {
        // SAFETY: as the caller promises.
        unsafe { sys::cuModuleUnload(self.handle) };
    }
}

/// The shape of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    /// Blocks along x and y. With none, nothing is launched.
    pub blocks: [usize; 2],
    /// Threads in a block.
    pub threads: usize,
    /// Bytes of dynamic shared memory for a block. One kernel always asks for the same above 48 KiB.
    pub shared: usize,
}

impl Grid {
    /// `blocks` blocks of 256 threads.
    pub fn of(blocks: usize) -> Self {
        Self { blocks: [blocks, 1], threads: 256, shared: 0 }
    }

    /// Enough blocks of 256 threads for one thread to take each of `items`.
    pub fn covering(items: usize) -> Self {
        Self::of(items.div_ceil(256))
    }
}

/// Something that is passed to a kernel by value.
pub trait Argument {
    /// Its bytes, as the kernel's parameter has them.
    fn bytes(&self) -> &[u8];
}

impl<T: Pod> Argument for T {
    fn bytes(&self) -> &[u8] {
        bytemuck::bytes_of(self)
    }
}

/// A buffer is passed as the address of its first element.
impl<T> Argument for Buffer<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::bytes_of(&self.address)
    }
}

impl Gpu {
    /// The kernels of `source`, which is compiled the first time that this user sees it.
    ///
    /// # Errors
    ///
    /// As [`compile`](crate::compile), or if the driver rejects the code.
    pub fn module(&self, source: &str) -> Result<Module> {
        let mut modules = lock(&self.0.modules);
        if let Some(loaded) = modules.iter().find(|loaded| loaded.source == source) {
            return Ok(Module { gpu: self.clone(), loaded: loaded.clone() });
        }
        let capability = 10
            * self.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
            + self.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
        ensure!(
            capability >= 70,
            "GPU {} is too old: it needs compute capability 7.0",
            self.ordinal()
        );
        let (_entered, mut driver, mut handle) = (self.0.enter()?, 0, ptr::null_mut());
        // SAFETY: the context is current, the pointers are valid, and the code is NVRTC's own.
        unsafe {
            check("report its version", sys::cuDriverGetVersion(&mut driver))?;
            let code = compile_cached(source, capability as u32, driver)?;
            check("load kernels", sys::cuModuleLoadData(&mut handle, code.as_ptr().cast()))?;
        }
        let loaded = Arc::new(Loaded { source: source.into(), handle });
        modules.push(loaded.clone());
        Ok(Module { gpu: self.clone(), loaded })
    }
}

impl Module {
    /// The GPU that it is loaded on.
    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    /// Queues the kernel called `name` on this thread's stream.
    ///
    /// # Errors
    ///
    /// If there is no such kernel, or the grid is too large.
    ///
    /// # Safety
    ///
    /// The arguments must have the kernel's parameter types, and with this grid the kernel must
    /// touch only memory that stays allocated until it has run.
    pub unsafe fn launch(
        &self,
        name: &CStr,
        grid: Grid,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        let Grid { blocks: [x, y], threads, shared } = grid;
        if x == 0 || y == 0 {
            return Ok(());
        }
        ensure!(
            x <= i32::MAX as usize && y <= u16::MAX.into(),
            "the job is too large for one GPU kernel"
        );
        let mut arguments: Vec<*mut c_void> =
            arguments.iter().map(|a| a.bytes().as_ptr().cast_mut().cast()).collect();
        let (_entered, mut kernel) = (self.gpu.0.enter()?, ptr::null_mut());
        // SAFETY: the context is current and the module its own. The caller vouches for the rest.
        unsafe {
            check(
                "find a kernel",
                sys::cuModuleGetFunction(&mut kernel, self.loaded.handle, name.as_ptr()),
            )?;
            if shared > USUAL_SHARED_BYTES {
                let most = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
                check(
                    "give a kernel its shared memory",
                    sys::cuFuncSetAttribute(kernel, most, shared as i32),
                )?;
            }
            let [x, y, threads, shared] = [x, y, threads, shared].map(|size| size as u32);
            let arguments = arguments.as_mut_ptr();
            check(
                "launch a kernel",
                sys::cuLaunchKernel(
                    kernel,
                    x,
                    y,
                    1,
                    threads,
                    1,
                    1,
                    shared,
                    STREAM,
                    arguments,
                    ptr::null_mut(),
                ),
            )
        }
    }
}
