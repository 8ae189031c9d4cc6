//! Compiled programs on disk: they are reused, and no state of the cache changes a result.

use std::fs;
use std::path::{Path, PathBuf};

use lockstep_cl::{OpenCl, Options, devices};
use lockstep_reference::kernels::Combine;
use lockstep_reference::tfhe::Sum;
use lockstep_reference::{Backend, Kernel};

/// Opens a device with this cache, and checks one kernel's result.
fn compute_with(cache: &Path) {
    let device =
        OpenCl::open(&devices().unwrap()[0], Options { cache: Some(cache.into()), ..Options::default() })
            .unwrap();
    let [mut from, mut to] = [(); 2].map(|()| device.alloc(1, 2).unwrap());
    let mut words = [5, 6];
    device.write(&mut from, 0, &words).unwrap();
    let sums = vec![Sum { rows: [0; 5], weights: [3, 0, 0, 0, 0], constant: 100 }];
    Combine { sums }.run(&device, None, [&from], &mut to).unwrap();
    device.read(&to, 0, &mut words).unwrap();
    assert_eq!(words, [15, 118]);
}

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder.join("programs")).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().unwrap() == extension).collect()
}

/// The kernel's program. On a GPU, the program that measures doubles was built before it.
fn only_file(folder: &Path) -> PathBuf {
    assert_eq!(files(folder, "bin").len(), 1 + files(folder, "speed").len());
    files(folder, "bin").into_iter().max_by_key(|path| path.metadata().unwrap().modified().unwrap()).unwrap()
}

#[test]
fn a_whole_file_is_reused_and_a_damaged_one_is_rebuilt() {
    let folder = tempfile::tempdir().unwrap();
    compute_with(folder.path());
    let file = only_file(folder.path());
    let (whole, written) = (fs::read(&file).unwrap(), file.metadata().unwrap().modified().unwrap());
    compute_with(folder.path());
    assert_eq!(file.metadata().unwrap().modified().unwrap(), written);

    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for damaged in [&[], &whole[..whole.len() / 2], &flipped] {
        fs::write(&file, damaged).unwrap();
        compute_with(folder.path());
        assert_ne!(fs::read(only_file(folder.path())).unwrap(), damaged);
    }
}

#[test]
fn an_unwritable_cache_costs_only_a_rebuild() {
    let file = tempfile::NamedTempFile::new().unwrap();
    compute_with(&file.path().join("a folder inside a file"));
}

#[cfg(unix)]
#[test]
fn the_cache_is_for_its_owner_alone_and_an_open_one_is_not_used() {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempfile::tempdir().unwrap();
    compute_with(folder.path());
    let programs = folder.path().join("programs");
    assert_eq!(programs.metadata().unwrap().permissions().mode() & 0o777, 0o700);

    let file = only_file(folder.path());
    fs::write(&file, "planted").unwrap();
    fs::set_permissions(&programs, fs::Permissions::from_mode(0o777)).unwrap();
    compute_with(folder.path());
    assert_eq!(fs::read(&file).unwrap(), b"planted");
}
