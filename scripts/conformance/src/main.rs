//! Drives Filecoin's reference proofs, so that kiln can be compared with them.

mod cases;
mod circuit;
mod digest;
mod input;
mod prove;
mod registry;
mod rows;
mod sector;
mod statement;

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{anyhow, bail, ensure, Context, Result};
use blstrs::Scalar;
use ff::PrimeField;
use pico_args::Arguments;

use crate::circuit::CircuitId;
use crate::input::Input;
use crate::prove::Trapdoor;
use crate::registry::Size;

const USAGE: &str = "\
usage: kiln-reference COMMAND

  digest CIRCUIT                  print the circuit's counts, densities and digest
  rows CIRCUIT --from I --to J    print rows I to J-1
  inputs --sector-size S --out DIR [--type T]
                                  seal sectors and write their vanilla proofs
  statements                      print made-up statements for every registered proof,
                                  with a digest of their public inputs
  keygen CIRCUIT --params DIR [--development]
                                  make an insecure key with bellperson's generator, from
                                  a fixed seed or from kiln's development trapdoor
  prove INPUT --params DIR --out FILE --r R --s S
                                  prove with decimal r and s in every partition
  verify INPUT --params DIR --proof FILE
                                  verify as the chain does; reads only the .vk

CIRCUIT is --type T --sector-size S. T is porep, snap, window-post or winning-post.
INPUT is --type T and
  porep:  --c1 FILE --miner-id N --sector-num N [--registered-proof N]
  snap:   --vanilla FILE --registered-proof N [--comm-r-old HEX] [--comm-r-new HEX] [--comm-d-new HEX]
  a PoSt: --vanilla FILE --registered-proof N --miner-id N [--randomness HEX]
keygen and prove take sectors up to 512MiB. verify exits with 1 for a refused proof
and with 2 when it could not judge.";

fn main() -> ExitCode {
    run(Arguments::from_env()).unwrap_or_else(|err| {
        eprintln!("kiln-reference: {err:#}");
        ExitCode::from(2)
    })
}

fn run(mut args: Arguments) -> Result<ExitCode> {
    match args.subcommand()?.as_deref() {
        Some("digest") => digest_command(args)?,
        Some("rows") => rows_command(args)?,
        Some("inputs") => inputs_command(args)?,
        Some("statements") => statements_command(args)?,
        Some("keygen") => keygen_command(args)?,
        Some("prove") => prove_command(args)?,
        Some("verify") => return verify_command(args),
        _ => bail!("expected a command\n{USAGE}"),
    }
    Ok(ExitCode::SUCCESS)
}

fn digest_command(mut args: Arguments) -> Result<()> {
    let id = CircuitId::from_args(&mut args)?;
    finish(args)?;
    println!("{}", serde_json::to_string(&digest::summarize(id)?)?);
    Ok(())
}

fn rows_command(mut args: Arguments) -> Result<()> {
    let id = CircuitId::from_args(&mut args)?;
    let range = args.value_from_str("--from")?..args.value_from_str("--to")?;
    finish(args)?;
    rows::print(id, range)
}

fn inputs_command(mut args: Arguments) -> Result<()> {
    let size: Size = args.value_from_str("--sector-size")?;
    let only = args.opt_value_from_str("--type")?;
    let out: PathBuf = args.value_from_str("--out")?;
    finish(args)?;
    let scratch = tempfile::tempdir()?;
    std::env::set_var("FIL_PROOFS_PARENT_CACHE", scratch.path().join("parents"));
    cases::write_sealed(size, only, scratch.path(), &out)
}

fn statements_command(args: Arguments) -> Result<()> {
    finish(args)?;
    print!("{}", cases::made_up()?);
    Ok(())
}

fn keygen_command(mut args: Arguments) -> Result<()> {
    let id = CircuitId::from_args(&mut args)?;
    use_params(&mut args)?;
    let trapdoor = if args.contains("--development") { Trapdoor::Development } else { Trapdoor::Seeded };
    finish(args)?;
    prove::generate_key(id, trapdoor)
}

fn prove_command(mut args: Arguments) -> Result<()> {
    use_params(&mut args)?;
    let input = Input::from_args(&mut args)?;
    let out: PathBuf = args.value_from_str("--out")?;
    let r = args.value_from_fn("--r", parse_scalar)?;
    let s = args.value_from_fn("--s", parse_scalar)?;
    finish(args)?;
    let proof = prove::prove(&input, r, s)?;
    ensure!(input.statement.verify(&proof)?, "bellperson's proof does not verify under this key");
    fs::write(&out, proof).with_context(|| format!("writing {}", out.display()))
}

fn verify_command(mut args: Arguments) -> Result<ExitCode> {
    use_params(&mut args)?;
    let input = Input::from_args(&mut args)?;
    let path: PathBuf = args.value_from_str("--proof")?;
    finish(args)?;
    let valid = input.statement.verify(&input::read(&path)?)?;
    println!("{}", if valid { "valid" } else { "invalid" });
    Ok(if valid { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Points the reference at `--params`. It reads its settings once, so this comes
/// before any other call into it.
fn use_params(args: &mut Arguments) -> Result<()> {
    let dir: PathBuf = args.value_from_str("--params")?;
    std::env::set_var("FIL_PROOFS_PARAMETER_CACHE", dir);
    Ok(())
}

fn parse_scalar(text: &str) -> Result<Scalar> {
    Scalar::from_str_vartime(text).ok_or_else(|| anyhow!("not a decimal number"))
}

fn finish(args: Arguments) -> Result<()> {
    let rest = args.finish();
    ensure!(rest.is_empty(), "unexpected arguments {rest:?}\n{USAGE}");
    Ok(())
}
