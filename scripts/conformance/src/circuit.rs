//! The reference's 20 circuits, without witnesses, and a way to walk their rows.

use std::path::PathBuf;

use anyhow::Result;
use bellperson::{Circuit, ConstraintSystem, Index, LinearCombination, SynthesisError, Variable};
use blstrs::Scalar;
use filecoin_proofs::parameters::{public_params, window_post_public_params, winning_post_public_params};
use filecoin_proofs::{
    DefaultPieceHasher, DefaultTreeHasher, MerkleTreeTrait, PoStConfig, PoStType, SectorShapeBase,
    SECTOR_SIZE_32_GIB,
};
use pico_args::Arguments;
use storage_proofs_core::compound_proof::CompoundProof;
use storage_proofs_core::parameter_cache::{parameter_cache_params_path, CacheableParameters};
use storage_proofs_porep::stacked::{StackedCompound, StackedDrg};
use storage_proofs_post::fallback::{self, FallbackPoStCompound};
use storage_proofs_update::{EmptySectorUpdateCircuit, EmptySectorUpdateCompound};

use crate::registry::{post_proof, seal_proof, Kind, Size};

#[derive(Clone, Copy)]
pub struct CircuitId {
    pub kind: Kind,
    pub size: Size,
}

/// Something to do with a circuit, whatever its Rust type.
pub trait CircuitUser {
    fn use_circuit(self, circuit: impl Circuit<Scalar>) -> Result<()>;
}

impl CircuitId {
    pub fn from_args(args: &mut Arguments) -> Result<Self> {
        Ok(CircuitId { kind: args.value_from_str("--type")?, size: args.value_from_str("--sector-size")? })
    }

    pub fn sector_bytes(self) -> Result<u64> {
        Ok(seal_proof(self.size.proof(0))?.sector_size().into())
    }

    /// Reports whether the sector's trees are of `SectorShapeBase`: up to 512 MiB.
    pub fn has_base_shape(self) -> Result<bool> {
        Ok(self.sector_bytes()? < SECTOR_SIZE_32_GIB)
    }

    /// The proving key's published name, in the reference's parameter folder.
    pub fn params_path(self) -> Result<PathBuf> {
        match self.kind {
            Kind::PoRep => seal_proof(self.size.proof(0))?.cache_params_path(),
            Kind::WinningPoSt => post_proof(self.size.proof(0))?.cache_params_path(),
            Kind::WindowPoSt => post_proof(self.size.proof(1))?.cache_params_path(),
            // RegisteredUpdateProof::cache_params_path gives PoRep's file instead.
            Kind::Snap => {
                let identifier = with_tree!(self.sector_bytes()?, update_identifier(self.sector_bytes()?));
                Ok(parameter_cache_params_path(&identifier))
            }
        }
    }

    /// Hands `user` the blank circuit, from which the reference makes its keys.
    pub fn blank<Tree: SectorTree>(self, user: impl CircuitUser) -> Result<()> {
        match self.kind {
            Kind::PoRep => {
                let params = public_params::<Tree>(&seal_proof(self.size.proof(1))?.as_v1_config())?;
                user.use_circuit(<StackedCompound<Tree, DefaultPieceHasher> as CompoundProof<
                    StackedDrg<'_, Tree, DefaultPieceHasher>,
                    _,
                >>::blank_circuit(&params))
            }
            Kind::Snap => {
                let params = storage_proofs_update::PublicParams::from_sector_size(self.sector_bytes()?);
                user.use_circuit(EmptySectorUpdateCompound::<Tree>::blank_circuit(&params))
            }
            Kind::WinningPoSt | Kind::WindowPoSt => {
                let run = if self.kind == Kind::WinningPoSt { 0 } else { 2 };
                let params = post_params(&post_proof(self.size.proof(run))?.as_v1_config())?;
                user.use_circuit(FallbackPoStCompound::<Tree>::blank_circuit(&params))
            }
        }
    }

    /// Passes every row to `on_row` in order, keeping none, and returns the counts.
    /// The rows that bellperson appends for the inputs are included.
    pub fn walk(self, on_row: &mut RowFn<'_>) -> Result<Counts> {
        let mut walker = Walker { counts: Counts { rows: 0, inputs: 1, aux: 0 }, on_row };
        with_tree!(self.sector_bytes()?, walk_blank(self, &mut walker))?;
        for input in 0..walker.counts.inputs {
            let variable = Variable::new_unchecked(Index::Input(input));
            walker.enforce(|| "input", |lc| lc + variable, |lc| lc, |lc| lc);
        }
        Ok(walker.counts)
    }
}

