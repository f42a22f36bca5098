# Lets a stable cargo take `-Zbuild-std`. Without rustup's rust-src, it takes conda-forge's.
if [ ! -d "$(rustc --print sysroot)/lib/rustlib/src" ]; then
    sources=$PWD/target/rust-src
    version=$(rustc --version | cut -d' ' -f2)
    [ -d "$sources" ] || micromamba create -y -q -p "$sources" -c conda-forge --no-deps "rust-src=$version"
    export __CARGO_TESTS_ONLY_SRC_ROOT=$sources/lib/rustlib/src/rust/library
fi
export RUSTC_BOOTSTRAP=1
