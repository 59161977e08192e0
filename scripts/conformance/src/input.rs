//! Reads the flags and files that `kiln prove` and `kiln verify` take.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{ensure, Context, Result};
use base64::prelude::{Engine, BASE64_STANDARD};
use filecoin_hashers::{poseidon::PoseidonFunction, HashFunction};
use filecoin_proofs::PartitionProof;
use filecoin_proofs_api::RegisteredSealProof;
use hex::FromHex;
use pico_args::Arguments;
use serde::Deserialize;
use storage_proofs_core::merkle::MerkleProofTrait;

use crate::circuit::{with_tree, SectorTree};
use crate::registry::{update_proof, Kind};
use crate::statement::{Bytes32, Post, PostSector, Seal, Statement, Update};

pub struct Input {
    pub statement: Statement,
    /// One C1 output (bare JSON or bincode), or a bincode proof for each sector of a
    /// PoSt or partition of an update.
    pub vanilla: Vec<Vec<u8>>,
}

impl Input {
    pub fn from_args(args: &mut Arguments) -> Result<Self> {
        match args.value_from_str("--type")? {
            Kind::PoRep => seal(args),
            Kind::Snap => update(args),
            Kind::WindowPoSt | Kind::WinningPoSt => post(args),
        }
    }
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("reading {}", path.display()))
}

/// Tells a JSON C1 from a bincode one, which starts with a u64 of at most 126.
pub fn is_json(c1: &[u8]) -> bool {
    c1.trim_ascii_start().starts_with(b"{") && c1.get(1) != Some(&0)
}

/// The fields of a C1 output that the chain knows too.
#[derive(Deserialize)]
struct Commitments {
    registered_proof: Option<RegisteredSealProof>,
    comm_r: Bytes32,
    comm_d: Bytes32,
    seed: Bytes32,
    ticket: Bytes32,
}

fn seal(args: &mut Arguments) -> Result<Input> {
    let c1 = unwrap_c1(read(&args.value_from_str::<_, PathBuf>("--c1")?)?)?;
    let Commitments { registered_proof, comm_r, comm_d, seed, ticket } = commitments(&c1)?;
    let registered_proof = args
        .opt_value_from_str("--registered-proof")?
        .or(registered_proof.map(|proof| proof as u32))
        .context("a bincode C1 needs --registered-proof")?;
    let miner_id = args.value_from_str("--miner-id")?;
    let sector_number = args.value_from_str("--sector-num")?;
    let seal = Seal { registered_proof, miner_id, sector_number, comm_r, comm_d, ticket, seed };
    Ok(Input { statement: Statement::Seal(seal), vanilla: vec![c1] })
}

/// Takes a C1 output out of lotus-bench's wrapper, if it is in one.
fn unwrap_c1(file: Vec<u8>) -> Result<Vec<u8>> {
    #[derive(Deserialize)]
    struct Wrapper {
        #[serde(rename = "Phase1Out")]
        c1: String,
    }
    match serde_json::from_slice::<Wrapper>(&file) {
        Ok(wrapper) => BASE64_STANDARD.decode(wrapper.c1).context("decoding Phase1Out"),
        Err(_) => Ok(file),
    }
}

fn commitments(c1: &[u8]) -> Result<Commitments> {
    if is_json(c1) {
        return serde_json::from_slice(c1).context("reading the C1 JSON");
    }
    let tail = c1.last_chunk::<{ 5 * 32 }>().context("the C1 is cut off")?;
    let [comm_r, comm_d, _replica_id, seed, ticket]: [Bytes32; 5] = bincode::deserialize(tail)?;
    Ok(Commitments { registered_proof: None, comm_r, comm_d, seed, ticket })
}

fn update(args: &mut Arguments) -> Result<Input> {
    let vanilla = vanilla_proofs(args)?;
    let registered_proof = args.value_from_str("--registered-proof")?;
    let sector_bytes = update_proof(registered_proof)?.sector_size().into();
    let [comm_r_old, comm_r_new, comm_d_new] = with_tree!(sector_bytes, update_commitments(&vanilla[0]))?;
    let update = Update {
        registered_proof,
        comm_r_old: args.opt_value_from_fn("--comm-r-old", parse_hex)?.unwrap_or(comm_r_old),
        comm_r_new: args.opt_value_from_fn("--comm-r-new", parse_hex)?.unwrap_or(comm_r_new),
        comm_d_new: args.opt_value_from_fn("--comm-d-new", parse_hex)?.unwrap_or(comm_d_new),
    };
    Ok(Input { statement: Statement::Update(update), vanilla })
}

/// The old and new comm_r and the new comm_d that a partition's paths lead to.
fn update_commitments<Tree: SectorTree>(partition: &[u8]) -> Result<[Bytes32; 3]> {
    let partition: PartitionProof<Tree> =
        bincode::deserialize(partition).context("reading a vanilla proof")?;
    let paths = partition.challenge_proofs.first().context("a vanilla proof has no challenges")?;
    let comm_r = |root| PoseidonFunction::hash2(&partition.comm_c, &root).into();
    Ok([comm_r(paths.proof_r_old.root()), comm_r(paths.proof_r_new.root()), paths.proof_d_new.root().into()])
}

fn post(args: &mut Arguments) -> Result<Input> {
    let vanilla = vanilla_proofs(args)?;
    let sector = |proof: &Vec<u8>| {
        let (number, comm_r) = bincode::deserialize(proof).context("a vanilla proof is cut off")?;
        Ok(PostSector { number, comm_r })
    };
    let post = Post {
        registered_proof: args.value_from_str("--registered-proof")?,
        miner_id: args.value_from_str("--miner-id")?,
        randomness: args.opt_value_from_fn("--randomness", parse_hex)?.unwrap_or_default(),
        sectors: vanilla.iter().map(sector).collect::<Result<_>>()?,
    };
    Ok(Input { statement: Statement::Post(post), vanilla })
}

/// Reads `--vanilla`: a JSON array of base64 strings, or else one raw proof.
fn vanilla_proofs(args: &mut Arguments) -> Result<Vec<Vec<u8>>> {
    let file = read(&args.value_from_str::<_, PathBuf>("--vanilla")?)?;
    let Ok(texts) = serde_json::from_slice::<Vec<String>>(&file) else {
        return Ok(vec![file]);
    };
    ensure!(!texts.is_empty(), "--vanilla holds no proofs");
    texts.iter().map(|text| Ok(BASE64_STANDARD.decode(text)?)).collect()
}

fn parse_hex(text: &str) -> Result<Bytes32, hex::FromHexError> {
    Bytes32::from_hex(text)
}
