//! The frame of a file, as `docs/files.md` gives it, and the files that are checked in.

use std::path::{Path, PathBuf};

/// The folder of format version 1. Nothing in it may ever change.
pub fn folder() -> PathBuf {
    let found = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().map(|root| root.join("tests/files/v1"));
    found.into_iter().find(|folder| folder.exists()).unwrap()
}

pub fn names() -> Vec<String> {
    let names =
        std::fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

pub fn checked_in(name: &str) -> Vec<u8> {
    std::fs::read(folder().join(name)).unwrap()
}

pub struct Parts {
    pub version: u16,
    pub kind: [u8; 2],
    pub id: [u8; 32],
    pub description: Vec<u64>,
    pub body: Vec<u8>,
    /// A length to claim in place of the body's own.
    pub claim: Option<u64>,
}

impl Parts {
    pub fn of(file: &[u8]) -> Self {
        let end = 56 + u32::from_le_bytes(file[12..16].try_into().unwrap()) as usize;
        Self {
            version: u16::from_le_bytes([file[8], file[9]]),
            kind: [file[10], file[11]],
            id: file[24..56].try_into().unwrap(),
            description: file[56..end].as_chunks().0.iter().copied().map(u64::from_le_bytes).collect(),
            body: file[end + 32..file.len() - 32].to_vec(),
            claim: None,
        }
    }

    /// The file, with right checksums.
    pub fn sealed(&self) -> Vec<u8> {
        let (described, length) =
            (8 * self.description.len() as u32, self.claim.unwrap_or(self.body.len() as u64));
        let mut file = [
            &b"LOCKSTEP"[..],
            &self.version.to_le_bytes(),
            &self.kind,
            &described.to_le_bytes(),
            &length.to_le_bytes(),
            &self.id,
        ]
        .concat();
        file.extend(self.description.iter().flat_map(|number| number.to_le_bytes()));
        file.extend(blake3::hash(&file).as_bytes());
        file.extend(&self.body);
        file.extend(blake3::hash(&file).as_bytes());
        file
    }
}
