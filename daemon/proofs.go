package daemon

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"math"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/kilnzk/kiln/daemon/internal/intake"
	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
)

// maxRequestID is in bytes. Curio's longest ids have about 60.
const maxRequestID = 1024

func (s *service) SubmitProof(ctx context.Context, req *pb.SubmitProofRequest) (*pb.SubmitProofResponse, error) {
	admission, err := s.submit(ctx, req, time.Time{}) // never withdrawn, so the job outlives the call
	if err != nil {
		return nil, err
	}
	return &pb.SubmitProofResponse{JobId: admission.Job.ID, QueuePosition: uint32(admission.Ahead)}, nil
}

func (s *service) Prove(ctx context.Context, req *pb.ProveRequest) (*pb.ProveResponse, error) {
	due, _ := ctx.Deadline()
	wantsDetails := req.GetSubmit().GetExact() != nil // submit empties the request
	admission, err := s.submit(ctx, req.GetSubmit(), due)
	if err != nil {
		return nil, err
	}
	defer s.jobs.Leave(admission.Job)
	result, ended := admission.Job.Wait(ctx)
	if !ended {
		return nil, status.FromContextError(ctx.Err()).Err()
	}
	response := &pb.ProveResponse{Result: resultMessage(admission.Job, result)}
	if wantsDetails {
		response.Details = cuzk.ErrorDetails(result.Err)
		response.Details.PublishedKey, response.Details.Interrupted = result.PublishedKey, result.Interrupted()
	}
	return response, nil
}

func (s *service) AwaitProof(ctx context.Context, req *pb.AwaitProofRequest) (*pb.AwaitProofResponse, error) {
	job, err := s.find(req.GetJobId())
	if err != nil {
		return nil, err
	}
	wait := ctx
	if ms := req.GetTimeoutMs(); ms > 0 && ms < math.MaxInt64/uint64(time.Millisecond) {
		var cancel context.CancelFunc
		wait, cancel = context.WithTimeout(ctx, time.Duration(ms)*time.Millisecond)
		defer cancel()
	}
	switch result, ended := job.Wait(wait); {
	case ended:
		return resultMessage(job, result), nil
	case ctx.Err() != nil:
		return nil, status.FromContextError(ctx.Err()).Err()
	}
	return &pb.AwaitProofResponse{
		JobId: job.ID, Status: pb.AwaitProofResponse_TIMEOUT,
		ErrorMessage: "the job has not ended yet; await it again",
	}, nil
}

func (s *service) CancelProof(_ context.Context, req *pb.CancelProofRequest) (*pb.CancelProofResponse, error) {
	job, err := s.find(req.GetJobId())
	if err != nil {
		return nil, err
	}
	return &pb.CancelProofResponse{WasRunning: s.jobs.Cancel(job)}, nil
}

func (s *service) find(id string) (*jobs.Job, error) {
	if job := s.jobs.Find(id); job != nil {
		return job, nil
	}
	return nil, status.Errorf(codes.NotFound,
		"no job %.64q: use the job_id that SubmitProof returned, within %v of the job's end", id, s.config.KeepResults)
}

// submit starts or joins a job. It takes over req, whose payloads it drops as soon
// as they have been read. A new job is due at the given time, unless that is zero.
func (s *service) submit(ctx context.Context, req *pb.SubmitProofRequest, due time.Time) (jobs.Admission, error) {
	hold := intake.Take(ctx)
	if hold == nil {
		return jobs.Admission{}, status.Error(codes.Canceled, "the caller has gone")
	}
	if err := checkEnvelope(req); err != nil {
		hold.Release()
		return jobs.Admission{}, err
	}
	kind := fil.Kind(req.GetProofKind())
	admission, err := s.jobs.Submit(jobs.Submission{
		Kind: kind, RequestID: req.GetRequestId(), Content: contentDigest(req),
		Run: func(ctx context.Context, job *jobs.Job) (jobs.Output, error) {
			return s.run(ctx, job, due, req, hold)
		},
	})
	if err != nil || admission.Joined {
		proto.Reset(req)
		hold.Release()
	}
	switch {
	case errors.Is(err, jobs.ErrFull):
		s.refused(jobs.ClassOf(kind), err)
		return admission, status.Error(codes.ResourceExhausted, err.Error())
	case err != nil:
		return admission, status.Error(codes.Unavailable, err.Error())
	case admission.Joined:
		s.jobLog(admission.Job).Info("an equal request joined the job")
	}
	return admission, nil
}

func (s *service) run(ctx context.Context, job *jobs.Job, due time.Time, req *pb.SubmitProofRequest, hold *intake.Hold) (jobs.Output, error) {
	defer hold.Release()
	s.jobLog(job).Info("job accepted")
	prove, err := s.prover.Prepare(ctx, req)
	proto.Reset(req)
	hold.Decoded()
	if err != nil {
		return jobs.Output{}, err
	}
	return prove(ctx, job, due)
}

// checkEnvelope finds what is wrong with a request apart from its payload. As with
// cuzk, a bad payload is a job that fails and not a gRPC error.
func checkEnvelope(req *pb.SubmitProofRequest) error {
	switch kind := fil.Kind(req.GetProofKind()); {
	case req == nil:
		return status.Error(codes.InvalidArgument, "submit is missing")
	case kind < fil.PoRep || kind > fil.WinningPoSt:
		return status.Errorf(codes.InvalidArgument, "proof_kind is %d, and must be from 1 to 4", int(kind))
	case len(req.GetRequestId()) > maxRequestID:
		return status.Errorf(codes.InvalidArgument, "request_id has %d bytes, and may have %d", len(req.GetRequestId()), maxRequestID)
	}
	return nil
}

// contentDigest covers every field of a request. The payloads are hashed where
// they lie, each after its length, since encoding them would copy them.
func contentDigest(req *pb.SubmitProofRequest) [sha256.Size]byte {
	single, list := req.GetVanillaProof(), req.GetVanillaProofs()
	req.VanillaProof, req.VanillaProofs = nil, nil
	rest, _ := proto.MarshalOptions{Deterministic: true}.Marshal(req) // it was decoded, so it encodes
	req.VanillaProof, req.VanillaProofs = single, list

	hash := sha256.New()
	add := func(part []byte) {
		hash.Write(binary.LittleEndian.AppendUint64(nil, uint64(len(part))))
		hash.Write(part)
	}
	add(rest)
	add(single)
	for _, part := range list {
		add(part)
	}
	return [sha256.Size]byte(hash.Sum(nil))
}

func resultMessage(job *jobs.Job, result jobs.Result) *pb.AwaitProofResponse {
	message := &pb.AwaitProofResponse{
		JobId:        job.ID,
		Status:       pb.AwaitProofResponse_COMPLETED,
		Proof:        result.Proof,
		QueueWaitMs:  millis(result.QueueWait),
		SrsLoadMs:    millis(result.KeyLoad),
		SynthesisMs:  millis(result.Synthesis),
		GpuComputeMs: millis(result.Compute),
		TotalMs:      millis(result.Total),
	}
	if result.Err != nil {
		message.Status = pb.AwaitProofResponse_FAILED
		message.ErrorMessage = strings.ToValidUTF8(result.Err.Error(), "?") // protobuf takes no other text
	}
	if result.Outcome == jobs.Cancelled {
		message.Status = pb.AwaitProofResponse_CANCELLED
	}
	return message
}

func millis(d time.Duration) uint64 { return uint64(max(d.Milliseconds(), 0)) }
