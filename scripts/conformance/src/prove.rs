//! bellperson's key generator and prover, on sectors up to 512 MiB.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{ensure, Context, Result};
use bellperson::groth16::{create_proof, generate_parameters, generate_random_parameters, Parameters};
use bellperson::Circuit;
use blstrs::{Bls12, G1Projective, G2Projective, Scalar};
use ff::Field;
use filecoin_proofs::parameters::public_params;
use filecoin_proofs::{
    as_safe_commitment, partition_vanilla_proofs, DefaultPieceHasher, FallbackPoStSectorProof,
    SealCommitPhase1Output, SectorShapeBase as Tree, SectorUpdateConfig,
};
use group::Group;
use rand::SeedableRng;
use rand_chacha::ChaCha20Rng;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use storage_proofs_core::compound_proof::CompoundProof;
use storage_proofs_core::parameter_cache::read_cached_params;
use storage_proofs_porep::stacked::{self, StackedCompound, StackedDrg};
use storage_proofs_post::fallback::FallbackPoStCompound;
use storage_proofs_update::EmptySectorUpdateCompound;

use crate::circuit::{post_params, CircuitId, CircuitUser};
use crate::input::{is_json, Input};
use crate::registry::{post_proof, seal_proof, update_proof};
use crate::statement::{Post, Seal, Statement, Update};

/// Where a key's secrets come from. Either way it is reproducible, and so insecure.
#[derive(Clone, Copy)]
pub enum Trapdoor {
    /// bellperson's own choices from a fixed seed, the groups' generators included.
    Seeded,
    /// kiln's public one, so that the files must equal those of `kiln setup`.
    Development,
}

/// Writes a .params and a .vk under their published names, and overwrites neither.
pub fn generate_key(id: CircuitId, trapdoor: Trapdoor) -> Result<()> {
    ensure!(id.has_base_shape()?, "keygen takes sectors up to 512MiB");
    let path = id.params_path()?;
    for path in [&path, &path.with_extension("vk")] {
        ensure!(!path.exists(), "{} exists already", path.display());
    }
    fs::create_dir_all(path.parent().context("--params is empty")?)?;
    id.blank::<Tree>(KeyWriter { path: &path, trapdoor })
}

struct KeyWriter<'a> {
    path: &'a Path,
    trapdoor: Trapdoor,
}

impl CircuitUser for KeyWriter<'_> {
    fn use_circuit(self, circuit: impl Circuit<Scalar>) -> Result<()> {
        let key: Parameters<Bls12> = match self.trapdoor {
            Trapdoor::Seeded => generate_random_parameters(circuit, &mut ChaCha20Rng::seed_from_u64(1))?,
            Trapdoor::Development => {
                let (g1, g2) = (G1Projective::generator(), G2Projective::generator());
                let [alpha, beta, gamma, delta, tau] =
                    ["alpha", "beta", "gamma", "delta", "tau"].map(development_secret);
                generate_parameters(circuit, g1, g2, alpha, beta, gamma, delta, tau)?
            }
        };
        let mut file = BufWriter::new(File::create_new(self.path)?);
        key.write(&mut file)?;
        file.flush()?;
        Ok(key.vk.write(File::create_new(self.path.with_extension("vk"))?)?)
    }
}

/// The hash of a secret's name, read big-endian and reduced.
fn development_secret(name: &str) -> Scalar {
    let hash = Sha256::digest(format!("kiln insecure development key: {name}"));
    hash.iter().fold(Scalar::ZERO, |sum, byte| sum * Scalar::from(256) + Scalar::from(u64::from(*byte)))
}

/// Proves every partition with the same r and s, and joins the proofs.
pub fn prove(input: &Input, r: Scalar, s: Scalar) -> Result<Vec<u8>> {
    let id = input.statement.circuit()?;
    ensure!(id.has_base_shape()?, "prove takes sectors up to 512MiB");
    let key = id.params_path()?;
    match &input.statement {
        Statement::Seal(seal) => prove_all(seal_circuits(seal, &input.vanilla[0])?, &key, r, s),
        Statement::Update(update) => prove_all(update_circuits(update, &input.vanilla)?, &key, r, s),
        Statement::Post(post) => prove_all(post_circuits(post, &input.vanilla)?, &key, r, s),
    }
}

