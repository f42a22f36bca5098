//! A device and its context.

use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::{Arc, Mutex, Weak};

use cudarc::driver::sys::{self, CUdevice_attribute, CUresult};
use tensorwood_base::{Result, bail, ensure, error, lock};

use crate::module::Loaded;

/// The calling thread's own stream.
pub(crate) const STREAM: sys::CUstream = ptr::without_provenance_mut(2);

/// Freed memory up to this much is kept for reuse, since asking the driver for it is slow.
const KEPT_BYTES: u64 = 1 << 30;

/// A GPU. Buffers and modules each hold one, so its context lives as long as any of them.
#[derive(Clone, Debug)]
pub struct Gpu(pub(crate) Arc<Context>);

#[derive(Debug)]
pub(crate) struct Context {
    ordinal: u32,
    device: sys::CUdevice,
    handle: sys::CUcontext,
    pub pool: sys::CUmemoryPool,
    pub modules: Mutex<Vec<Arc<Loaded>>>,
    /// A forked child cannot use its parent's context.
    process: u32,
}

// SAFETY: the driver lets any thread use these handles, and `Gpu::enter` makes the context current.
unsafe impl Send for Context {}
// SAFETY: as above; the driver locks for itself.
unsafe impl Sync for Context {}

/// While this lives, the thread's driver calls go to one GPU.
pub(crate) struct Entered(());

impl Drop for Entered {
    fn drop(&mut self) {
        // SAFETY: this undoes the push in `enter`, which leaves other libraries their context.
        unsafe { sys::cuCtxPopCurrent_v2(&mut ptr::null_mut()) };
    }
}

pub(crate) fn check(action: &str, result: CUresult) -> Result<()> {
    if result == CUresult::CUDA_SUCCESS {
        return Ok(());
    }
    let mut text = c"unknown error".as_ptr();
    // SAFETY: the driver is loaded, as it gave `result`. It sets `text` to a static string or null.
    let text = unsafe {
        sys::cuGetErrorString(result, &mut text);
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
    };
    bail!("CUDA cannot {action}: {}", text.to_string_lossy())
}

static HAS_DRIVER: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
    // SAFETY: this only loads NVIDIA's library, whose initialisers are its own affair.
    unsafe { sys::is_culib_present() }
});

impl Gpu {
    /// Whether `address` is in any GPU's memory. A driver that nobody has started has none, and is
    /// not started, which would spoil it for the children of a `fork`.
    pub fn holds(address: u64) -> bool {
        let (attribute, mut kind) =
            (sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 0_u32);
        *HAS_DRIVER
            // SAFETY: the library is there, the attribute is one integer, and any address will do.
            && unsafe { sys::cuPointerGetAttribute((&raw mut kind).cast(), attribute, address) }
                == CUresult::CUDA_SUCCESS
            && kind == sys::CUmemorytype::CU_MEMORYTYPE_DEVICE as u32
    }

    /// How many GPUs there are.
    ///
    /// # Errors
    ///
    /// If there is none that can be used; the message says why.
    pub fn count() -> Result<u32> {
        ensure!(*HAS_DRIVER, "there is no NVIDIA driver");
        let (mut version, mut count) = (0, 0);
        // SAFETY: the library is there, every version has these calls, and the pointers are valid.
        unsafe {
            check("start", sys::cuInit(0))?;
            check("report its version", sys::cuDriverGetVersion(&mut version))?;
            check("count GPUs", sys::cuDeviceGetCount(&mut count))?;
        }
        ensure!(version >= 12_000, "the NVIDIA driver is older than CUDA 12");
        ensure!(count > 0, "there is no GPU");
        Ok(count as u32)
    }

