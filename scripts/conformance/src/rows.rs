//! Rows as text, for finding where another circuit first differs.

use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::process;

use anyhow::Result;
use bellperson::{Index, LinearCombination};
use blstrs::Scalar;
use ff::Field;

use crate::circuit::{CircuitId, Row};

/// Prints each row as `7 | A | B | C`. A term is `i3:5` for an input or `a3:5` for
/// an aux variable, with its coefficient in hexadecimal.
pub fn print(id: CircuitId, range: Range<usize>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout());
    id.walk(&mut |index, row| {
        // A constraint system has no way to stop a synthesis but to end the process.
        if index >= range.end {
            process::exit(out.flush().is_err().into());
        }
        if index >= range.start && write_row(&mut out, index, row).is_err() {
            process::exit(1);
        }
    })?;
    Ok(out.flush()?)
}

fn write_row(out: &mut impl Write, index: usize, row: &Row) -> io::Result<()> {
    write!(out, "{index}")?;
    for lc in row {
        write!(out, " |")?;
        write_terms(out, lc)?;
    }
    writeln!(out)
}

fn write_terms(out: &mut impl Write, lc: &LinearCombination<Scalar>) -> io::Result<()> {
    for (variable, coefficient) in lc.iter().filter(|(_, c)| **c != Scalar::ZERO) {
        let digits = short_hex(coefficient);
        match variable.get_unchecked() {
            Index::Input(i) => write!(out, " i{i}:{digits}")?,
            Index::Aux(i) => write!(out, " a{i}:{digits}")?,
        }
    }
    Ok(())
}

/// A scalar in hexadecimal, without leading zeros.
pub fn short_hex(scalar: &Scalar) -> String {
    let digits = hex::encode(scalar.to_bytes_be());
    let first = digits.find(|digit| digit != '0').unwrap_or(digits.len() - 1);
    digits[first..].to_owned()
}
