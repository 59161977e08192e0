//! Proof kinds, sector sizes and the numbers of the registered proofs.

use std::fmt;
use std::str::FromStr;

use anyhow::{anyhow, Context, Error, Result};
use filecoin_proofs_api::{RegisteredPoStProof, RegisteredSealProof, RegisteredUpdateProof};
use serde::de::DeserializeOwned;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    PoRep,
    Snap,
    WindowPoSt,
    WinningPoSt,
}

impl Kind {
    pub const ALL: [Kind; 4] = [Kind::PoRep, Kind::Snap, Kind::WindowPoSt, Kind::WinningPoSt];

    pub fn name(self) -> &'static str {
        match self {
            Kind::PoRep => "porep",
            Kind::Snap => "snap",
            Kind::WindowPoSt => "window-post",
            Kind::WinningPoSt => "winning-post",
        }
    }
}

impl FromStr for Kind {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let kind = Kind::ALL.into_iter().find(|kind| kind.name() == text);
        kind.ok_or_else(|| anyhow!("want one of {:?}", Kind::ALL.map(Kind::name)))
    }
}

/// A sector size, as its position in each run of five registered proofs.
#[derive(Clone, Copy)]
pub struct Size(u32);

impl Size {
    const NAMES: [&'static str; 5] = ["2KiB", "8MiB", "512MiB", "32GiB", "64GiB"];

    pub fn of_proof(number: u32) -> Self {
        Size(number % 5)
    }

    /// The number of this size's proof in the given run of five.
    pub fn proof(self, run: u32) -> u32 {
        5 * run + self.0
    }
}

impl FromStr for Size {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let position = Size::NAMES.iter().position(|name| *name == text);
        position.map(|i| Size(i as u32)).ok_or_else(|| anyhow!("want one of {:?}", Size::NAMES))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Size::NAMES[self.0 as usize])
    }
}

pub fn seal_proof(number: u32) -> Result<RegisteredSealProof> {
    variant(number).with_context(|| format!("no seal proof has number {number}"))
}

pub fn update_proof(number: u32) -> Result<RegisteredUpdateProof> {
    variant(number).with_context(|| format!("no update proof has number {number}"))
}

pub fn post_proof(number: u32) -> Result<RegisteredPoStProof> {
    variant(number).with_context(|| format!("no PoSt proof has number {number}"))
}

/// A proof's number is its position in its enum, which is also its bincode form.
fn variant<T: DeserializeOwned>(number: u32) -> bincode::Result<T> {
    bincode::deserialize(&number.to_le_bytes())
}

/// The payload of a miner's ID address (unsigned LEB128), padded with zeros.
pub fn prover_id(mut miner: u64) -> [u8; 32] {
    let mut id = [0; 32];
    let mut i = 0;
    while miner >= 0x80 {
        id[i] = miner as u8 | 0x80;
        miner >>= 7;
        i += 1;
    }
    id[i] = miner as u8;
    id
}
