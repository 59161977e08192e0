package gnark

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"reflect"
	"slices"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark/backend/groth16"
)

// A keyView is a pair of gnark's keys without their curve's types. Its points are views of gnark's
// slices, in the form of package frontend.
type keyView struct {
	// proving and verifying are gnark's own, even if the caller's types embed them. verifier is a copy of the
	// latter, as one that comes from JSON lacks what Precompute adds.
	proving   groth16.ProvingKey
	verifying groth16.VerifyingKey
	verifier  verifier

	curve            ecc.ID
	g1Bytes, g2Bytes int // of a point

	// Of the proving key.
	domain               uint64
	usualRoot            bool // the domain's root of unity is gnark-crypto's
	a, b2, z, k          []byte
	infinityA, infinityB []bool
	bases, knowledge     [][]byte // Basis and BasisExpSigma of each commitment

	// Of the verifying key.
	inputs         int // the points of G1.K
	commitmentKeys int
	hashed         [][]int // PublicAndCommitmentCommitted

	sameSetup bool // the two agree in α, β and δ
}

type verifier interface {
	groth16.VerifyingKey
	Precompute() error
}

// asKey returns a key as the type that the constraint system's curve calls for.
func asKey[K any](key interface{ CurveID() ecc.ID }, role string, curve ecc.ID) (*K, error) {
	if isNil(key) {
		return nil, fmt.Errorf("the %s key is nil", role)
	}
	if typed := embedded[K](reflect.ValueOf(key)); typed != nil {
		return typed, nil
	}
	if key.CurveID() != curve {
		return nil, fmt.Errorf("the %s key is for %v, and the constraint system for %v", role, key.CurveID(), curve)
	}
	return nil, fmt.Errorf("the %s key is a %T; pass gnark's own Groth16 key", role, key)
}

// embedded returns the K that a value is or embeds, as ICICLE's keys do, or nil.
func embedded[K any](value reflect.Value) *K {
	for value.Kind() == reflect.Pointer || value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	if value.Kind() != reflect.Struct {
		return nil
	}
	if value.Type() == reflect.TypeFor[K]() && value.CanAddr() && value.CanInterface() {
		return value.Addr().Interface().(*K)
	}
	for field, inner := range value.Fields() {
		if !field.Anonymous {
			continue
		}
		if key := embedded[K](inner); key != nil {
			return key
		}
	}
	return nil
}

// keepTheSystem is the remedy when keys do not fit a system.
const keepTheSystem = "keep the compiled system that the keys were made for, since compiling a circuit again under another version of gnark can change its wires"

// checkKeys says which of the system, the proving key and the verifying key does not match the other two.
// Keys of another circuit that has the same sizes pass, and are detected when their first proof fails.
func (c *circuit) checkKeys(keys *keyView) error {
	proving, verifying := c.fitProvingKey(keys), c.fitVerifyingKey(keys)
	switch {
	case keys.domain == 0:
		return errors.New("the proving key is empty; read it, or run Setup, first")
	case keys.inputs == 0:
		return errors.New("the verifying key is empty; read it, or run Setup, first")
	case proving != nil && keys.sameSetup:
		return fmt.Errorf("the keys are another circuit's, or damaged: the proving key %w; %s", proving, keepTheSystem)
	case proving != nil:
		return fmt.Errorf("the proving key is another circuit's: it %w; use the one that was made with the verifying key, and %s", proving, keepTheSystem)
	case verifying != nil:
		return fmt.Errorf("the verifying key is another circuit's: it %w; use the one that was made with the proving key", verifying)
	case !keys.sameSetup:
		return errors.New("the proving key and the verifying key differ in α, β or δ; use two that one Setup made together")
	}
	return keys.verifier.Precompute()
}

func expect(what string, got, want int) error {
	if got != want {
		return fmt.Errorf("has %d %s where %d are needed", got, what, want)
	}
	return nil
}

func unmarked(marks []bool) (count int) {
	for _, isMarked := range marks {
		if !isMarked {
			count++
		}
	}
	return count
}

func (c *circuit) fitProvingKey(keys *keyView) error {
	// A ceremony's domain is that of its first phase, so it may be larger than the circuit needs.
	if bits.OnesCount64(keys.domain) != 1 || keys.domain < uint64(c.system.NbConstraints) {
		return fmt.Errorf("has a domain of %d for %d constraints", keys.domain, c.system.NbConstraints)
	}
	if !keys.usualRoot {
		return fmt.Errorf("has another root of unity than gnark-crypto's for a domain of %d", keys.domain)
	}
	g1, g2 := keys.g1Bytes, keys.g2Bytes
	err := cmp.Or(
		expect("wires", len(keys.infinityA), c.wires()),
		expect("wires in InfinityB", len(keys.infinityB), c.wires()),
		expect("commitments", len(keys.bases), len(c.commitments)),
		expect("points in G1.K", len(keys.k)/g1, unmarked(c.outsideK())),
		expect("points in G1.A", len(keys.a)/g1, unmarked(keys.infinityA)),
		expect("points in G2.B", len(keys.b2)/g2, unmarked(keys.infinityB)),
		expect("points in G1.Z", len(keys.z)/g1, int(keys.domain)-1),
	)
	for i := 0; err == nil && i < len(c.commitments); i++ {
		want := len(c.commitments[i].PrivateCommitted)
		err = cmp.Or(
			expect(fmt.Sprintf("points in the Basis of commitment %d", i), len(keys.bases[i])/g1, want),
			expect(fmt.Sprintf("points in the BasisExpSigma of commitment %d", i), len(keys.knowledge[i])/g1, want),
		)
	}
	return err
}

func (c *circuit) fitVerifyingKey(keys *keyView) error {
	public := len(c.system.Public) // with the constant one
	err := cmp.Or(
		expect("commitments", keys.commitmentKeys, len(c.commitments)),
		expect("public inputs", keys.inputs-keys.commitmentKeys-1, public-1),
	)
	hashed := c.commitments.GetPublicAndCommitmentCommitted(c.commitments.CommitmentIndexes(), public)
	if err == nil && !slices.EqualFunc(keys.hashed, hashed, slices.Equal) {
		return errors.New("commits to other public inputs")
	}
	return err
}
