//! On 64-bit Linux, builds the stand-in that `ocl` links in place of `libOpenCL`.

use std::env::var;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=src/loader.c");
    if var("CARGO_CFG_TARGET_OS")? == "linux" && var("CARGO_CFG_TARGET_POINTER_WIDTH")? == "64" {
        // `cl-sys` asks for `-lOpenCL` itself, so only the search path is announced.
        cc::Build::new().file("src/loader.c").cargo_metadata(false).try_compile("OpenCL")?;
        println!("cargo::rustc-link-search=native={}", var("OUT_DIR")?);
    }
    Ok(())
}
