package msm

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

func TestAppendedPointsJoinTheSum(t *testing.T) {
	card := devicetest.Card(t)
	if !card.Properties().Tuning.AffineSums {
		t.Skip("the card has no affine sums")
	}
	type sizes struct{ own, appended, windows, copies int }
	cases := []sizes{{64, 1, 32, 2}, {33, 40, 23, 3}, {95, 7, 30, device.MostCopies}}
	if !devicetest.Slow(t) { // The host scales this one's sum.
		cases = append(cases, sizes{manyScalars + 5, 70_000, 14, 2})
	}
	for _, c := range cases {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			b, size, n := devicetest.BenchOn(t, card), device.G1.AffineBytes(), c.own+c.appended
			const period = 101
			logs, scalars := devicetest.Scalars(1, period), devicetest.Scalars(2, n)
			points := slices.Repeat(devicetest.Points(device.G1, logs), n/period+1)
			copy(scalars[c.own:], cycle(c.appended/2, devicetest.Scalars(3, 3)...)) // as a witness's values repeat
			problem := device.MSMProblem{Group: device.G1, Count: withAppended(c.own, c.appended)}
			plan := copiedPlan{newPlan(card, problem, method{windows: c.windows, perBatch: c.copies, eisenstein: true, affine: true, joined: true}), c.own, c.appended}
			require.NoError(t, plan.measure(card))

			// What follows the plan's own scalars is not zero.
			prepared, scales := devicetest.Put(b, slices.Concat(scalars[:c.own], devicetest.Scalars(4, c.appended+64))), devicetest.Scalars(5, 2)
			job := device.MSMJob{
				Stream: b.Stream, Sum: &device.Sum{}, Points: devicetest.Put(b, points[:c.own*size]), Copies: b.Alloc(plan.CopyBytes()),
				Scalars:  device.Scalars{A: prepared, Count: c.own, AScale: scales[0]},
				Appended: device.Scalars{A: devicetest.Put(b, scalars[c.own:]), Count: c.appended, AScale: scales[1]},
				Prepared: prepared, Scratch: b.Alloc(plan.ScratchBytes()),
			}
			steps := plan.CopySteps(b.Stream, job.Points, devicetest.Put(b, points[c.own*size:n*size]), job.Copies, job.Scratch)
			require.NoError(t, device.RunAll(t.Context(), b.Stream, append(steps, plan.Steps(&job)...), make([]byte, 2*device.ResultBytes)))
			own, appended := scalars[:c.own], scalars[c.own:]
			own.ScalarMul(own, &scales[0])
			appended.ScalarMul(appended, &scales[1])
			requireSum(t, device.G1, cycle(n, logs...), scalars, *job.Sum)
		})
	}
}
