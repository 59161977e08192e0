package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/device/devicetest"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/conformance"
	"github.com/kilnzk/kiln/internal/fil/task"
)

// producerVariable names the program of scripts/damocles. If it is set, these tests send
// their tasks through damocles' own code.
const producerVariable = "KILN_DAMOCLES_PRODUCER"

// An outcome is a task's output or its error.
type outcome struct {
	Ok  json.RawMessage
	Err string
}

// produce starts `kiln processor` as damocles does, and sends it all the tasks at once.
func produce(t *testing.T, kind, flags string, tasks ...object) (outcomes []outcome) {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	argv := []string{os.Args[0], "-test.run=^TestAsTheCommand$"}
	producer := os.Getenv(producerVariable)
	if producer != "" {
		argv = append([]string{producer, kind}, argv...)
	}
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env, cmd.Stderr = append(os.Environ(), argsVariable+"=processor "+kind+" "+flags), t.Output()
	if producer == "" {
		return converse(t, cmd, kind, tasks)
	}
	cmd.Stdin = bytes.NewReader(contents(t, jsonFile(t, tasks)))
	output, err := cmd.Output()
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(output, &outcomes))
	return outcomes
}

func converse(t *testing.T, cmd *exec.Cmd, kind string, tasks []object) []outcome {
	requests, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	lines := bufio.NewScanner(stdout)
	require.True(t, lines.Scan())
	require.Equal(t, kind+" processor ready", lines.Text())
	for i, task := range tasks {
		require.NoError(t, json.NewEncoder(requests).Encode(object{"id": i + 1, "task": task}))
	}
	outcomes := make([]outcome, len(tasks))
	for range tasks {
		var reply struct {
			ID     int
			ErrMsg string `json:"err_msg"`
			Output json.RawMessage
		}
		require.True(t, lines.Scan())
		require.NoError(t, json.Unmarshal(lines.Bytes(), &reply))
		outcomes[reply.ID-1] = outcome{reply.Output, reply.ErrMsg}
	}
	require.NoError(t, requests.Close())
	rest, _ := io.ReadAll(stdout)
	require.Empty(t, rest)
	require.NoError(t, cmd.Wait(), "the end of its input ends the process")
	return outcomes
}

func c2Task(t *testing.T, c conformance.Case, miner uint64) object {
	return object{"c1out": json.RawMessage(c.File(t)), "prover_id": numbers(proverID(miner)), "sector_id": c.SectorNumber, "miner_id": miner}
}

func snapTask(t *testing.T, c conformance.Case, oldR conformance.Value) object {
	return object{
		"registered_proof": "StackedDrg2KiBV1", "vannilla_proofs": [][]int{numbers(c.Payloads(t)[0])},
		"comm_r_old": numbers(oldR[:]), "comm_r_new": numbers(c.CommRNew[:]), "comm_d_new": numbers(c.CommDNew[:]),
	}
}

// A knownAnswers is a daemon that validates a request, and answers with the reference's proof.
type knownAnswers struct {
	pb.UnimplementedProvingEngineServer
	proofs map[fil.Registered][]byte
}

func (k knownAnswers) Prove(ctx context.Context, req *pb.ProveRequest) (*pb.ProveResponse, error) {
	parsed, err := task.Parse(ctx, cuzk.Request(req.GetSubmit()))
	response := &pb.ProveResponse{Details: cuzk.ErrorDetails(err)}
	if err != nil {
		response.Result = &pb.AwaitProofResponse{Status: pb.AwaitProofResponse_FAILED, ErrorMessage: err.Error()}
	} else {
		response.Result = &pb.AwaitProofResponse{Status: pb.AwaitProofResponse_COMPLETED, Proof: k.proofs[parsed.Proof]}
	}
	return response, nil
}

func serveKnownAnswers(t *testing.T, cases ...conformance.Case) (socket string) {
	answers := knownAnswers{proofs: map[fil.Registered][]byte{}}
	for _, c := range cases {
		parsed, err := task.Parse(t.Context(), task.Request{Payloads: c.Payloads(t)})
		require.NoError(t, err)
		answers.proofs[parsed.Proof] = c.Proof(t)
	}
	socket = filepath.Join(t.TempDir(), "k")
	listener, err := net.Listen("unix", socket)
	require.NoError(t, err)
	server := grpc.NewServer()
	pb.RegisterProvingEngineServer(server, answers)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return socket
}

