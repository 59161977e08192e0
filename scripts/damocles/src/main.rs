//! Usage: damocles-producer STAGE PROGRAM [ARGUMENT]... < TASKS
//!
//! Starts PROGRAM as damocles starts an external processor, and sends it all the tasks
//! of a JSON array at once. Prints an array with `{"Ok": output}` or `{"Err": message}`
//! for each.

use std::{env, io, path::PathBuf, thread, time::Duration};

use anyhow::{bail, Result};
use serde::{Deserialize, Serialize};
use vc_processors::core::ext::{BoxedFinalizeHook, BoxedPrepareHook, ProducerBuilder};
use vc_processors::core::{Processor, Task};

/// damocles' default for `stable_wait`.
const STABLE_WAIT: Duration = Duration::from_secs(5);

/// Serialises as `vc_processors::builtin::tasks::C2` does.
#[derive(Debug, Serialize, Deserialize)]
struct C2 {
    c1out: serde_json::Value,
    prover_id: [u8; 32],
    sector_id: u64,
    miner_id: u64,
}

#[derive(Debug, Serialize, Deserialize)]
struct C2Output {
    proof: Vec<u8>,
}

impl Task for C2 {
    const STAGE: &'static str = "c2";
    type Output = C2Output;
}

/// Serialises as `vc_processors::builtin::tasks::SnapProve` does.
#[derive(Debug, Serialize, Deserialize)]
struct SnapProve {
    registered_proof: String,
    vannilla_proofs: Vec<Vec<u8>>,
    comm_r_old: [u8; 32],
    comm_r_new: [u8; 32],
    comm_d_new: [u8; 32],
}

impl Task for SnapProve {
    const STAGE: &'static str = "snap_prove";
    type Output = Vec<u8>;
}

/// Serialises as `vc_processors::builtin::tasks::WindowPoSt` and `WinningPoSt` do.
#[derive(Debug, Serialize, Deserialize)]
struct PoSt {
    miner_id: u64,
    proof_type: String,
    replicas: Vec<Replica>,
    seed: [u8; 32],
}

#[derive(Debug, Serialize, Deserialize)]
struct Replica {
    sector_id: u64,
    comm_r: [u8; 32],
    cache_dir: PathBuf,
    sealed_file: PathBuf,
}

#[derive(Debug, Serialize, Deserialize)]
struct WindowPoSt(PoSt);

#[derive(Debug, Serialize, Deserialize)]
struct WindowPoStOutput {
    proofs: Vec<Vec<u8>>,
    faults: Vec<u64>,
}

impl Task for WindowPoSt {
    const STAGE: &'static str = "window_post";
    type Output = WindowPoStOutput;
}

#[derive(Debug, Serialize, Deserialize)]
struct WinningPoSt(PoSt);

#[derive(Debug, Serialize, Deserialize)]
struct WinningPoStOutput {
    proofs: Vec<Vec<u8>>,
}

impl Task for WinningPoSt {
    const STAGE: &'static str = "winning_post";
    type Output = WinningPoStOutput;
}

fn produce<T: Task>(program: &str, arguments: &[String]) -> Result<()> {
    let tasks: Vec<T> = serde_json::from_reader(io::stdin().lock())?;
    let producer = &ProducerBuilder::<BoxedPrepareHook<T>, BoxedFinalizeHook<T>>::new(
        program.into(),
        arguments.to_vec(),
    )
    .stable_timeout(STABLE_WAIT)
    .spawn::<T>()?;
    let results: Vec<_> = thread::scope(|scope| {
        let calls: Vec<_> = tasks
            .into_iter()
            .map(|task| scope.spawn(move || producer.process(task).map_err(|e| format!("{e:#}"))))
            .collect();
        calls.into_iter().map(|call| call.join().unwrap()).collect()
    });
    Ok(serde_json::to_writer(io::stdout().lock(), &results)?)
}

fn main() -> Result<()> {
    match &env::args().collect::<Vec<_>>()[1..] {
        [stage, program, rest @ ..] if stage == C2::STAGE => produce::<C2>(program, rest),
        [stage, program, rest @ ..] if stage == SnapProve::STAGE => {
            produce::<SnapProve>(program, rest)
        }
        [stage, program, rest @ ..] if stage == WindowPoSt::STAGE => {
            produce::<WindowPoSt>(program, rest)
        }
        [stage, program, rest @ ..] if stage == WinningPoSt::STAGE => {
            produce::<WinningPoSt>(program, rest)
        }
        _ => bail!("usage: damocles-producer STAGE PROGRAM [ARGUMENT]... < TASKS"),
    }
}
