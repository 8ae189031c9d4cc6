//! The names that open a device.

use lockstep_fhe::f128::Fft;
use lockstep_fhe::{Device, Error, Result};

#[test]
fn devices_open_by_name_and_compute() -> Result<()> {
    for name in
        ["cpu", "checked:cpu", "checked:cpu@all", "checked:cpu@1%", "checked:cpu@0.5", "checked:cpu@1/4"]
    {
        let device: Device = Device::open(name)?;
        let product: Vec<u64> = Fft::new(&device.clone(), 64)?.product(&[1u64; 64], &[1u32; 64])?;
        assert_eq!(product[63], 64, "{name}");
    }
    let name: String = Device::open("cpu")?.name();
    assert!(name.starts_with("cpu"));
    assert!(Device::open("opencl")?.name().starts_with("opencl:"));
    assert_eq!(Device::auto()?.name(), Device::open("auto")?.name());
    assert!(matches!(Device::open("abacus"), Err(Error::Invalid(_))));
    assert!(matches!(Device::open("opencl:999"), Err(Error::Device(_))));
    Ok(())
}
