//! Compiling kernels with NVRTC, and keeping the result on disk.

use std::ffi::CString;
use std::hash::{DefaultHasher, Hash, Hasher};

use cudarc::nvrtc::{result, sys};
use tensorwood_base::{Result, ensure, error, file};

/// Fused multiply-add would round differently from the CPU.
const OPTIONS: [&str; 2] = ["--fmad=false", "--std=c++17"];

/// Compiles CUDA C++ to machine code for a compute capability, such as 90. It needs no GPU.
///
/// # Errors
///
/// If NVRTC is not installed, or rejects the source.
pub fn compile(source: &str, capability: u32) -> Result<Vec<u8>> {
    // SAFETY: this only loads NVIDIA's library.
    let is_present = unsafe { sys::is_culib_present() };
    ensure!(
        is_present,
        "using a GPU needs NVRTC, NVIDIA's compiler library; install `tensorwood[cuda]` with pip, \
         or put a CUDA toolkit's `libnvrtc.so` on the library path"
    );
    let failure = |cause| error!("NVRTC failed: {cause}");
    let source = CString::new(source).map_err(|_| error!("a kernel's source holds a NUL"))?;
    let program = result::create_program(&source, Some(c"tensorwood.cu")).map_err(failure)?;
    let architecture = format!("--gpu-architecture=sm_{capability}");
    let options: Vec<&str> = OPTIONS.into_iter().chain([architecture.as_str()]).collect();
    // SAFETY: `program` is live until it is destroyed at the end, and the code fits its buffer.
    unsafe {
        let code = result::compile_program(program, &options).and_then(|()| {
            let mut size = 0;
            sys::nvrtcGetCUBINSize(program, &mut size).result()?;
            let mut code = vec![0_u8; size];
            sys::nvrtcGetCUBIN(program, code.as_mut_ptr().cast()).result().map(|()| code)
        });
        let code = code.map_err(|cause| {
            let log = result::get_program_log(program).unwrap_or_default();
            error!(
                "{}\n{}",
                failure(cause),
                String::from_utf8_lossy(bytemuck::cast_slice(&log)).trim_end_matches('\0')
            )
        });
        result::destroy_program(program).map_err(failure)?;
        code
    }
}

/// As [`compile`], through the user's cache folder. A cache that cannot be used only costs time.
pub(crate) fn compile_cached(source: &str, capability: u32, driver: i32) -> Result<Vec<u8>> {
    let name = format!("{:016x}.cubin", hash((source, capability, driver, OPTIONS)));
    let Some(folder) = dirs::cache_dir().map(|cache| cache.join("tensorwood")) else {
        return compile(source, capability);
    };
    // The driver trusts the code that it is given, so a file ends with a checksum.
    let stored = std::fs::read(folder.join(&name)).unwrap_or_default();
    if let Some((code, checksum)) = stored.split_last_chunk()
        && hash(code).to_le_bytes() == *checksum
    {
        return Ok(code.to_vec());
    }
    let code = compile(source, capability)?;
    let stored = [&code[..], &hash(&code[..]).to_le_bytes()].concat();
    let _ = std::fs::create_dir_all(&folder)
        .map(|()| file::replace(&folder.join(name), |out| out.write_all(&stored)));
    Ok(code)
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
