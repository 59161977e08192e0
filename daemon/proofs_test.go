package daemon

import (
	"context"
	"encoding/binary"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
)

func TestSubmitAndAwait(t *testing.T) {
	d := startFake(t, nil)
	req := request(fil.PoRep, "porep-1000-1", []byte("c1"))
	id := d.mustSubmit(t, req)
	assert.NotEqual(t, req.GetRequestId(), id)

	early, err := d.client.AwaitProof(t.Context(), &pb.AwaitProofRequest{JobId: id, TimeoutMs: 1})
	require.NoError(t, err)
	assert.Equal(t, pb.AwaitProofResponse_TIMEOUT, early.GetStatus())

	close(d.fake.finish)
	for _, noLimit := range []uint64{0, math.MaxUint64} {
		got, err := d.client.AwaitProof(t.Context(), &pb.AwaitProofRequest{JobId: id, TimeoutMs: noLimit})
		require.NoError(t, err)
		assert.Positive(t, got.GetTotalMs())
		assert.EqualExportedValues(t, &pb.AwaitProofResponse{
			JobId: id, Status: pb.AwaitProofResponse_COMPLETED, Proof: fakeProof(req),
			QueueWaitMs: 1000, SrsLoadMs: 2000, SynthesisMs: 3000, GpuComputeMs: 4000, TotalMs: got.GetTotalMs(),
		}, got)
	}
}

func TestOneIDWithDifferentSectorsGetsDifferentProofs(t *testing.T) {
	d := startFake(t, nil)
	const id = "wdpost-1000-0-[1 2 3 4 5 6 7 8]"
	a, b := request(fil.WindowPoSt, id, []byte("sector 1")), request(fil.WindowPoSt, id, []byte("sector 2"))
	waitA, waitB := d.goProve(t.Context(), a), d.goProve(t.Context(), b)
	d.waitForRuns(t, 2)
	close(d.fake.finish)
	resultA, errA := waitA()
	resultB, errB := waitB()
	require.NoError(t, errA)
	require.NoError(t, errB)
	assert.Equal(t, fakeProof(a), resultA.GetProof())
	assert.Equal(t, fakeProof(b), resultB.GetProof())
}

func TestEveryFieldIsPartOfTheContent(t *testing.T) {
	d, seen := startFake(t, nil), map[string]string{}
	add := func(name string, change *pb.SubmitProofRequest) {
		req := &pb.SubmitProofRequest{RequestId: "same", ProofKind: pb.ProofKind_SNAP_DEALS_UPDATE}
		proto.Merge(req, change)
		id := d.mustSubmit(t, req)
		require.NotContains(t, seen, id, name)
		seen[id] = name
	}
	add("nothing", new(pb.SubmitProofRequest))
	fields := new(pb.SubmitProofRequest).ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		field, req := fields.Get(i), new(pb.SubmitProofRequest)
		value := protoreflect.ValueOf(map[protoreflect.Kind]any{
			protoreflect.StringKind: "x", protoreflect.BytesKind: []byte("x"), protoreflect.EnumKind: protoreflect.EnumNumber(1),
			protoreflect.Uint32Kind: uint32(1), protoreflect.Uint64Kind: uint64(1),
		}[field.Kind()])
		switch {
		case field.IsList():
			req.ProtoReflect().Mutable(field).List().Append(value)
		case field.Message() != nil:
			req.ProtoReflect().Mutable(field) // present, though empty
		default:
			req.ProtoReflect().Set(field, value)
		}
		add(string(field.Name()), req)
	}
	add("a|bc", &pb.SubmitProofRequest{VanillaProofs: [][]byte{[]byte("a"), []byte("bc")}})
	add("ab|c", &pb.SubmitProofRequest{VanillaProofs: [][]byte{[]byte("ab"), []byte("c")}})
}

func TestEqualRequestsJoinOnlyARunningJob(t *testing.T) {
	d := startFake(t, nil)
	req := request(fil.PoRep, "porep-1000-1", []byte("c1"))
	first := d.mustSubmit(t, req)
	assert.Equal(t, first, d.mustSubmit(t, req))

	nameless := request(fil.PoRep, "", []byte("c1"))
	assert.NotEqual(t, d.mustSubmit(t, nameless), d.mustSubmit(t, nameless))

	close(d.fake.finish)
	d.await(t, first)
	assert.NotEqual(t, first, d.mustSubmit(t, req))
}

func TestJobEndsWithItsLastCaller(t *testing.T) {
	d := startFake(t, nil)
	req := request(fil.PoRep, "porep-1000-1", []byte("c1"))
	firstCtx, firstGoes := context.WithCancel(t.Context())
	defer firstGoes()
	first := d.goProve(firstCtx, req)
	d.waitForRuns(t, 1)
	id := d.jobs.Unfinished()[0].ID
	second := d.goProve(t.Context(), req)
	eventually(t, func() bool { return strings.Contains(d.output(), "joined") })

	firstGoes()
	_, err := first()
	require.Equal(t, codes.Canceled, status.Code(err))
	d.waitForLog(t, "a caller left")
	still, err := d.client.AwaitProof(t.Context(), &pb.AwaitProofRequest{JobId: id, TimeoutMs: 50})
	require.NoError(t, err)
	require.Equal(t, pb.AwaitProofResponse_TIMEOUT, still.GetStatus())

	require.NoError(t, d.conn.Close())
	_, err = second()
	require.Error(t, err)
	result, _ := d.jobs.Find(id).Wait(t.Context())
	assert.ErrorContains(t, result.Err, "last caller had gone")
}