/// The shape of a sector's Poseidon trees.
pub trait SectorTree: 'static + MerkleTreeTrait<Hasher = DefaultTreeHasher> {}

impl<Tree: 'static + MerkleTreeTrait<Hasher = DefaultTreeHasher>> SectorTree for Tree {}

/// Calls a function with the tree shape of a sector size as its type argument. The
/// reference's `with_shape!` would also compile shapes that no registered proof has.
macro_rules! with_tree {
    ($bytes:expr, $function:ident($($arg:expr),*)) => {
        match $bytes {
            filecoin_proofs::SECTOR_SIZE_64_GIB => $function::<filecoin_proofs::SectorShapeTop2>($($arg),*),
            filecoin_proofs::SECTOR_SIZE_32_GIB => $function::<filecoin_proofs::SectorShapeSub8>($($arg),*),
            _ => $function::<filecoin_proofs::SectorShapeBase>($($arg),*),
        }
    };
}
pub(crate) use with_tree;

/// The circuit parameters of a PoSt, which do not depend on the tree shape.
pub fn post_params(config: &PoStConfig) -> Result<fallback::PublicParams> {
    match config.typ {
        PoStType::Winning => winning_post_public_params::<SectorShapeBase>(config),
        PoStType::Window => window_post_public_params::<SectorShapeBase>(config),
    }
}

fn update_identifier<Tree: SectorTree>(sector_bytes: u64) -> String {
    let params = storage_proofs_update::PublicParams::from_sector_size(sector_bytes);
    <EmptySectorUpdateCompound<Tree> as CacheableParameters<EmptySectorUpdateCircuit<Tree>, _>>::cache_identifier(&params)
}

fn walk_blank<Tree: SectorTree>(id: CircuitId, walker: &mut Walker<'_, '_>) -> Result<()> {
    id.blank::<Tree>(walker)
}

/// The A, B and C of one row. Each has like terms merged and its inputs, then its
/// aux variables, in ascending order; a coefficient may be zero.
pub type Row = [LinearCombination<Scalar>; 3];

pub type RowFn<'a> = dyn FnMut(usize, &Row) + Send + 'a;

#[derive(Clone, Copy)]
pub struct Counts {
    pub rows: usize,
    /// Includes the constant ONE.
    pub inputs: usize,
    pub aux: usize,
}

/// A constraint system that evaluates no names and no values, and stores no rows.
struct Walker<'a, 'f> {
    counts: Counts,
    on_row: &'a mut RowFn<'f>,
}

impl CircuitUser for &mut Walker<'_, '_> {
    fn use_circuit(self, circuit: impl Circuit<Scalar>) -> Result<()> {
        Ok(circuit.synthesize(self)?)
    }
}

impl ConstraintSystem<Scalar> for Walker<'_, '_> {
    type Root = Self;

    fn alloc<F, A, AR>(&mut self, _: A, _: F) -> Result<Variable, SynthesisError> {
        self.counts.aux += 1;
        Ok(Variable::new_unchecked(Index::Aux(self.counts.aux - 1)))
    }

    fn alloc_input<F, A, AR>(&mut self, _: A, _: F) -> Result<Variable, SynthesisError> {
        self.counts.inputs += 1;
        Ok(Variable::new_unchecked(Index::Input(self.counts.inputs - 1)))
    }

    fn enforce<A, AR, LA, LB, LC>(&mut self, _: A, a: LA, b: LB, c: LC)
    where
        LA: FnOnce(LinearCombination<Scalar>) -> LinearCombination<Scalar>,
        LB: FnOnce(LinearCombination<Scalar>) -> LinearCombination<Scalar>,
        LC: FnOnce(LinearCombination<Scalar>) -> LinearCombination<Scalar>,
    {
        let zero = LinearCombination::zero;
        (self.on_row)(self.counts.rows, &[a(zero()), b(zero()), c(zero())]);
        self.counts.rows += 1;
    }

    fn push_namespace<NR, N>(&mut self, _: N) {}

    fn pop_namespace(&mut self) {}

    fn get_root(&mut self) -> &mut Self {
        self
    }
}
