package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/go-state-types/proof"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/device/devicetest"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/conformance"
	"github.com/kilnzk/kiln/internal/fil/sector"
	"github.com/kilnzk/kiln/internal/fil/sector/sectortest"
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
		parsed, err := task.Parse(t.Context(), task.Request{Payloads: c.Payloads(t), Randomness: c.Randomness[:]})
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

	assert.Contains(t, produce(t, "c2", daemon, c2Task(t, v1, v1.MinerID))[0].Err, "not the key that Filecoin published")
}

func TestProcessorInProcess(t *testing.T) {
	seal := conformance.CaseNamed(t, "porep-2KiB-v1_1")
	got := produce(t, "c2", "--backend cpu --params "+t.TempDir(), c2Task(t, seal, seal.MinerID), c2Task(t, seal, 5))
	assert.Contains(t, got[0].Err, "no key for 2KiB porep")
	assert.Contains(t, got[1].Err, "replica id")
}

func TestProcessorRefusesBadFlagsBeforeItsGreeting(t *testing.T) {
	for flags, cause := range map[string]string{
		"pc1": "unknown command", "window_post --read-timeout -1s": "negative", "c2 --addr nowhere": "--addr", "c2 --tls-ca ca.pem": "need --addr",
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
	c := proverFlags{keys: keyLocation{dir: writeTemp(t, nil)}}
	cfg := engine.Config{Backend: engine.CPU, Logger: newLogger(&log, slog.LevelWarn)}
	_, err := c.openProver(t.Context(), cfg, func(error) {})
	require.NoError(t, err)
	assert.Contains(t, log.String(), "every task will fail for want of a key")
}

// startLog runs a processor until its log has a line with text, and returns the log.
func startLog(t *testing.T, args, text string, env ...string) string {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, os.Args[0], "-test.run=^TestAsTheCommand$")
	cmd.Env = append(append(os.Environ(), argsVariable+"=processor "+args), env...)
	requests, err := cmd.StdinPipe()
	require.NoError(t, err)
	stderr, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	var log string
	for lines := bufio.NewScanner(stderr); !strings.Contains(log, text) && lines.Scan(); {
		log += lines.Text() + "\n"
	}
	require.NoError(t, requests.Close())
	assert.NoError(t, cmd.Wait())
	require.Contains(t, log, text)
	return log
}

func TestProcessorReportsItsSettingsMistakesAtStart(t *testing.T) {
	absent := "c2 --addr " + filepath.Join(t.TempDir(), "absent")
	startLog(t, absent, "no kiln daemon answers")
	startLog(t, absent, "CUDA_VISIBLE_DEVICES has no effect", "CUDA_VISIBLE_DEVICES=1")
	assert.Contains(t, startLog(t, "c2 --backend cpu --params "+t.TempDir(), "every task will fail"), "no key for 32GiB porep")
}

func TestProcessorRefusesALineBeyondItsAddressSpace(t *testing.T) {
	const variable = "KILN_TEST_LIMITED"
	if os.Getenv(variable) != "" {
		var pages uint64
		_, err := fmt.Sscan(string(contents(t, "/proc/self/statm")), &pages)
		require.NoError(t, err)
		limit := pages*uint64(os.Getpagesize()) + 400<<20
		require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_AS, &syscall.Rlimit{Cur: limit, Max: limit}))
		os.Exit(run(t.Context(), []string{"processor", "c2", "--addr", os.Getenv(variable)}, os.Stdout, os.Stderr))
	}
	line, err := os.Open(sparseFile(t, 290<<20))
	require.NoError(t, err)
	defer line.Close()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), variable+"="+filepath.Join(t.TempDir(), "absent"), "MALLOC_ARENA_MAX=1")
	child.Stdin = io.MultiReader(strings.NewReader(`{"id":4,"task":`), line, strings.NewReader("\n"))
	out, err := child.Output()
	require.NoError(t, err)
	assert.Contains(t, string(out), `{"id":4,"err_msg":"`)
	assert.Contains(t, string(out), "the request is longer than")
}

