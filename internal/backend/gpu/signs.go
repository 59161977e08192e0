package gpu

import (
	"context"
	"math/big"
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
)

// The sum of the points whose bit is set is (ΣP + Σ±P)/2, with a plus for each one
// and a minus for each zero. A sign table gives Σ±P in one addition for each tuple
// of points. It takes the place of a section's bit points, and some extra memory.
//
// That memory is only borrowed. When another key needs it, the table is undone,
// which leaves the points doubled. So their sum is halved in either state.

// A signTable is that of one section. The key's workspace.inUse guards it.
type signTable struct {
	device.SignTable
	// all is ΣP.
	all device.Sum
}

// signTables returns the tables of the usual queries' bits, without addresses. The
// other sections, and all for a tuple size of zero, have the zero value.
func (p *placement) signTables(tupleSize int) (tables [snark.Sections]signTable, extraBytes int) {
	for _, section := range usualQueries {
		if count := p.points[section][bitPart].Count; count > 0 && tupleSize > 0 {
			tables[section].SignTable = device.SignTable{Count: count, TupleSize: tupleSize}
			extraBytes += tables[section].ExtraBytes(groupOf(section))
		}
	}
	return tables, extraBytes
}

// chooseTuples gives a resident key the best tables that half of the free memory
// holds. If a second such key would fit there, they leave room for it too.
func (d *cudaDevice) chooseTuples(p *placement, free int) {
	if p.points[snark.L][bitPart].Count < d.tuning.leastTabledBits {
		return
	}
	budget := free / 2
	if twin := p.deviceBytes() - p.workspace.growth(p.needs); twin <= free {
		budget = min(budget, free-twin)
	}
	for _, size := range d.tuning.tupleSizes {
		if _, bytes := p.signTables(size); 0 < bytes && bytes <= budget {
			p.tupleSize, p.extraBytes = size, bytes
			return
		}
	}
}

// allocateTables leaves any failure in k.extra.
func (k *key) allocateTables() {
	k.tables, _ = k.signTables(k.tupleSize)
	next := k.extra.Alloc(k.extraBytes)
	k.eachTable(func(section snark.Section, table *signTable) {
		table.Points, table.Extra = k.points[section][bitPart].Device, next
		next = next.Add(table.ExtraBytes(groupOf(section)))
		k.halved[section] = true
	})
}

func (k *key) eachTable(visit func(snark.Section, *signTable)) {
	for section := range snark.Sections {
		if k.tables[section].Count > 0 {
			visit(section, &k.tables[section])
		}
	}
}

// tabulate turns the loaded points into tables. It works in one of the key's slots
// and in the loader's buffers, which are idle by now.
func (l *loader) tabulate(ctx context.Context) error {
	k, worker, slot := l.key, l.workers[0], <-l.key.free
	defer func() { k.free <- slot }()
	stream, signs, total, counter := worker.stream, l.selection, worker.encoded, worker.firstBad
	for _, section := range usualQueries {
		table, group := &k.tables[section], groupOf(section)
		if table.Count == 0 {
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		stream.TabulateSigns(group, table.SignTable)
		stream.Fill(signs, 0xff, device.SignBytes(table.Count))
		stream.Fill(slot.partials, 0, k.partials*group.SumBytes())
		stream.AddSigned(group, table.SignTable, signs, slot.partials, k.partials, counter)
		stream.TotalSubset(group, total, slot.partials, k.partials)
		result := slot.results[:group.SumBytes()]
		stream.Download(result, total)
		if err := stream.Sync(); err != nil {
			return k.device.classify(err)
		}
		table.all.AddPlanes(group, result, 0)
	}
	return nil
}

// offerTables lets later keys claim the extra memory of a key that has loaded.
func (k *key) offerTables() {
	if k.extraBytes > 0 {
		k.device.placing.Lock()
		defer k.device.placing.Unlock()
		k.device.tabled = append(k.device.tabled, k)
	}
}

// withdrawTables frees the extra memory. The caller holds device.placing.
func (k *key) withdrawTables() {
	k.device.tabled = slices.DeleteFunc(k.device.tabled, func(other *key) bool { return other == k })
	k.extra.Free()
}

// undoTables gives the extra memory up, between two calls of Compute. The caller
// holds device.placing.
func (k *key) undoTables() error {
	scope := k.device.memory.NewScope()
	defer scope.Free()
	stream := scope.Stream(true)
	if err := scope.Err(); err != nil {
		return err
	}
	k.workspace.inUse.Lock()
	defer k.workspace.inUse.Unlock()
	k.eachTable(func(section snark.Section, table *signTable) {
		stream.UndoSigns(groupOf(section), table.SignTable)
		*table = signTable{}
	})
	k.spoilt = stream.Sync()
	k.withdrawTables()
	k.givenUp.Store(int64(k.extraBytes))
	return k.spoilt
}

var oneHalf = new(big.Int).Rsh(new(big.Int).Add(fr.Modulus(), big.NewInt(1)), 1)

// addHalf adds half of a sum to dst.
func addHalf(dst *device.Sum, group device.Group, sum device.Sum) {
	if group == device.G1 {
		dst.G1.AddAssign(sum.G1.ScalarMultiplication(&sum.G1, oneHalf))
	} else {
		dst.G2.AddAssign(sum.G2.ScalarMultiplication(&sum.G2, oneHalf))
	}
}
