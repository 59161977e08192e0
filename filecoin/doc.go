// Package filecoin makes and verifies the SNARKs of a Filecoin storage provider:
// seal proofs, SnapDeals updates, WindowPoSt and WinningPoSt. Its calls have the names
// and arguments of filecoin-ffi's, after a context.
//
// Make one [Prover] for the whole process, since all proofs share its cards, and call
// it from as many goroutines as there are proofs. WinningPoSt goes first, then
// WindowPoSt, then the rest. Vanilla proofs are validated before any proving, and each
// proof is verified, against the inputs that the chain derives, before it is returned.
//
// [Prover.Status] and [engine.Config.OnEvent] show what the prover is doing, and
// [Prover.With] gives a call an id, a priority or a due time, and returns its timings.
//
// # Errors
//
// Errors match those of package engine under [errors.Is]: [engine.ErrBadInput] for a
// request that will fail again, [engine.ErrBadKey], [engine.ErrOverloaded],
// [engine.ErrDeviceFault] and so on. A PoSt with bad vanilla proofs, and an aggregate of bad
// seal proofs, fail with a [*SectorsError].
package filecoin
