package daemon

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kilnzk/kiln/daemon/internal/intake"
	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/daemon/internal/link"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
)

// curioRescue follows the error of a WindowPoSt with bad sectors. Lotus skips them by itself.
const curioRescue = "Curio cannot skip a sector, so this partition fails in every proving period: " +
	"move each named sector's sealed file out of its storage path, and restart the WindowPoSt task before the deadline closes"

var errCallerGone = status.Error(codes.Canceled, "the caller has gone")

// SubmitProof finds its request in its context, as Prove does.
func (s *service) SubmitProof(ctx context.Context, _ *pb.SubmitProofRequest) (*pb.SubmitProofResponse, error) {
	req := intake.Take(ctx)
	if req == nil {
		return nil, errCallerGone
	}
	admission := s.submit(req, time.Time{}) // never withdrawn, so the job outlives the call
	return &pb.SubmitProofResponse{JobId: admission.Job.ID, QueuePosition: uint32(admission.Ahead)}, nil
}

func (s *service) Prove(ctx context.Context, _ *pb.ProveRequest) (*pb.ProveResponse, error) {
	req := intake.Take(ctx)
	if req == nil {
		return nil, errCallerGone
	}
	due, hasDeadline := ctx.Deadline()
	if hasDeadline { // gRPC counts the timeout from the end of the wait for room
		due = due.Add(-time.Since(req.Arrived))
	}
	job := s.submit(req, due).Job
	result, ended := job.Wait(ctx)
	if wasLast := s.jobs.Leave(job); !ended {
		if !wasLast {
			s.callerLeft(job)
		}
		return nil, status.FromContextError(ctx.Err()).Err()
	}
	response := &pb.ProveResponse{Result: resultMessage(job, result)}
	if req.Exact || req.Forwarded {
		if response.Details = new(pb.Details); result.Err != nil {
			response.Details = link.FailureOf(result.Err).Details
		}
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
		"no job %.64q: use the job_id that SubmitProof returned, within %v of the job's end", id, s.settings().KeepResults)
}

// submit starts or joins a job, and takes over req. A new job is due at the given time, unless
// that is zero.
func (s *service) submit(req *intake.Request, due time.Time) jobs.Admission {
	admission := s.jobs.Submit(jobs.Submission{
		Spec:    jobs.Spec{Kind: req.Kind, RequestID: req.RequestID, Sectors: req.Sectors, Submitted: req.Arrived, Forwarded: req.Forwarded},
		Content: req.Digest,
		Run: func(ctx context.Context, job *jobs.Job) (jobs.Output, error) {
			defer req.Release()
			s.jobLog(job).Info("job accepted", "peer", req.Peer)
			output, err := s.route(ctx, job, req, due)
			if countBadSectors(job, err) > 0 && job.Kind == fil.WindowPoSt && !req.Exact && !req.Forwarded {
				err = fmt.Errorf("%w; %s", err, curioRescue)
			}
			return output, err
		},
	})
	if admission.Joined {
		req.Release()
		s.jobLog(admission.Job).Info("an equal request joined the job", "peer", req.Peer)
	}
	return admission
}

// countBadSectors returns how many sectors a PoSt's error names.
func countBadSectors(job *jobs.Job, err error) int {
	if err == nil || !job.Kind.IsPoSt() {
		return 0
	}
	return len(link.FailureOf(err).Details.GetBadSectors())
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