    /// The GPU with this number. Its users in one process share a context.
    ///
    /// # Errors
    ///
    /// If there is no such GPU, or it cannot be used.
    pub fn open(ordinal: u32) -> Result<Self> {
        static OPEN: Mutex<Vec<Weak<Context>>> = Mutex::new(Vec::new());

        let count = Self::count()?;
        ensure!(
            ordinal < count,
            "there is no GPU {ordinal}; they are numbered from 0 to {}",
            count - 1
        );
        let mut open = lock(&OPEN);
        open.retain(|context| context.strong_count() > 0);
        if let Some(context) = open.iter().filter_map(Weak::upgrade).find(|c| c.ordinal == ordinal)
        {
            return Ok(Self(context));
        }
        let (handle, pool, modules) = (ptr::null_mut(), ptr::null_mut(), Mutex::default());
        let mut context =
            Context { ordinal, device: 0, handle, pool, modules, process: std::process::id() };
        // SAFETY: `count` started the driver, and the pointers are valid. All zeros is a valid
        // `CUmemPoolProps`, and the threshold is the 64-bit integer that its attribute takes.
        unsafe {
            check("find the GPU", sys::cuDeviceGet(&mut context.device, ordinal as i32))?;
            check(
                "open the GPU",
                sys::cuDevicePrimaryCtxRetain(&mut context.handle, context.device),
            )?;
            let _entered = context.enter()?;
            let mut properties: sys::CUmemPoolProps = std::mem::zeroed();
            properties.allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
            properties.location.type_ = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
            properties.location.id = ordinal as i32;
            check("make a memory pool", sys::cuMemPoolCreate(&mut context.pool, &properties))?;
            let (threshold, mut kept) =
                (sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, KEPT_BYTES);
            check(
                "make a memory pool",
                sys::cuMemPoolSetAttribute(context.pool, threshold, (&raw mut kept).cast()),
            )?;
        }
        let context = Arc::new(context);
        open.push(Arc::downgrade(&context));
        Ok(Self(context))
    }

    /// The GPU that holds the memory at `address`.
    ///
    /// # Errors
    ///
    /// If none does, or as [`open`](Self::open).
    pub fn holding(address: u64) -> Result<Self> {
        Self::count().map_err(|cause| error!("the data is on a GPU, but {cause}"))?;
        let (attribute, mut ordinal) =
            (sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 0_i32);
        // SAFETY: the attribute is one integer, and any address may be asked about.
        let result = unsafe {
            sys::cuPointerGetAttribute((&raw mut ordinal).cast::<c_void>(), attribute, address)
        };
        check("find the GPU that holds the data", result)?;
        Self::open(ordinal.max(0) as u32)
    }

    /// Its number.
    pub fn ordinal(&self) -> u32 {
        self.0.ordinal
    }

    /// How many multiprocessors it has.
    pub fn processors(&self) -> usize {
        self.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT).max(1) as usize
    }

    pub(crate) fn attribute(&self, attribute: CUdevice_attribute) -> i32 {
        let mut value = 0;
        // SAFETY: the pointer is valid. A failure leaves the zero.
        unsafe { sys::cuDeviceGetAttribute(&mut value, attribute, self.0.device) };
        value
    }

    /// The bytes of its memory that are free.
    ///
    /// # Errors
    ///
    /// If the driver fails.
    pub fn free_bytes(&self) -> Result<usize> {
        let (_entered, mut free) = (self.0.enter()?, 0);
        // SAFETY: the context is current, and the pointers are valid.
        check("measure free memory", unsafe { sys::cuMemGetInfo_v2(&mut free, &mut 0) })?;
        Ok(free)
    }

    /// Waits for the work that this thread has queued.
    ///
    /// # Errors
    ///
    /// If that work failed.
    pub fn finish(&self) -> Result<()> {
        // SAFETY: this stream always exists.
        unsafe { self.wait_for(Some(STREAM as usize)) }
    }

    /// Waits for the work on another library's stream, or without one for all work on this GPU.
    ///
    /// # Errors
    ///
    /// If that work failed.
    ///
    /// # Safety
    ///
    /// `stream` must be a live stream's handle, or 1 or 2 for the default streams.
    pub unsafe fn wait_for(&self, stream: Option<usize>) -> Result<()> {
        let _entered = self.0.enter()?;
        // SAFETY: the context is current, and the caller vouches for the stream.
        check("finish its work", unsafe {
            match stream {
                Some(stream) => sys::cuStreamSynchronize(ptr::with_exposed_provenance_mut(stream)),
                None => sys::cuCtxSynchronize(),
            }
        })
    }
}

impl Context {
    pub fn enter(&self) -> Result<Entered> {
        ensure!(
            self.process == std::process::id(),
            "CUDA cannot be used after `fork`; start the process with `spawn`, or use the CPU"
        );
        // SAFETY: `self` holds the context.
        check("use the GPU", unsafe { sys::cuCtxPushCurrent_v2(self.handle) })?;
        Ok(Entered(()))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // This fails once the driver has shut down at exit, when there is nothing left to free.
        let Some(entered) = (!self.handle.is_null()).then(|| self.enter().ok()).flatten() else {
            return;
        };
        // SAFETY: every buffer and module holds this context, so none is left to use what goes.
        unsafe {
            lock(&self.modules).iter().for_each(|module| module.unload());
            if !self.pool.is_null() {
                sys::cuMemPoolDestroy(self.pool);
            }
            drop(entered);
            sys::cuDevicePrimaryCtxRelease_v2(self.device);
        }
    }
}
