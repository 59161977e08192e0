//! What the chain knows of a proof, and the reference's verifiers on it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{ensure, Context, Result};
use bellperson::groth16::{prepare_verifying_key, verify_proof, Proof, VerifyingKey};
use blstrs::{Bls12, Scalar};
use filecoin_proofs::{as_safe_commitment, get_sector_update_inputs, DefaultTreeDomain, SectorShapeBase};
use filecoin_proofs_api::{post, seal, update, ApiFeature, PoStType, PublicReplicaInfo, SectorId};
use serde::Serialize;
use storage_proofs_core::compound_proof::CompoundProof;
use storage_proofs_post::fallback::{self, FallbackPoStCompound, PublicSector};

use crate::circuit::{post_params, with_tree, CircuitId};
use crate::registry::{post_proof, prover_id, seal_proof, update_proof, Kind, Size};

pub type Bytes32 = [u8; 32];

#[derive(Serialize)]
#[serde(untagged)]
pub enum Statement {
    Seal(Seal),
    Update(Update),
    Post(Post),
}

#[derive(Serialize)]
pub struct Seal {
    pub registered_proof: u32,
    pub miner_id: u64,
    pub sector_number: u64,
    #[serde(with = "hex")]
    pub comm_r: Bytes32,
    #[serde(with = "hex")]
    pub comm_d: Bytes32,
    #[serde(with = "hex")]
    pub ticket: Bytes32,
    #[serde(with = "hex")]
    pub seed: Bytes32,
}

#[derive(Serialize)]
pub struct Update {
    pub registered_proof: u32,
    #[serde(with = "hex")]
    pub comm_r_old: Bytes32,
    #[serde(with = "hex")]
    pub comm_r_new: Bytes32,
    #[serde(with = "hex")]
    pub comm_d_new: Bytes32,
}

#[derive(Serialize)]
pub struct Post {
    pub registered_proof: u32,
    pub miner_id: u64,
    #[serde(with = "hex")]
    pub randomness: Bytes32,
    pub sectors: Vec<PostSector>,
}

#[derive(Serialize)]
pub struct PostSector {
    pub number: u64,
    #[serde(with = "hex")]
    pub comm_r: Bytes32,
}

impl Statement {
    pub fn circuit(&self) -> Result<CircuitId> {
        let (kind, number) = match self {
            Statement::Seal(s) => (Kind::PoRep, s.registered_proof),
            Statement::Update(u) => (Kind::Snap, u.registered_proof),
            Statement::Post(p) => match post_proof(p.registered_proof)?.typ() {
                PoStType::Winning => (Kind::WinningPoSt, p.registered_proof),
                PoStType::Window => (Kind::WindowPoSt, p.registered_proof),
            },
        };
        Ok(CircuitId { kind, size: Size::of_proof(number) })
    }

    /// The public inputs of each partition, without the constant ONE.
    pub fn public_inputs(&self) -> Result<Vec<Vec<Scalar>>> {
        match self {
            Statement::Seal(s) => s.public_inputs(),
            Statement::Update(u) => {
                let config = update_proof(u.registered_proof)?.as_v1_config();
                with_tree!(
                    config.sector_size.into(),
                    get_sector_update_inputs(&config, u.comm_r_old, u.comm_r_new, u.comm_d_new)
                )
            }
            Statement::Post(p) => p.public_inputs(),
        }
    }

    pub fn verify(&self, proof: &[u8]) -> Result<bool> {
        // Without this check the reference would write a .vk from the .params beside it.
        let vk = self.circuit()?.params_path()?.with_extension("vk");
        ensure!(vk.is_file(), "no verifying key at {}", vk.display());
        match self {
            Statement::Seal(s) => s.verify(&vk, proof),
            Statement::Update(u) => update::verify_empty_sector_update_proof(
                update_proof(u.registered_proof)?,
                proof,
                u.comm_r_old,
                u.comm_r_new,
                u.comm_d_new,
            ),
            Statement::Post(p) => p.verify(proof),
        }
    }
}

impl Seal {
    fn public_inputs(&self) -> Result<Vec<Vec<Scalar>>> {
        let Seal { comm_r, comm_d, ticket, seed, .. } = *self;
        let (prover, sector) = (prover_id(self.miner_id), self.sector_number.into());
        seal::get_seal_inputs(
            seal_proof(self.registered_proof)?,
            comm_r,
            comm_d,
            prover,
            sector,
            ticket,
            seed,
        )
    }

    fn verify(&self, vk: &Path, proof: &[u8]) -> Result<bool> {
        let registered = seal_proof(self.registered_proof)?;
        if registered.feature_enabled(ApiFeature::NonInteractivePoRep) {
            return self.verify_circuit_proofs(vk, proof);
        }
        let Seal { comm_r, comm_d, ticket, seed, .. } = *self;
        let (prover, sector) = (prover_id(self.miner_id), self.sector_number.into());
        seal::verify_seal(registered, comm_r, comm_d, prover, sector, ticket, seed, proof)
    }

    /// For a non-interactive PoRep, `verify_seal` wants a SnarkPack aggregate. This checks
    /// the proofs that go into one, against the inputs that it would be checked against.
    fn verify_circuit_proofs(&self, vk: &Path, proofs: &[u8]) -> Result<bool> {
        let vk = VerifyingKey::<Bls12>::read(BufReader::new(File::open(vk)?))?;
        let vk = prepare_verifying_key(&vk);
        let inputs = self.public_inputs()?;
        let proofs = Proof::<Bls12>::read_many(proofs, inputs.len()).context("reading the proofs")?;
        for (proof, inputs) in proofs.iter().zip(&inputs) {
            if !verify_proof(&vk, proof, inputs)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Post {
    /// The statement as the reference's circuit takes it.
    pub fn for_circuit(&self) -> Result<fallback::PublicInputs<DefaultTreeDomain>> {
        let sector = |s: &PostSector| {
            Ok(PublicSector { id: s.number.into(), comm_r: as_safe_commitment(&s.comm_r, "comm_r")? })
        };
        Ok(fallback::PublicInputs {
            randomness: as_safe_commitment(&self.randomness, "randomness")?,
            prover_id: as_safe_commitment(&prover_id(self.miner_id), "prover id")?,
            sectors: self.sectors.iter().map(sector).collect::<Result<_>>()?,
            k: None,
        })
    }

    fn public_inputs(&self) -> Result<Vec<Vec<Scalar>>> {
        let config = post_proof(self.registered_proof)?.as_v1_config();
        let params = post_params(&config)?;
        let mut statement = self.for_circuit()?;
        if config.typ == PoStType::Winning {
            // The verifier lists the one sector once for each challenge.
            statement.sectors = vec![statement.sectors[0].clone(); params.sector_count];
        }
        (0..statement.sectors.len().div_ceil(params.sector_count))
            .map(|k| {
                FallbackPoStCompound::<SectorShapeBase>::generate_public_inputs(&statement, &params, Some(k))
            })
            .collect()
    }

    fn verify(&self, proof: &[u8]) -> Result<bool> {
        let registered = post_proof(self.registered_proof)?;
        let replica = |s: &PostSector| (s.number.into(), PublicReplicaInfo::new(registered, s.comm_r));
        let replicas: BTreeMap<SectorId, _> = self.sectors.iter().map(replica).collect();
        let prover = prover_id(self.miner_id);
        match registered.typ() {
            PoStType::Winning => post::verify_winning_post(&self.randomness, proof, &replicas, prover),
            PoStType::Window => {
                post::verify_window_post(&self.randomness, &[(registered, proof)], &replicas, prover)
            }
        }
    }
}