fn prove_all(
    circuits: Vec<impl Circuit<Scalar> + Send>,
    key: &Path,
    r: Scalar,
    s: Scalar,
) -> Result<Vec<u8>> {
    let key = read_cached_params(key).with_context(|| format!("reading {}", key.display()))?;
    let mut proofs = Vec::new();
    for circuit in circuits {
        create_proof::<Bls12, _, _>(circuit, &key, r, s)?.write(&mut proofs)?;
    }
    Ok(proofs)
}

fn seal_circuits(seal: &Seal, c1: &[u8]) -> Result<Vec<impl Circuit<Scalar> + Send>> {
    let (partitions, replica_id) = if is_json(c1) {
        let c1: filecoin_proofs_api::seal::SealCommitPhase1Output = serde_json::from_slice(c1)?;
        (c1.vanilla_proofs.try_into()?, c1.replica_id)
    } else {
        let c1: SealCommitPhase1Output<Tree> = bincode::deserialize(c1)?;
        (c1.vanilla_proofs, c1.replica_id)
    };
    let params = public_params::<Tree>(&seal_proof(seal.registered_proof)?.as_v1_config())?;
    let tau = stacked::Tau {
        comm_d: as_safe_commitment(&seal.comm_d, "comm_d")?,
        comm_r: as_safe_commitment(&seal.comm_r, "comm_r")?,
    };
    let public = stacked::PublicInputs { replica_id, tau: Some(tau), seed: Some(seal.seed), k: None };
    let circuit = |(k, partition)| {
        <StackedCompound<Tree, DefaultPieceHasher> as CompoundProof<
            StackedDrg<'_, Tree, DefaultPieceHasher>,
            _,
        >>::circuit(&public, (), partition, &params, Some(k))
    };
    partitions.iter().enumerate().map(circuit).collect()
}

fn update_circuits(update: &Update, vanilla: &[Vec<u8>]) -> Result<Vec<impl Circuit<Scalar> + Send>> {
    let config =
        SectorUpdateConfig::from_porep_config(&update_proof(update.registered_proof)?.as_v1_config());
    let params = storage_proofs_update::PublicParams::from_sector_size(config.sector_size.into());
    let public = storage_proofs_update::PublicInputs {
        k: 0,
        comm_r_old: as_safe_commitment(&update.comm_r_old, "comm_r_old")?,
        comm_d_new: as_safe_commitment(&update.comm_d_new, "comm_d_new")?,
        comm_r_new: as_safe_commitment(&update.comm_r_new, "comm_r_new")?,
        h: config.h,
    };
    let circuit =
        |(k, partition)| EmptySectorUpdateCompound::<Tree>::circuit(&public, (), partition, &params, Some(k));
    decode_all(vanilla)?.iter().enumerate().map(circuit).collect()
}

fn post_circuits(post: &Post, vanilla: &[Vec<u8>]) -> Result<Vec<impl Circuit<Scalar> + Send>> {
    let config = post_proof(post.registered_proof)?.as_v1_config();
    let params = post_params(&config)?;
    let public = post.for_circuit()?;
    let sectors: Vec<FallbackPoStSectorProof<Tree>> = decode_all(vanilla)?;
    let count = sectors.len().div_ceil(config.sector_count);
    let circuit = |(k, partition)| {
        FallbackPoStCompound::<Tree>::circuit(&public, Default::default(), partition, &params, Some(k))
    };
    partition_vanilla_proofs(&config, &params, &public, count, &sectors)?
        .iter()
        .enumerate()
        .map(circuit)
        .collect()
}

fn decode_all<T: DeserializeOwned>(vanilla: &[Vec<u8>]) -> Result<Vec<T>> {
    vanilla.iter().map(|bytes| bincode::deserialize(bytes).context("reading a vanilla proof")).collect()
}
