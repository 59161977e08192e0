//! The JSON of go-state-types' `AggregateSealVerifyProofAndInfos`, as the reference's arguments.

use anyhow::{bail, Context, Result};
use data_encoding::{BASE32_NOPAD, BASE64};
use filecoin_proofs::PoRepConfig;
use serde::Deserialize;
use storage_proofs_core::api_version::{ApiFeature, ApiVersion};
use storage_proofs_core::sector::SectorId;

type Bytes32 = [u8; 32];

pub struct Batch {
    pub config: PoRepConfig,
    pub prover_id: Bytes32,
    pub sectors: Vec<Sector>,
}

pub struct Sector {
    pub id: SectorId,
    pub comm_r: Bytes32,
    pub comm_d: Bytes32,
    pub ticket: Bytes32,
    pub seed: Bytes32,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct File {
    miner: u64,
    seal_proof: u8,
    infos: Vec<Info>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Info {
    number: u64,
    randomness: String,
    interactive_randomness: String,
    #[serde(rename = "SealedCID")]
    sealed: Cid,
    #[serde(rename = "UnsealedCID")]
    unsealed: Cid,
}

#[derive(Deserialize)]
struct Cid {
    #[serde(rename = "/")]
    text: String,
}

impl Batch {
    pub fn parse(json: &[u8]) -> Result<Self> {
        let file: File = serde_json::from_slice(json)?;
        let sectors = file.infos.iter().map(Info::sector).collect::<Result<_>>()?;
        Ok(Batch { config: config(file.seal_proof)?, prover_id: prover_id(file.miner), sectors })
    }

    pub fn comm_rs(&self) -> Vec<Bytes32> {
        self.sectors.iter().map(|sector| sector.comm_r).collect()
    }

    pub fn seeds(&self) -> Vec<Bytes32> {
        self.sectors.iter().map(|sector| sector.seed).collect()
    }
}

impl Info {
    fn sector(&self) -> Result<Sector> {
        let last32 = |bytes: Vec<u8>| bytes.last_chunk().copied().context("a value has under 32 bytes");
        let randomness = |text: &str| last32(BASE64.decode(text.as_bytes())?);
        let commitment = |cid: &Cid| {
            let base32 = cid.text.strip_prefix('b').context("a CID is not in base32")?;
            last32(BASE32_NOPAD.decode(base32.to_uppercase().as_bytes())?)
        };
        Ok(Sector {
            id: self.number.into(),
            comm_r: commitment(&self.sealed)?,
            comm_d: commitment(&self.unsealed)?,
            ticket: randomness(&self.randomness)?,
            seed: randomness(&self.interactive_randomness)?,
        })
    }
}

/// What filecoin-proofs-api's `as_v1_config` gives for a registered seal proof.
fn config(number: u8) -> Result<PoRepConfig> {
    let size = [2 << 10, 8 << 20, 512 << 20, 32 << 30, 64 << 30][usize::from(number % 5)];
    let (version, features) = match number / 5 {
        0 => (ApiVersion::V1_0_0, vec![]),
        1 => (ApiVersion::V1_1_0, vec![]),
        2 => (ApiVersion::V1_2_0, vec![ApiFeature::SyntheticPoRep]),
        3 => (ApiVersion::V1_2_0, vec![ApiFeature::NonInteractivePoRep]),
        _ => bail!("{number} is not a seal proof"),
    };
    let mut porep_id = [0; 32];
    porep_id[0] = number;
    PoRepConfig::new_groth16_with_features(size, porep_id, version, features)
}

/// The miner id as a varint.
fn prover_id(miner: u64) -> Bytes32 {
    let mut id = [0; 32];
    for (i, byte) in id.iter_mut().enumerate().take(10) {
        let rest = miner >> (7 * i);
        *byte = (rest & 0x7f) as u8 | if rest > 0x7f { 0x80 } else { 0 };
    }
    id
}