func TestCancel(t *testing.T) {
	d := startFake(t, nil)
	req := request(fil.Snap, "snap-1000-1", []byte("partition"))
	wait := d.goProve(t.Context(), req)
	d.waitForRuns(t, 1)
	id := d.mustSubmit(t, req)

	resp, err := d.client.CancelProof(t.Context(), &pb.CancelProofRequest{JobId: id})
	require.NoError(t, err)
	assert.True(t, resp.GetWasRunning())
	assert.NotEqual(t, id, d.mustSubmit(t, req), "a retry joined the cancelled job")
	result, err := wait()
	require.NoError(t, err)
	assert.Equal(t, pb.AwaitProofResponse_CANCELLED, result.GetStatus())
	assert.Empty(t, result.GetProof())

	resp, err = d.client.CancelProof(t.Context(), &pb.CancelProofRequest{JobId: id})
	require.NoError(t, err)
	assert.False(t, resp.GetWasRunning())
	_, err = d.client.CancelProof(t.Context(), &pb.CancelProofRequest{JobId: "snap-1000-1"})
	assert.Equal(t, codes.NotFound, status.Code(err))
}

func TestResultsExpire(t *testing.T) {
	d := startFake(t, map[string]string{"daemon.keep_results": "20ms"})
	close(d.fake.finish)
	id := d.mustSubmit(t, request(fil.PoRep, "a", []byte("c1")))
	eventually(t, func() bool {
		_, err := d.client.AwaitProof(t.Context(), &pb.AwaitProofRequest{JobId: id})
		return status.Code(err) == codes.NotFound
	})
}

func TestBadRequests(t *testing.T) {
	d := startFake(t, nil)
	for want, req := range map[string]*pb.SubmitProofRequest{
		"submit is missing": nil,
		"proof_kind is 0":   {RequestId: "a"},
		"proof_kind is 5":   {ProofKind: 5},
		"proof_kind is -1":  {ProofKind: -1},
		"request_id has":    request(fil.WinningPoSt, strings.Repeat("x", 10_000), nil),
	} {
		_, err := d.goProve(t.Context(), req)()
		assert.Equal(t, codes.InvalidArgument, status.Code(err), want)
		assert.ErrorContains(t, err, want)
	}

	result, err := d.goProve(t.Context(), request(fil.PoRep, "a", []byte("bad")))()
	require.NoError(t, err)
	assert.Equal(t, pb.AwaitProofResponse_FAILED, result.GetStatus())
	assert.Contains(t, result.GetErrorMessage(), "sector 7")
	assert.Equal(t, 5, strings.Count(d.output(), "request refused"))
	d.assertSamples(t, `kiln_requests_refused_total{queue="winning_post"} 1`)
}

func TestTheLogTellsPartitionsApart(t *testing.T) {
	d := startFake(t, nil)
	req := request(fil.WindowPoSt, "wdpost-1000-0-[1 2 3 4 5 6 7 8]", nil)
	req.VanillaProofs = nil
	for _, sector := range []uint64{17, 18, 4410} {
		req.VanillaProofs = append(req.VanillaProofs, binary.LittleEndian.AppendUint64(nil, sector))
	}
	d.mustSubmit(t, req)
	assert.Equal(t, "17..4410 (3)", d.snapshot().Jobs[0].Sectors)
	close(d.fake.finish)
	d.waitForLog(t, `proof verified.*sectors="17..4410 \(3\)"`)
}

func TestADamagedSectorsErrorGivesCurioTheRescue(t *testing.T) {
	d := startFake(t, nil)
	req := request(fil.WindowPoSt, "", []byte("damaged"))
	result, err := d.goProve(t.Context(), req)()
	require.NoError(t, err)
	assert.Regexp(t, "sector 7 .*comm_r differs.*move each named sector's sealed file", result.GetErrorMessage())
	assert.Contains(t, d.output(), "move each named sector's sealed file")

	req.Exact = new(pb.Exact) // as from Lotus, which skips the sector
	result, err = d.goProve(t.Context(), req)()
	require.NoError(t, err)
	assert.NotContains(t, result.GetErrorMessage(), "Curio")
	d.assertSamples(t, "kiln_bad_sectors_total 2", `kiln_job_failures_total{cause="bad_input"} 2`)
}

func TestOnlyProvesDeadlineIsTheJobs(t *testing.T) {
	d := startFake(t, nil)
	close(d.fake.finish)
	due := time.Now().Add(time.Hour)
	ctx, cancel := context.WithDeadline(t.Context(), due)
	defer cancel()
	req := &pb.SubmitProofRequest{ProofKind: pb.ProofKind_WINNING_POST}

	_, err := d.goProve(ctx, req)()
	require.NoError(t, err)
	assert.WithinDuration(t, due, *d.fake.due.Load(), patience)

	submitted, err := d.client.SubmitProof(ctx, req)
	require.NoError(t, err)
	_, err = d.client.AwaitProof(ctx, &pb.AwaitProofRequest{JobId: submitted.GetJobId()})
	require.NoError(t, err)
	assert.True(t, d.fake.due.Load().IsZero())
}
