package vanilla

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/fil"
)

// A jsonWriter appends JSON as serde writes it: compact, in declaration order.
type jsonWriter []byte

func (w *jsonWriter) printf(format string, args ...any) { *w = fmt.Appendf(*w, format, args...) }

// array writes prefix, then n items.
func (w *jsonWriter) array(prefix string, n int, writeItem func(i int)) {
	*w = append(append(*w, prefix...), '[')
	for i := range n {
		if i > 0 {
			*w = append(*w, ',')
		}
		writeItem(i)
	}
	*w = append(*w, ']')
}

func (w *jsonWriter) bytes32(prefix string, b [fil.NodeBytes]byte) {
	w.array(prefix, len(b), func(i int) { *w = strconv.AppendUint(*w, uint64(b[i]), 10) })
}

func (w *jsonWriter) element(prefix string, x fr.Element) { w.bytes32(prefix, fil.Bytes(x)) }

func (w *jsonWriter) elements(prefix string, x []fr.Element) {
	w.array(prefix, len(x), func(i int) { w.element("", x[i]) })
}

func (w *jsonWriter) path(key string, path []Level) {
	w.array(`"`+key+`":{"path":`, len(path), func(i int) {
		w.elements(`{"hashes":`, path[i].Siblings)
		w.printf(`,"index":%d}`, path[i].Index)
	})
	w.printf("}")
}

func (w *jsonWriter) merkleProof(prefix string, p *MerkleProof, tree fil.Tree) {
	name, keys := merkleVariantKeys(tree.Upper)
	w.printf(`%s{"data":{%q:{`, prefix, name)
	if tree.Upper > 0 {
		for i, part := range pathParts(p.Path, tree) {
			w.path(keys[i], part)
			w.printf(",")
		}
	}
	w.element(`"root":`, p.Root)
	w.element(`,"leaf":`, p.Leaf)
	if tree.Upper == 0 {
		w.printf(",")
		w.path(keys[0], p.Path)
	}
	w.printf("}}}")
}

func (w *jsonWriter) column(prefix string, c *Column, tree fil.Tree) {
	w.printf(`%s{"column":{"index":%d`, prefix, c.Proof.Node())
	w.elements(`,"rows":`, c.Labels)
	w.merkleProof(`,"_h":null},"inclusion_proof":`, &c.Proof, tree)
	w.printf("}")
}

func (w *jsonWriter) labeling(prefix string, c *SealChallenge, layer int) {
	parents := c.LabelParents(layer)
	w.elements(prefix+`{"parents":`, parents[:])
	w.printf(`,"layer_index":%d,"node":%d}`, layer, c.Column.Proof.Node())
}

func (w *jsonWriter) sealChallenge(c *SealChallenge, size fil.SectorSize) {
	layers, tree := size.PoRep().Layers, size.TreeR()
	w.merkleProof(`{"comm_d_proofs":`, &c.Data, size.TreeD())
	w.merkleProof(`,"comm_r_last_proof":`, &c.Replica, tree)
	w.column(`,"replica_column_proofs":{"c_x":`, &c.Column, tree)
	w.array(`,"drg_parents":`, fil.DRGParents, func(i int) { w.column("", &c.Parents[i], tree) })
	w.array(`,"exp_parents":`, fil.ExpanderParents, func(i int) { w.column("", &c.Parents[fil.DRGParents+i], tree) })
	w.array(`},"labeling_proofs":`, layers, func(i int) { w.labeling("", c, i+1) })
	w.labeling(`,"encoding_proof":`, c, layers)
	w.printf("}")
}

// JSON returns the C1 output as filecoin-ffi writes it.
func (s *Seal) JSON(proof fil.Registered) []byte {
	var w jsonWriter
	w.printf(`{"registered_proof":%q,"vanilla_proofs":{%q:`, proof.SealName(), proof.Versions()[0].SealName())
	w.array("", len(s.Partitions), func(k int) {
		w.array("", len(s.Partitions[k]), func(i int) { w.sealChallenge(&s.Partitions[k][i], s.Size) })
	})
	w.element(`},"comm_r":`, s.CommR)
	w.element(`,"comm_d":`, s.CommD)
	w.element(`,"replica_id":`, s.ReplicaID)
	w.bytes32(`,"seed":`, s.Seed)
	w.bytes32(`,"ticket":`, s.Ticket)
	return append(w, '}')
}

// Wrap returns a C1 output in the wrapper of lotus-bench and Curio.
func Wrap(c1 []byte, sectorNumber uint64, size fil.SectorSize) []byte {
	return fmt.Appendf(nil, `{"SectorNum":%d,"Phase1Out":"%s","SectorSize":%d}`, sectorNumber, base64.StdEncoding.EncodeToString(c1), uint64(size))
}

// JoinList returns vanilla proofs as a JSON array of base64 strings.
func JoinList(proofs [][]byte) []byte {
	text, _ := json.Marshal(proofs) // bytes always encode
	return text
}