// postTask returns a task for sectors 1 and up, and the chain's view of them.
func postTask(t *testing.T, proofType string, sectors int) (object, []sector.Files) {
	store := t.TempDir()
	var replicas []object
	var files []sector.Files
	for i := range sectors {
		f := sectortest.Write(t, store, fil.Size2KiB, uint64(i+1), 2)
		replicas = append(replicas, object{"sector_id": f.Number, "comm_r": fil.Bytes(f.CommR), "cache_dir": f.Cache, "sealed_file": f.Sealed})
		files = append(files, f)
	}
	return object{"miner_id": 1000, "proof_type": proofType, "seed": [32]byte{}, "replicas": replicas}, files
}

func TestProcessorProvesPoStsFromFilesThroughADaemon(t *testing.T) {
	window, winning := conformance.CaseNamed(t, "window-post-2KiB-v1_1-2"), conformance.CaseNamed(t, "winning-post-2KiB")
	flags := "--allow-unpublished-keys --addr " + serveKnownAnswers(t, window, winning)
	list := func(proof []byte) string { return string(contents(t, jsonFile(t, numbers(proof)))) }
	sound, _ := postTask(t, "StackedDrgWindow2KiBV1_2", 3)
	faulty, files := postTask(t, "StackedDrgWindow2KiBV1_2", 3)
	sectortest.FlipBit(t, filepath.Join(files[1].Cache, "p_aux"), 0)
	unknown, _ := postTask(t, "Unknown RegisteredPoStProof 99", 1)
	one, _ := postTask(t, "StackedDrgWinning2KiBV1", 1)

	got := produce(t, "window_post", flags, sound, faulty, unknown, one)
	assert.JSONEq(t, `{"faults":[],"proofs":[`+list(slices.Repeat(window.Proof(t), 2))+`]}`, string(got[0].Ok), got[0].Err)
	assert.JSONEq(t, `{"faults":[2],"proofs":[]}`, string(got[1].Ok))
	assert.Contains(t, got[2].Err, "proof_type: unknown PoSt proof")
	assert.Contains(t, got[3].Err, "is not a window-post proof")

	lost, files := postTask(t, "StackedDrgWinning2KiBV1", 1)
	require.NoError(t, os.Remove(files[0].Sealed))
	got = produce(t, "winning_post", flags, one, lost)
	assert.JSONEq(t, `{"proofs":[`+list(winning.Proof(t))+`]}`, string(got[0].Ok), got[0].Err)
	assert.Contains(t, got[1].Err, files[0].Sealed+": no such file")
}

func TestProcessorProvesAWindowPoStInProcess(t *testing.T) {
	dir := t.TempDir()
	execute(t, "setup -t window-post --sector-size 2KiB --backend cpu --params %s", dir).succeeds()
	flags := "--backend cpu --params " + dir
	assert.Contains(t, startLog(t, "window_post "+flags, "the key cannot be used"), "wpost-2k")

	task, files := postTask(t, "StackedDrgWindow2KiBV1_2", 1)
	got := produce(t, "window_post", flags+" --allow-unpublished-keys", task)[0]
	var output struct{ Proofs [][]byte } // as damocles-manager reads it
	require.NoError(t, json.Unmarshal(got.Ok, &output), got.Err)
	verifier, err := filecoin.NewVerifier(filecoin.Config{KeyDir: dir, AllowUnpublishedKeys: true})
	require.NoError(t, err)
	valid, err := verifier.VerifyWindowPoSt(t.Context(), proof.WindowPoStVerifyInfo{
		Randomness: make([]byte, 32), Prover: 1000,
		Proofs:            []proof.PoStProof{{PoStProof: abi.RegisteredPoStProof_StackedDrgWindow2KiBV1_1, ProofBytes: output.Proofs[0]}},
		ChallengedSectors: []proof.SectorInfo{{SealProof: abi.RegisteredSealProof_StackedDrg2KiBV1_1, SectorNumber: 1, SealedCID: fil.Sealed().CID(files[0].CommR)}},
	})
	require.NoError(t, err)
	assert.True(t, valid)
}
