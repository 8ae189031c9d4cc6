//! Writes each program's source and options to a folder, for compilers that need no device.

use std::error::Error;
use std::fs;
use std::path::Path;

use lockstep_cl::{Target, sources};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let (folder, target) = match &arguments[..] {
        [folder, vendor] if vendor == "amd" => (Path::new(folder), Target::Portable),
        [folder, vendor] if vendor == "nvidia" => (Path::new(folder), Target::Hopper),
        _ => return Err("usage: sources FOLDER amd|nvidia".into()),
    };
    fs::create_dir_all(folder)?;
    for source in sources(target) {
        let path = folder.join(source.name.replace(['(', ','], "-").replace([')', ' '], ""));
        fs::write(path.with_extension("cl"), source.text)?;
        fs::write(path.with_extension("options"), source.options + "\n")?;
    }
    Ok(())
}
