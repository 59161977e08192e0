package vanilla

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

func (s *scanner) level(l *Level) error {
	return s.object(
		member{"hashes", func() error { return s.elements(&l.Siblings, maxArity-1) }},
		member{"index", func() error {
			index, err := s.number(maxArity - 1)
			l.Index = int(index)
			return err
		}},
	)
}

func (s *scanner) path(dst *[]Level) error {
	return s.object(member{"path", func() error {
		return s.array(maxLevels, func(i int) error {
			*dst = append(*dst, Level{})
			return s.level(&(*dst)[i])
		})
	}})
}

// merkleVariant reads the body of a Merkle proof whose path has the named parts.
func (s *scanner) merkleVariant(p *MerkleProof, partKeys []string) error {
	parts := make([][]Level, len(partKeys))
	members := []member{
		{"root", func() error { return s.element(&p.Root) }},
		{"leaf", func() error { return s.element(&p.Leaf) }},
	}
	for i, key := range partKeys {
		members = append(members, member{key, func() error { return s.path(&parts[i]) }})
	}
	err := s.object(members...)
	p.Path = slices.Concat(parts...)
	return err
}

// merkleVariantKeys returns the name of a Merkle proof with that many upper levels,
// and the keys of its path's parts.
func merkleVariantKeys(upper int) (name string, parts []string) {
	if upper == 0 {
		return "Single", []string{"path"}
	}
	return []string{"Sub", "Top"}[upper-1], []string{"base_proof", "sub_proof", "top_proof"}[:upper+1]
}

func (s *scanner) merkleProof(p *MerkleProof) error {
	var variants [3]member
	for upper := range variants {
		name, parts := merkleVariantKeys(upper)
		variants[upper] = member{name, func() error { return s.merkleVariant(p, parts) }}
	}
	return s.object(member{"data", func() error {
		seen, err := s.someOf(variants[:]...)
		if err == nil && bits.OnesCount(seen) != 1 {
			return errors.New("needs exactly one of the keys Single, Sub and Top")
		}
		return err
	}})
}

func (s *scanner) column(c *Column) error {
	return s.object(
		member{"column", func() error {
			return s.object(member{"rows", func() error { return s.elements(&c.Labels, maxLayers) }})
		}},
		member{"inclusion_proof", func() error { return s.merkleProof(&c.Proof) }},
	)
}

// columns reads exactly len(columns) of them.
func (s *scanner) columns(columns []Column) error {
	n := 0
	err := s.array(len(columns), func(i int) error { n++; return s.column(&columns[i]) })
	return cmp.Or(err, checkCount("columns", n, len(columns)))
}

func (s *scanner) labeling(l *labeling) error {
	return s.object(
		member{"parents", func() error { return s.elements(&l.parents, fil.LabelParents) }},
		member{"layer_index", func() (err error) { l.layer, err = s.number(maxLayers); return err }},
		member{"node", func() (err error) { l.node, err = s.number(math.MaxUint32); return err }},
	)
}

func (s *scanner) sealChallenge(c *rawChallenge) error {
	return s.object(
		member{"comm_d_proofs", func() error { return s.merkleProof(&c.Data) }},
		member{"comm_r_last_proof", func() error { return s.merkleProof(&c.Replica) }},
		member{"replica_column_proofs", func() error {
			return s.object(
				member{"c_x", func() error { return s.column(&c.Column) }},
				member{"drg_parents", func() error { return s.columns(c.Parents[:fil.DRGParents]) }},
				member{"exp_parents", func() error { return s.columns(c.Parents[fil.DRGParents:]) }},
			)
		}},
		member{"labeling_proofs", func() error {
			return s.array(maxLayers, func(i int) error {
				c.labelings = append(c.labelings, labeling{})
				return s.labeling(&c.labelings[i])
			})
		}},
		member{"encoding_proof", func() error { return s.labeling(&c.encoding) }},
	)
}

// sealPartitions reads vanilla_proofs: an object whose one key is a seal proof's
// name. The sector size is taken from the Merkle paths' depth, not from that key.
func (s *scanner) sealPartitions(seal *Seal) error {
	return s.members(func(key []byte) error {
		if _, err := fil.SealByName(string(key)); err != nil {
			return s.skip(maxNesting)
		}
		if seal.Partitions != nil {
			return errors.New("holds proofs under two keys")
		}
		ahead := s.challengesAhead()
		return s.array(maxSealPartitions, func(int) error {
			seal.Partitions = append(seal.Partitions, nil)
			return s.array(maxSealChallenges, func(int) error {
				if c := ahead[s.pos]; c != nil && c.end > 0 {
					s.pos = c.end
					return seal.add(&c.rawChallenge)
				}
				var c rawChallenge
				if err := s.sealChallenge(&c); err != nil {
					return err
				}
				return seal.add(&c)
			})
		})
	})
}

// A readChallenge is a challenge, and where its text ends: zero if it is not valid.
type readChallenge struct {
	rawChallenge
	end int
}

// challengesAhead reads on all cores whatever begins as nodes begin a challenge, and returns the
// results by their positions. A result counts only if the caller arrives at its position, so any
// other text takes longer and gives the same values and errors.
func (s *scanner) challengesAhead() map[int]*readChallenge {
	const opening = `{"comm_d_proofs"`
	var starts []int
	ahead := map[int]*readChallenge{}
	for from := s.pos; len(starts) < maxSealPartitions*maxSealChallenges; {
		i := bytes.Index(s.data[from:], []byte(opening))
		if i < 0 {
			break
		}
		starts, ahead[from+i], from = append(starts, from+i), new(readChallenge), from+i+len(opening)
	}
	starts = append(starts, len(s.data))
	_ = parallel.Chunks(context.Background(), len(ahead), 1, func(i, _ int) error {
		own, c := &scanner{data: s.data[:starts[i+1]], pos: starts[i]}, ahead[starts[i]] // so that no text is read twice over
		if own.sealChallenge(&c.rawChallenge) == nil {
			c.end = own.pos
		}
		return nil
	})
	return ahead
}

// sealMembers returns those of a bare C1 output: the proofs, their type, and the rest.
func (s *scanner) sealMembers(c1 *C1) []member {
	return []member{
		{bareKey, func() error { return s.sealPartitions(c1.Seal) }},
		{"registered_proof", func() error { return s.sealProof(c1) }},
		{"comm_r", func() error { return s.element(&c1.CommR) }},
		{"comm_d", func() error { return s.element(&c1.CommD) }},
		{"replica_id", func() error { return s.element(&c1.ReplicaID) }},
		{"seed", func() error { return s.bytes32(&c1.Seed) }},
		{"ticket", func() error { return s.bytes32(&c1.Ticket) }},
	}
}

func (s *scanner) sealProof(c1 *C1) error {
	name, err := s.text()
	if err != nil {
		return err
	}
	proof, err := fil.SealByName(string(name))
	c1.Proof = &proof
	return err
}

// checkJSON checks what spans the members of a C1 output that has them all.
func (c1 *C1) checkJSON() error {
	if err := c1.checkCounts(); err != nil || c1.Proof == nil || c1.Proof.Size == c1.Size {
		return err
	}
	return fmt.Errorf("registered_proof is %s, but the paths are those of a %v sector", c1.Proof.SealName(), c1.Size)
}
