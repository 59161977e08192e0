//! The circuit digest: the SHA-256 of a stream that holds every row.
//!
//! Integers are little-endian. For each row, for A, B and C: a u32 count of the
//! non-zero terms, then for each a u32 variable (the aux index, or the input index
//! plus 2^31) and a u32 coefficient number. Coefficients are numbered by first
//! appearance. After the rows come the coefficients in that order, as 32 canonical
//! bytes each, and then the numbers of rows, inputs and aux variables as u64.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use anyhow::Result;
use bellperson::{Index, LinearCombination};
use blstrs::Scalar;
use ff::Field;
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::circuit::{CircuitId, Row};

const INPUT_FLAG: u32 = 1 << 31;
const FLUSH_BYTES: usize = 1 << 15;

#[derive(Serialize)]
pub struct Summary {
    #[serde(rename = "type")]
    kind: &'static str,
    sector_size: String,
    params_file: String,
    constraints: usize,
    inputs: usize,
    aux: usize,
    a_aux_density: u32,
    b_input_density: u32,
    b_aux_density: u32,
    terms: u64,
    coefficients: usize,
    digest: String,
}

/// Digests a circuit in memory bounded by its coefficients and three bits a variable.
pub fn summarize(id: CircuitId) -> Result<Summary> {
    let mut stream = Stream::default();
    let counts = id.walk(&mut |_, row| stream.add_row(row))?;

    let mut hash = stream.hash;
    hash.update(&stream.pending);
    for coefficient in &stream.coefficients {
        hash.update(coefficient.to_bytes_le());
    }
    for count in [counts.rows, counts.inputs, counts.aux] {
        hash.update((count as u64).to_le_bytes());
    }
    Ok(Summary {
        kind: id.kind.name(),
        sector_size: id.size.to_string(),
        params_file: id.params_path()?.file_name().unwrap_or_default().to_string_lossy().into(),
        constraints: counts.rows,
        inputs: counts.inputs,
        aux: counts.aux,
        a_aux_density: stream.aux_used[0].count(),
        b_input_density: stream.inputs_used[1].count(),
        b_aux_density: stream.aux_used[1].count(),
        terms: stream.terms,
        coefficients: stream.coefficients.len(),
        digest: hex::encode(hash.finalize()),
    })
}

#[derive(Default)]
struct Stream {
    hash: Sha256,
    /// Bytes not yet hashed: SHA-256 is much faster on long runs.
    pending: Vec<u8>,
    numbers: HashMap<[u64; 4], u32, BuildHasherDefault<LimbHasher>>,
    coefficients: Vec<Scalar>,
    terms: u64,
    /// The variables that occur in A, in B and in C.
    inputs_used: [BitSet; 3],
    aux_used: [BitSet; 3],
}

impl Stream {
    fn add_row(&mut self, row: &Row) {
        for (matrix, lc) in row.iter().enumerate() {
            self.add_combination(matrix, lc);
        }
        if self.pending.len() >= FLUSH_BYTES {
            self.hash.update(&self.pending);
            self.pending.clear();
        }
    }

    fn add_combination(&mut self, matrix: usize, lc: &LinearCombination<Scalar>) {
        let count_at = self.pending.len();
        self.pending.extend_from_slice(&[0; 4]);
        let mut count = 0u32;
        for (variable, coefficient) in lc.iter().filter(|(_, c)| **c != Scalar::ZERO) {
            let variable = match variable.get_unchecked() {
                Index::Input(i) => {
                    self.inputs_used[matrix].insert(i);
                    i as u32 | INPUT_FLAG
                }
                Index::Aux(i) => {
                    self.aux_used[matrix].insert(i);
                    i as u32
                }
            };
            let number = self.number(*coefficient);
            self.pending.extend_from_slice(&variable.to_le_bytes());
            self.pending.extend_from_slice(&number.to_le_bytes());
            count += 1;
        }
        self.pending[count_at..count_at + 4].copy_from_slice(&count.to_le_bytes());
        self.terms += u64::from(count);
    }

    fn number(&mut self, coefficient: Scalar) -> u32 {
        // The Montgomery limbs identify a scalar and cost no conversion.
        *self.numbers.entry(blst::blst_fr::from(coefficient).l).or_insert_with(|| {
            self.coefficients.push(coefficient);
            self.coefficients.len() as u32 - 1
        })
    }
}

/// Hashes Montgomery limbs, which are nearly uniform already, by folding them.
#[derive(Default)]
struct LimbHasher(u64);

impl Hasher for LimbHasher {
    fn write(&mut self, bytes: &[u8]) {
        for limb in bytes.as_chunks().0 {
            self.0 = self.0.rotate_left(23) ^ u64::from_le_bytes(*limb);
        }
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

#[derive(Default)]
struct BitSet(Vec<u64>);

impl BitSet {
    fn insert(&mut self, i: usize) {
        if i / 64 >= self.0.len() {
            self.0.resize(i / 64 + 1, 0);
        }
        self.0[i / 64] |= 1 << (i % 64);
    }

    fn count(&self) -> u32 {
        self.0.iter().map(|word| word.count_ones()).sum()
    }
}
