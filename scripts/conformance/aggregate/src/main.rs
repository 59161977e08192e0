//! The reference's SnarkPack, on the files that `kiln aggregate` takes.

mod batch;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{bail, ensure, Context, Result};
use bellperson::groth16::aggregate::AggregateVersion::V2;
use filecoin_proofs::{
    aggregate_seal_commit_proofs, get_seal_inputs, verify_aggregate_seal_commit_proofs, verify_seal,
    MerkleTreeTrait, SealCommitOutput, SectorShape2KiB, SectorShape32GiB, SECTOR_SIZE_2_KIB,
    SECTOR_SIZE_32_GIB,
};
use pico_args::Arguments;

use batch::Batch;

const USAGE: &str = "usage: kiln-reference-aggregate COMMAND --sectors FILE --params DIR ...

  aggregate   --proofs FILE --out FILE [--repeats N]   prints each run's time, and the peak memory
  verify      --proof FILE                             verify_aggregate_seal_commit_proofs
  verify-seal --proof FILE                             verify_seal, for a file of one sector

The sectors are of 2 KiB or 32 GiB. The status is 1 for an invalid proof, and 2 for an error.";

fn main() -> ExitCode {
    match run(Arguments::from_env()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => {
            println!("invalid");
            ExitCode::from(1)
        }
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::from(2)
        }
    }
}

fn run(mut args: Arguments) -> Result<bool> {
    let command = args.subcommand()?.context(USAGE)?;
    // The reference reads this once, when it first needs a key.
    std::env::set_var("FIL_PROOFS_PARAMETER_CACHE", args.value_from_str::<_, PathBuf>("--params")?);
    let batch = Batch::parse(&read(&mut args, "--sectors")?)?;
    match batch.config.sector_size.into() {
        SECTOR_SIZE_2_KIB => run_on::<SectorShape2KiB>(&command, &batch, args),
        SECTOR_SIZE_32_GIB => run_on::<SectorShape32GiB>(&command, &batch, args),
        _ => bail!(USAGE),
    }
}

fn run_on<Tree: 'static + MerkleTreeTrait>(
    command: &str,
    batch: &Batch,
    mut args: Arguments,
) -> Result<bool> {
    let Batch { config, prover_id, sectors } = batch;
    match command {
        "aggregate" => {
            let proofs = read(&mut args, "--proofs")?;
            let out: PathBuf = args.value_from_str("--out")?;
            aggregate::<Tree>(batch, &proofs, &out, args.opt_value_from_str("--repeats")?.unwrap_or(1))?;
            Ok(true)
        }
        "verify" => {
            let mut inputs = Vec::new();
            for s in sectors {
                inputs.extend(get_seal_inputs::<Tree>(
                    config, s.comm_r, s.comm_d, *prover_id, s.id, s.ticket, s.seed,
                )?);
            }
            let proof = read(&mut args, "--proof")?;
            verify_aggregate_seal_commit_proofs::<Tree>(
                config,
                proof,
                &batch.comm_rs(),
                &batch.seeds(),
                inputs,
                V2,
            )
        }
        "verify-seal" => {
            let [s] = &sectors[..] else { bail!(USAGE) };
            let proof = read(&mut args, "--proof")?;
            verify_seal::<Tree>(config, s.comm_r, s.comm_d, *prover_id, s.id, s.ticket, s.seed, &proof)
        }
        _ => bail!(USAGE),
    }
}

/// The first run also decodes the SRS and builds its window tables, which later ones reuse.
fn aggregate<Tree: 'static + MerkleTreeTrait>(
    batch: &Batch,
    proofs: &[u8],
    out: &Path,
    repeats: u32,
) -> Result<()> {
    let each = 192 * usize::from(batch.config.partitions);
    ensure!(proofs.len() == each * batch.sectors.len(), "--proofs must have {each} bytes for each sector");
    let outputs: Vec<_> =
        proofs.chunks(each).map(|proof| SealCommitOutput { proof: proof.to_vec() }).collect();
    for run in 1..=repeats {
        let start = Instant::now();
        let bytes = aggregate_seal_commit_proofs::<Tree>(
            &batch.config,
            &batch.comm_rs(),
            &batch.seeds(),
            &outputs,
            V2,
        )?;
        let seconds = start.elapsed().as_secs_f64();
        fs::write(out, bytes)?;
        let status = fs::read_to_string("/proc/self/status")?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
        println!("run {run}: {seconds:.2} s, peak memory {}", peak.trim());
    }
    Ok(())
}

fn read(args: &mut Arguments, flag: &'static str) -> Result<Vec<u8>> {
    let path: PathBuf = args.value_from_str(flag)?;
    fs::read(&path).with_context(|| format!("reading {}", path.display()))
}
