// Stands in for both libcuda and libnvrtc, so that the whole GPU path runs on the host.
//
// "Compiling" a program builds its source against device.h, and the "machine code" is the path of
// that library. Device memory is host memory that starts as junk and ends at a forbidden page.

#include <dlfcn.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <mutex>
#include <regex>
#include <string>

namespace {

constexpr int SUCCESS = 0, INVALID = 1, OUT_OF_MEMORY = 2, NO_CONTEXT = 201, NOT_FOUND = 500;
constexpr size_t PAGE = 4096, MEMORY = 1ull << 32;

// These are never destroyed, as other threads may still be using them at exit.
auto& lock = *new std::mutex;
auto& allocations = *new std::map<char*, size_t>;
thread_local int contexts;

// Whether `bytes` from `address` lie in one live allocation.
bool is_allocated(char* address, size_t bytes) {
    std::lock_guard held(lock);
    auto next = allocations.upper_bound(address);
    return contexts > 0 && next != allocations.begin() && (--next, address + bytes <= next->first + next->second);
}

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

template <typename T> int give(T* out, T value) { return *out = value, SUCCESS; }

}  // namespace

extern "C" {

int cuInit(unsigned) { return SUCCESS; }
int cuDriverGetVersion(int* out) { return give(out, 13000); }
int cuDeviceGetCount(int* out) { return give(out, 1); }
int cuDeviceGet(int* out, int) { return give(out, 0); }
int cuGetErrorString(int, const char** out) { return give(out, "the emulator refused"); }
int cuPointerGetAttribute(int* out, int, void*) { return give(out, 0); }
// The multiprocessors, and both parts of the compute capability.
int cuDeviceGetAttribute(int* out, int attribute, int) { return give(out, attribute == 75 ? 9 : attribute == 76 ? 0 : 2); }
int cuDevicePrimaryCtxRetain(void** out, int) { return give(out, (void*)&lock); }
int cuDevicePrimaryCtxRelease_v2(int) { return SUCCESS; }
int cuCtxPushCurrent_v2(void*) { return contexts++, SUCCESS; }
int cuCtxPopCurrent_v2(void**) { return contexts--, SUCCESS; }
int cuCtxSynchronize() { return contexts > 0 ? SUCCESS : NO_CONTEXT; }
int cuStreamSynchronize(void*) { return cuCtxSynchronize(); }
int cuMemPoolCreate(void** out, void*) { return give(out, (void*)&lock); }
int cuMemPoolSetAttribute(void*, int, void*) { return SUCCESS; }
int cuMemPoolDestroy(void*) { return SUCCESS; }
// Little enough that deep trees run out of histograms.
int cuMemGetInfo_v2(size_t* free, size_t* total) { return *total = MEMORY, give(free, size_t{1} << 26); }

int cuMemAllocFromPoolAsync(char** out, size_t bytes, void*, void*) {
    if (bytes > MEMORY) return OUT_OF_MEMORY;
    size_t mapped = round_up(bytes, PAGE);
    char* pages = (char*)mmap(nullptr, mapped + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    std::memset(pages, 0xAB, mapped);
    mprotect(pages + mapped, PAGE, PROT_NONE);
    *out = pages + mapped - round_up(bytes, 16);
    std::lock_guard held(lock);
    allocations[*out] = bytes;
    return SUCCESS;
}

int cuMemFreeAsync(char* address, void*) {
    std::lock_guard held(lock);
    size_t bytes = allocations.extract(address).mapped();
    return munmap((char*)((size_t)address / PAGE * PAGE), round_up(bytes, PAGE) + PAGE);
}

int cuMemsetD8Async(char* to, unsigned char byte, size_t bytes, void*) {
    return is_allocated(to, bytes) ? (std::memset(to, byte, bytes), SUCCESS) : INVALID;
}

int cuMemcpyHtoDAsync_v2(char* to, const char* from, size_t bytes, void*) {
    return is_allocated(to, bytes) ? (std::memcpy(to, from, bytes), SUCCESS) : INVALID;
}

int cuMemcpyDtoHAsync_v2(char* to, char* from, size_t bytes, void*) {
    return is_allocated(from, bytes) ? (std::memcpy(to, from, bytes), SUCCESS) : INVALID;
}

int cuModuleLoadData(void** out, const char* path) { return (*out = dlopen(path, RTLD_NOW)) ? SUCCESS : INVALID; }
int cuModuleUnload(void*) { return SUCCESS; }
int cuFuncSetAttribute(void*, int, int) { return SUCCESS; }

int cuModuleGetFunction(void** out, void* module, const char* name) {
    return (*out = dlsym(module, (std::string("launch_") + name).c_str())) ? SUCCESS : NOT_FOUND;
}

int cuLaunchKernel(bool (*launch)(const unsigned*, void**), unsigned x, unsigned y, unsigned, unsigned threads, unsigned,
                   unsigned, unsigned shared, void*, void** arguments, void**) {
    std::lock_guard held(lock);
    unsigned shape[] = {x, y, threads, shared};
    return contexts > 0 && launch(shape, arguments) ? SUCCESS : INVALID;
}

int nvrtcCreateProgram(std::string** out, const char* source, const char*, int, void*, void*) {
    return give(out, new std::string(source));
}

int nvrtcCompileProgram(std::string* program, int, const char**) {
    std::string folder = std::getenv("EMULATOR_BUILD"), source = *program;
    // The loader keeps a library by its name, so each source needs its own.
    std::string name = "kernels" + std::to_string(std::hash<std::string>{}(source));
    std::ofstream file(folder + "/" + name + ".cpp");
    file << "#include \"device.h\"\n" << std::regex_replace(source, std::regex("extern __shared__"), "extern");
    std::regex kernel(R"(\n(?:KERNEL (?:__launch_bounds__\([^)]*\) )?|GRADIENTS\()(\w+))");
    for (std::sregex_iterator found(source.begin(), source.end(), kernel), end; found != end; ++found) {
        file << "extern \"C\" bool launch_" << (*found)[1] << "(const unsigned* shape, void** arguments) {"
             << " return fibres::launch(" << (*found)[1] << ", shape, arguments); }\n";
    }
    file.close();
    *program = folder + "/" + name + ".so";
    return std::system(("cd \"$EMULATOR_BUILD\" && c++ -std=c++17 -O1 -shared -fPIC -ffp-contract=off -fno-strict-aliasing "
                       "-fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error -Wl,-Bsymbolic "
                       "-I \"$EMULATOR_SOURCE\" " + name + ".cpp -o " + name + ".so").c_str()) ? 6 : SUCCESS;
}

int nvrtcGetCUBINSize(std::string* program, size_t* out) { return give(out, program->size() + 1); }
int nvrtcGetCUBIN(std::string* program, char* out) { return std::strcpy(out, program->c_str()), SUCCESS; }
int nvrtcGetProgramLogSize(std::string*, size_t* out) { return give(out, size_t{1}); }
int nvrtcGetProgramLog(std::string*, char* out) { return give(out, '\0'); }
int nvrtcDestroyProgram(std::string** program) { return delete *program, SUCCESS; }

}  // extern "C"
