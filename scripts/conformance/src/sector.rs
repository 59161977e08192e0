//! Real sectors, sealed and updated by the reference. Their contents are fixed by
//! their proof type and number, so every run gives the same bytes.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::Result;
use filecoin_proofs_api::seal::{self, SealCommitPhase1Output, SealPreCommitPhase2Output};
use filecoin_proofs_api::{
    post, update, ApiFeature, PieceInfo, PrivateReplicaInfo, RegisteredSealProof, SectorId,
    UnpaddedBytesAmount,
};
use rand::{RngCore, SeedableRng};
use rand_chacha::ChaCha20Rng;
use sha2::{Digest, Sha256};

use crate::registry::{post_proof, prover_id, seal_proof, update_proof, Size};
use crate::statement::{Bytes32, Post, PostSector, Seal, Update};

/// Needs two bytes as a varint, like the miners on the chain.
pub const MINER_ID: u64 = 1000;

/// 32 bytes that depend on `label` alone and are a canonical field element.
pub fn fixed_value(label: &str) -> Bytes32 {
    let mut value: Bytes32 = Sha256::digest(label).into();
    value[31] &= 0x3f;
    value
}

/// Like `fixed_value`, but above the field's modulus, as a ticket or a seed may be.
pub fn fixed_randomness(label: &str) -> Bytes32 {
    let mut value = fixed_value(label);
    value[31] |= 0x80;
    value
}

pub enum Contents {
    Deal,
    /// Zeros: the only kind of sector that can be updated.
    Empty,
}

pub struct Sector {
    pub statement: Seal,
    files: Files,
    pieces: [PieceInfo; 1],
    precommit: SealPreCommitPhase2Output,
}

impl Sector {
    /// Seals a sector in a new folder under `scratch`.
    pub fn seal(scratch: &Path, registered_proof: u32, number: u64, contents: Contents) -> Result<Self> {
        let proof = seal_proof(registered_proof)?;
        let label = format!("sector-{registered_proof}-{number}");
        let files = Files::create(scratch.join(&label), proof)?;
        let pieces = match contents {
            Contents::Deal => files.stage(proof, deal(&label))?,
            Contents::Empty => files.stage(proof, io::repeat(0))?,
        };
        let (prover, id) = (prover_id(MINER_ID), SectorId::from(number));
        let ticket = fixed_randomness(&format!("ticket of {label}"));
        let Files { staged, replica, cache } = &files;
        let phase1 =
            seal::seal_pre_commit_phase1(proof, cache, staged, replica, prover, id, ticket, &pieces)?;
        let precommit = seal::seal_pre_commit_phase2(phase1, cache, replica)?;
        if proof.feature_enabled(ApiFeature::SyntheticPoRep) {
            seal::generate_synth_proofs(cache, replica, prover, id, ticket, precommit.clone(), &pieces)?;
        }
        let statement = Seal {
            registered_proof,
            miner_id: MINER_ID,
            sector_number: number,
            comm_r: precommit.comm_r,
            comm_d: precommit.comm_d,
            ticket,
            seed: fixed_randomness(&format!("seed of {label}")),
        };
        Ok(Sector { statement, files, pieces, precommit })
    }

    pub fn commit_phase1(&self) -> Result<SealCommitPhase1Output> {
        let Seal { miner_id, sector_number, ticket, seed, .. } = self.statement;
        seal::seal_commit_phase1(
            &self.files.cache,
            &self.files.replica,
            prover_id(miner_id),
            sector_number.into(),
            ticket,
            seed,
            self.precommit.clone(),
            &self.pieces,
        )
    }

    /// Puts a deal in an empty sector, and returns each partition's vanilla proof.
    pub fn update(&self, scratch: &Path) -> Result<(Update, Vec<Vec<u8>>)> {
        let registered_proof = Size::of_proof(self.statement.registered_proof).proof(0);
        let proof = update_proof(registered_proof)?;
        let label = format!("update-{registered_proof}-{}", self.statement.sector_number);
        let (old, new) = (&self.files, Files::create(scratch.join(&label), self.precommit.registered_proof)?);
        let pieces = new.stage(self.precommit.registered_proof, deal(&label))?;
        let encoded = update::empty_sector_update_encode_into(
            proof,
            &new.replica,
            &new.cache,
            &old.replica,
            &old.cache,
            &new.staged,
            &pieces,
        )?;
        let (comm_r_old, comm_r_new, comm_d_new) =
            (self.statement.comm_r, encoded.comm_r_new, encoded.comm_d_new);
        let partitions = update::generate_partition_proofs(
            proof,
            comm_r_old,
            comm_r_new,
            comm_d_new,
            &old.replica,
            &old.cache,
            &new.replica,
            &new.cache,
        )?;
        let statement = Update { registered_proof, comm_r_old, comm_r_new, comm_d_new };
        Ok((statement, partitions.into_iter().map(|partition| partition.0).collect()))
    }
}

/// Challenges `sectors`, which are in ascending order, and returns the vanilla proof of each.
pub fn challenge(registered_proof: u32, sectors: &[Sector]) -> Result<(Post, Vec<Vec<u8>>)> {
    let proof = post_proof(registered_proof)?;
    let randomness = fixed_value(&format!("randomness of PoSt {registered_proof}"));
    let ids: Vec<SectorId> = sectors.iter().map(|sector| sector.statement.sector_number.into()).collect();
    let challenges =
        post::generate_fallback_sector_challenges(proof, &randomness, &ids, prover_id(MINER_ID))?;

    let mut statement = Post { registered_proof, miner_id: MINER_ID, randomness, sectors: Vec::new() };
    let mut vanilla = Vec::new();
    for (sector, id) in sectors.iter().zip(ids) {
        let (comm_r, files) = (sector.statement.comm_r, &sector.files);
        let replica = PrivateReplicaInfo::new(proof, comm_r, files.cache.clone(), files.replica.clone());
        vanilla.push(post::generate_single_vanilla_proof(proof, id, &replica, &challenges[&id])?);
        statement.sectors.push(PostSector { number: id.into(), comm_r });
    }
    Ok((statement, vanilla))
}

struct Files {
    staged: PathBuf,
    replica: PathBuf,
    cache: PathBuf,
}

impl Files {
    fn create(dir: PathBuf, proof: RegisteredSealProof) -> Result<Self> {
        let files =
            Files { staged: dir.join("staged"), replica: dir.join("replica"), cache: dir.join("cache") };
        fs::create_dir_all(&files.cache)?;
        File::create(&files.replica)?.set_len(proof.sector_size().into())?;
        Ok(files)
    }

    /// Fills the staged file with one piece from the endless `data`.
    fn stage(&self, proof: RegisteredSealProof, data: impl Read) -> Result<[PieceInfo; 1]> {
        let size = UnpaddedBytesAmount::from(proof.sector_size());
        let staged = File::create_new(&self.staged)?;
        Ok([seal::add_piece(proof, data.take(u64::from(size)), staged, size, &[])?.0])
    }
}

fn deal(label: &str) -> impl Read {
    struct Deal(ChaCha20Rng);
    impl Read for Deal {
        fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
            self.0.fill_bytes(buf);
            Ok(buf.len())
        }
    }
    Deal(ChaCha20Rng::from_seed(fixed_value(label)))
}
