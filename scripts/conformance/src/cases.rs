//! The known answers: cases with real vanilla proofs, and made-up statements.

use std::fs;
use std::path::Path;

use anyhow::Result;
use base64::prelude::{Engine, BASE64_STANDARD};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::registry::{post_proof, Kind, Size};
use crate::rows::short_hex;
use crate::sector::{challenge, fixed_randomness, fixed_value, Contents, Sector, MINER_ID};
use crate::statement::{Post, PostSector, Seal, Statement, Update};

/// The names of the runs of five seal proofs.
const SEAL_RUNS: [&str; 4] = ["v1", "v1_1", "synthetic", "ni"];

/// The runs of WindowPoSt proofs, by go-state-types' names for the two challenge rules.
const WINDOW_RUNS: [(u32, &str); 2] = [(1, "v1"), (2, "v1_1")];

/// How many public inputs a case shows beside their digest: a PoRep's first challenge.
const SHOWN_INPUTS: usize = 21;

#[derive(Serialize)]
struct Case<'a> {
    name: &'a str,
    #[serde(rename = "type")]
    kind: &'static str,
    sector_size: String,
    #[serde(flatten)]
    statement: &'a Statement,
    partitions: usize,
    first_inputs: Vec<String>,
    /// Of every partition's inputs in order, as 32 little-endian bytes each.
    inputs_sha256: String,
}

/// One line of JSON with a statement and its public inputs.
fn describe(name: &str, statement: &Statement) -> Result<String> {
    let id = statement.circuit()?;
    let inputs = statement.public_inputs()?;
    let mut hash = Sha256::new();
    inputs.iter().flatten().for_each(|input| hash.update(input.to_bytes_le()));
    let case = Case {
        name,
        kind: id.kind.name(),
        sector_size: id.size.to_string(),
        statement,
        partitions: inputs.len(),
        first_inputs: inputs[0].iter().take(SHOWN_INPUTS).map(short_hex).collect(),
        inputs_sha256: hex::encode(hash.finalize()),
    };
    Ok(serde_json::to_string(&case)? + "\n")
}

/// Seals sectors and writes three files for each case: NAME.json, the vanilla proofs;
/// NAME.case, their statement; and NAME.flags, the flags that prove them from within `out`.
pub fn write_sealed(size: Size, only: Option<Kind>, scratch: &Path, out: &Path) -> Result<()> {
    fs::create_dir_all(out)?;
    let writer = Writer { size, scratch, out };
    for kind in Kind::ALL.into_iter().filter(|kind| only.is_none_or(|only| only == *kind)) {
        match kind {
            Kind::PoRep => writer.seals()?,
            Kind::Snap => writer.update()?,
            Kind::WindowPoSt => writer.window_posts()?,
            Kind::WinningPoSt => writer.winning_post()?,
        }
    }
    Ok(())
}

struct Writer<'a> {
    size: Size,
    scratch: &'a Path,
    out: &'a Path,
}

impl Writer<'_> {
    fn seals(&self) -> Result<()> {
        for (run, version) in (0..).zip(SEAL_RUNS) {
            let sector =
                Sector::seal(self.scratch, self.size.proof(run), 300 + u64::from(run), Contents::Deal)?;
            let c1 = serde_json::to_vec(&sector.commit_phase1()?)?;
            self.write(&format!("porep-{}-{version}", self.size), Statement::Seal(sector.statement), c1)?;
        }
        Ok(())
    }

    fn update(&self) -> Result<()> {
        let (update, vanilla) = self.seal(400, Contents::Empty)?.update(self.scratch)?;
        self.write(&format!("snap-{}", self.size), Statement::Update(update), base64_list(&vanilla)?)
    }

    /// Writes 1 to N+1 sectors under each rule. N is 2 below 32 GiB, so 1 is also N-1.
    fn window_posts(&self) -> Result<()> {
        let sectors = [7, 500, 1 << 33].map(|number| self.seal(number, Contents::Deal));
        let sectors = sectors.into_iter().collect::<Result<Vec<_>>>()?;
        for (run, version) in WINDOW_RUNS {
            for count in 1..=sectors.len() {
                let (post, vanilla) = challenge(self.size.proof(run), &sectors[..count])?;
                let name = format!("window-post-{}-{version}-{count}", self.size);
                self.write(&name, Statement::Post(post), base64_list(&vanilla)?)?;
            }
        }
        Ok(())
    }

    fn winning_post(&self) -> Result<()> {
        let (post, vanilla) = challenge(self.size.proof(0), &[self.seal(600, Contents::Deal)?])?;
        self.write(&format!("winning-post-{}", self.size), Statement::Post(post), base64_list(&vanilla)?)
    }

    fn seal(&self, number: u64, contents: Contents) -> Result<Sector> {
        Sector::seal(self.scratch, self.size.proof(1), number, contents)
    }

    fn write(&self, name: &str, statement: Statement, vanilla: Vec<u8>) -> Result<()> {
        let file = format!("{name}.json");
        fs::write(self.out.join(&file), vanilla)?;
        fs::write(self.out.join(format!("{name}.case")), describe(name, &statement)?)?;
        fs::write(self.out.join(format!("{name}.flags")), flags(&statement, &file)?)?;
        Ok(())
    }
}