func TestProcessorThroughADaemon(t *testing.T) {
	v1, synthetic, snap := conformance.CaseNamed(t, "porep-2KiB-v1_1"), conformance.CaseNamed(t, "porep-2KiB-synthetic"), conformance.CaseNamed(t, "snap-2KiB")
	daemon := "--addr " + serveKnownAnswers(t, v1, synthetic, snap)
	list := func(c conformance.Case) string { return string(contents(t, jsonFile(t, numbers(c.Proof(t))))) }
	otherProver := c2Task(t, v1, v1.MinerID)
	otherProver["prover_id"] = numbers(proverID(5))

	got := produce(t, "c2", daemon+" --allow-unpublished-keys", c2Task(t, v1, v1.MinerID), c2Task(t, v1, 5), c2Task(t, synthetic, synthetic.MinerID), otherProver)
	assert.JSONEq(t, `{"proof":`+list(v1)+`}`, string(got[0].Ok))
	assert.Contains(t, got[1].Err, "replica id is not that of miner 5")
	assert.JSONEq(t, `{"proof":`+list(synthetic)+`}`, string(got[2].Ok))
	assert.Contains(t, got[3].Err, "prover_id")

	otherSize := snapTask(t, snap, snap.CommROld)
	otherSize["registered_proof"] = "StackedDrg32GiBV1"
	got = produce(t, "snap_prove", daemon+" --allow-unpublished-keys", snapTask(t, snap, snap.CommRNew), snapTask(t, snap, snap.CommROld), otherSize)
	assert.Contains(t, got[0].Err, "comm_r_old")
	assert.JSONEq(t, list(snap), string(got[1].Ok))
	assert.Contains(t, got[2].Err, "32GiB")

	assert.Contains(t, produce(t, "c2", daemon, c2Task(t, v1, v1.MinerID))[0].Err, "a key that Filecoin did not publish")
}

func TestProcessorInProcess(t *testing.T) {
	seal := conformance.CaseNamed(t, "porep-2KiB-v1_1")
	got := produce(t, "c2", "--backend cpu --params "+t.TempDir(), c2Task(t, seal, seal.MinerID), c2Task(t, seal, 5))
	assert.Contains(t, got[0].Err, "no key for 2KiB porep")
	assert.Contains(t, got[1].Err, "replica id")
}

func TestProcessorRefusesBadFlagsBeforeItsGreeting(t *testing.T) {
	for flags, cause := range map[string]string{
		"window_post": "unknown command", "c2 --addr nowhere": "--addr", "c2 --tls-ca ca.pem": "need --addr",
		"snap_prove --addr /none --vram-limit 8GiB": "--vram-limit does not apply", "c2 --backend cpu --devices 0": "--devices",
	} {
		assert.Empty(t, execute(t, "processor %s", flags).fails(exitUsage, cause).stdout)
	}
}

func TestGPUProcessorProves(t *testing.T) {
	if devicetest.Slow(t) {
		t.Skip("a seal proof takes a real card")
	}
	dir, seal, snap := t.TempDir(), conformance.CaseNamed(t, "porep-2KiB-v1_1"), conformance.CaseNamed(t, "snap-2KiB")
	flags := "--allow-unpublished-keys --params " + dir
	verify := func(c conformance.Case, list []byte) {
		var proof []byte // which encoding/json also reads from a list of numbers
		require.NoError(t, json.Unmarshal(list, &proof))
		execute(t, "verify --vanilla %s --params %s --proof %s", writeTemp(t, c.File(t)), dir, writeTemp(t, proof)).succeeds()
	}
	for _, kind := range []string{"porep", "snap"} {
		execute(t, "setup -t %s --sector-size 2KiB --params %s", kind, dir).succeeds()
	}
	for _, got := range produce(t, "c2", flags, c2Task(t, seal, seal.MinerID), c2Task(t, seal, seal.MinerID)) {
		var output struct{ Proof json.RawMessage }
		require.NoError(t, json.Unmarshal(got.Ok, &output), got.Err)
		verify(seal, output.Proof)
	}
	got := produce(t, "snap_prove", flags, snapTask(t, snap, snap.CommROld))[0]
	require.Empty(t, got.Err)
	verify(snap, got.Ok)
}

func TestProcessorWarnsOfAMissingKeyFolderAtStart(t *testing.T) {
	var log bytes.Buffer
	c := processorCommand{keys: keyLocation{dir: writeTemp(t, nil)}}
	cfg := engine.Config{Backend: engine.CPU, Logger: newLogger(&log, slog.LevelWarn)}
	_, err := c.openProver(t.Context(), cfg, func(error) {})
	require.NoError(t, err)
	assert.Contains(t, log.String(), "every task will fail for want of a key")
}