fn base64_list(proofs: &[Vec<u8>]) -> Result<Vec<u8>> {
    let texts: Vec<String> = proofs.iter().map(|proof| BASE64_STANDARD.encode(proof)).collect();
    Ok(serde_json::to_vec(&texts)?)
}

fn flags(statement: &Statement, file: &str) -> Result<String> {
    let rest = match statement {
        Statement::Seal(s) => format!(
            "--c1 {file} --registered-proof {} --miner-id {} --sector-num {}",
            s.registered_proof, s.miner_id, s.sector_number
        ),
        Statement::Update(u) => format!(
            "--vanilla {file} --registered-proof {} --comm-r-old {} --comm-r-new {} --comm-d-new {}",
            u.registered_proof,
            hex::encode(u.comm_r_old),
            hex::encode(u.comm_r_new),
            hex::encode(u.comm_d_new)
        ),
        Statement::Post(p) => format!(
            "--vanilla {file} --registered-proof {} --miner-id {} --randomness {}",
            p.registered_proof,
            p.miner_id,
            hex::encode(p.randomness)
        ),
    };
    Ok(format!("--type {} {rest}\n", statement.circuit()?.kind.name()))
}

/// Describes statements about sectors that do not exist, for every registered proof.
/// Public inputs need no sector, so these reach the sizes that are too large to seal.
pub fn made_up() -> Result<String> {
    let mut lines = String::new();
    for registered_proof in 0..20 {
        let name = format!("seal-{registered_proof}");
        let seal = Seal {
            registered_proof,
            miner_id: 3_141_592,
            sector_number: 65_358,
            comm_r: fixed_value(&format!("comm_r of {name}")),
            comm_d: fixed_value(&format!("comm_d of {name}")),
            ticket: fixed_randomness(&format!("ticket of {name}")),
            seed: fixed_randomness(&format!("seed of {name}")),
        };
        lines += &describe(&name, &Statement::Seal(seal))?;
    }
    for registered_proof in 0..5 {
        let name = format!("update-{registered_proof}");
        let [comm_r_old, comm_r_new, comm_d_new] = ["comm_r_old", "comm_r_new", "comm_d_new"]
            .map(|field| fixed_value(&format!("{field} of {name}")));
        let update = Update { registered_proof, comm_r_old, comm_r_new, comm_d_new };
        lines += &describe(&name, &Statement::Update(update))?;
    }
    for registered_proof in 0..15 {
        lines += &made_up_posts(registered_proof)?;
    }
    Ok(lines)
}

/// Describes a WinningPoSt, or WindowPoSts of 1, N-1, N and N+1 sectors. To stay short,
/// the lines leave the sectors out: sector i has number 3i+1, and its comm_r is the
/// `fixed_value` of that number in decimal.
fn made_up_posts(registered_proof: u32) -> Result<String> {
    let n = post_proof(registered_proof)?.sector_count() as u64;
    let mut counts = if n == 1 { vec![1] } else { vec![1, n - 1, n, n + 1] };
    counts.dedup();
    let mut lines = String::new();
    for count in counts {
        let name = format!("post-{registered_proof}-{count}");
        let sector = |number: u64| PostSector { number, comm_r: fixed_value(&number.to_string()) };
        let post = Post {
            registered_proof,
            miner_id: MINER_ID,
            randomness: fixed_value(&format!("randomness of {name}")),
            sectors: (0..count).map(|i| sector(3 * i + 1)).collect(),
        };
        let mut case: serde_json::Map<_, _> =
            serde_json::from_str(&describe(&name, &Statement::Post(post))?)?;
        case.remove("sectors");
        case.insert("made_up_sectors".into(), count.into());
        lines += &(serde_json::to_string(&case)? + "\n");
    }
    Ok(lines)
}
