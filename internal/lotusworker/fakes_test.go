package lotusworker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/go-state-types/proof"
	"github.com/google/uuid"
	"github.com/ipfs/go-cid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/filecoin"
)

// These tests are about what the worker does. lotus/chaintest holds its wire format against
// Lotus's own types, and runs it under the real miner.

const (
	workerToken = "the-workers-secret"
	callerToken = "the-miners-secret"
)

// A site is a miner, its storage and a prover, as a worker sees them. mu guards the fields below it.
type site struct {
	filecoin.API
	t      *testing.T
	server *httptest.Server
	config Config
	timing timing

	mu       sync.Mutex
	log      bytes.Buffer
	session  uuid.UUID
	away     bool
	workers  map[uuid.UUID]workerStats
	connects map[string]int // by task
	results  map[callID]result
	stores   map[string]string             // URL by id
	holders  map[abi.SectorNumber][]string // ids; "main" by default
	files    map[string]string             // "id/sector" to what is wrong with it
	notReady error
	keys     map[filecoin.Kind]error
	proofs   int
	// onProve, if set, decides each proof.
	onProve func(context.Context) error
}

type result struct {
	proof   []byte
	failure *callError
}

func newSite(t *testing.T) *site {
	s := &site{
		t: t, session: uuid.New(), workers: map[uuid.UUID]workerStats{}, connects: map[string]int{}, results: map[callID]result{},
		holders: map[abi.SectorNumber][]string{}, files: map[string]string{}, keys: map[filecoin.Kind]error{},
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /rpc/v0", s.serveMiner)
	mux.HandleFunc("POST /{store}/vanilla/single", s.serveVanilla)
	s.server = httptest.NewServer(mux)
	t.Cleanup(s.server.Close)
	s.stores = map[string]string{"main": s.server.URL + "/main", "spare": s.server.URL + "/spare"}
	s.config = Config{
		Prover: s, FindMiner: func() (Endpoint, error) { return ParseEndpoint(workerToken + ":" + s.server.URL) },
		Listen: unusedAddress(t), Tasks: Tasks(), Jobs: 2, StateDir: t.TempDir(), Log: slog.New(slog.NewTextHandler(s, nil)),
	}
	patient := postLimits{total: time.Hour, outage: time.Hour, silence: time.Hour}
	s.timing = timing{poll: 4 * time.Millisecond, check: time.Hour, missed: time.Hour, drain: time.Hour, winning: patient, window: patient}
	t.Cleanup(func() { assert.NotContains(t, s.logged(), "secret") })
	return s
}

func unusedAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

func (s *site) with(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *site) await(what string, holds func() bool) {
	s.t.Helper()
	if !assert.Eventually(s.t, func() (ok bool) { s.with(func() { ok = holds() }); return ok }, time.Minute, time.Millisecond, what) {
		s.t.Fatal(s.logged())
	}
}

func (s *site) awaitLog(text string) {
	s.t.Helper()
	s.await(text, func() bool { return strings.Contains(s.log.String(), text) })
}

func (s *site) Write(p []byte) (n int, err error) {
	s.with(func() { n, err = s.log.Write(p) })
	return n, err
}

func (s *site) logged() (text string) {
	s.with(func() { text = s.log.String() })
	return text
}

// start runs a worker, and returns what stops it.
func (s *site) start() (stop func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	ended := make(chan error, 1)
	go func(cfg Config, t timing) { ended <- run(ctx, cfg, t) }(s.config, s.timing)
	stop = sync.OnceFunc(func() { cancel(); assert.NoError(s.t, <-ended) })
	s.t.Cleanup(stop)
	return stop
}

// serving starts a worker, and waits until all its tasks have a session.
func (s *site) serving() (stop func()) {
	stop = s.start()
	for _, name := range s.config.Tasks {
		s.sessionOf(name)
	}
	return stop
}

func (s *site) sessionOf(task string) (session uuid.UUID) {
	s.t.Helper()
	require.Eventually(s.t, func() bool { return s.call(task, &session, "Session") == nil }, time.Minute, time.Millisecond, task)
	s.await("registration", func() bool { _, listed := s.workers[session]; return listed })
	return session
}

func (s *site) refusal(task, cause string) {
	s.t.Helper()
	require.Eventually(s.t, func() bool { return strings.Contains(fmt.Sprint(s.call(task, nil, "Session")), cause) }, time.Minute, time.Millisecond, cause)
}

func (s *site) caller(task, token string) *miner {
	at, err := ParseEndpoint(token + ":http://" + s.config.Listen + "/" + task)
	require.NoError(s.t, err)
	m := newMiner(at)
	m.http.Transport.(*http.Transport).DisableKeepAlives = true
	return m
}

// call is the miner's, of a worker.
func (s *site) call(task string, result any, method string, params ...any) error {
	return s.caller(task, callerToken).call(s.t.Context(), result, method, params...)
}

func (s *site) serveMiner(out http.ResponseWriter, in *http.Request) {
	var request rpcRequest
	assert.NoError(s.t, json.NewDecoder(in.Body).Decode(&request))
	var away bool
	if s.with(func() { away = s.away }); away {
		panic(http.ErrAbortHandler)
	}
	if in.Header.Get("Authorization") != "Bearer "+workerToken {
		out.WriteHeader(http.StatusUnauthorized)
		return
	}
	response := rpcResponse{ID: request.ID}
	var err error
	if method := strings.TrimPrefix(request.Method, methodPrefix); method == "WorkerConnect" {
		err = s.connect(&request)
	} else {
		s.with(func() {
			var answer any
			answer, err = s.answer(method, &request)
			encoded, _ := json.Marshal(answer)
			response.Result = json.RawMessage(encoded)
		})
	}
	if err != nil {
		response.Error = &rpcError{1, err.Error()}
	}
	_ = json.NewEncoder(out).Encode(response)
}

func (s *site) connect(request *rpcRequest) error {
	var url string
	var session uuid.UUID
	stats := workerStats{Enabled: true}
	assert.NoError(s.t, request.decodeParams(&url))
	task := strings.Split(url, "/")[3]
	if err := errors.Join(s.call(task, &session, "Session"), s.call(task, &stats.Info, "Info")); err != nil {
		return err
	}
	s.with(func() { s.workers[session] = stats; s.connects[task]++ })
	return nil
}

func (s *site) answer(method string, request *rpcRequest) (any, error) {
	var text string
	switch method {
	case "AuthVerify":
		assert.NoError(s.t, request.decodeParams(&text))
		if rights, ok := map[string][]string{workerToken: {"admin"}, callerToken: {"admin"}, "a-readers-secret": {"read"}}[text]; ok {
			return rights, nil
		}
		return nil, fmt.Errorf("%s is no JWT", text)
	case "ActorAddress":
		return "f01000", nil
	case "ActorSectorSize":
		return 2048, nil
	case "Session":
		return s.session, nil
	case "WorkerStats":
		return s.workers, nil
	case "StorageList":
		index := map[string]any{}
		for id := range s.stores {
			index[id] = nil
		}
		return index, nil
	case "StorageInfo":
		assert.NoError(s.t, request.decodeParams(&text))
		return map[string]any{"URLs": []string{s.stores[text]}}, nil
	case "StorageFindSector":
		var sector abi.SectorID
		assert.NoError(s.t, request.decodeParams(&sector, new(int), new(int), new(bool)))
		ids, listed := s.holders[sector.Number]
		if !listed {
			ids = []string{"main"}
		}
		var stores []sectorStore
		for _, id := range ids {
			if id == "broken index" {
				return nil, errors.New(id)
			}
			stores = append(stores, sectorStore{ID: id, BaseURLs: []string{s.stores[id]}})
		}
		return stores, nil
	}
	var id callID
	var r result
	assert.NoError(s.t, request.decodeParams(&id, &r.proof, &r.failure))
	if _, had := s.results[id]; had {
		return nil, errors.New("result for call already reported")
	}
	s.results[id] = r
	return nil, nil
}

func (s *site) serveVanilla(out http.ResponseWriter, in *http.Request) {
	var request vanillaRequest
	body, _ := io.ReadAll(in.Body)
	assert.NoError(s.t, json.Unmarshal(body, &request))
	assert.Equal(s.t, "Bearer "+workerToken, in.Header.Get("Authorization"))
	var fault string
	s.with(func() { fault = s.files[fmt.Sprint(in.PathValue("store"), "/", request.Sector.SectorNumber)] })
	switch fault {
	case "hangs":
		<-in.Context().Done()
	case "missing":
		http.Error(out, "no such file", http.StatusInternalServerError)
	case "slow":
		time.Sleep(100 * time.Millisecond)
		fmt.Fprint(out, fault)
	case "empty":
	case "endless":
		_, _ = out.Write(make([]byte, maxVanilla+1))
	default:
		fmt.Fprint(out, fault, request.Sector.SectorNumber, ";")
	}
}

func (s *site) Ready(context.Context) (err error) {
	s.with(func() { err = s.notReady })
	return err
}

func (s *site) Preload(_ context.Context, kind filecoin.Kind, _ abi.SectorSize) (info filecoin.KeyInfo, err error) {
	s.with(func() { err = s.keys[kind] })
	return info, err
}

// prove returns its inputs, joined.
func (s *site) prove(ctx context.Context, inputs ...[]byte) ([]byte, error) {
	blamed := &filecoin.SectorsError{Total: len(inputs)}
	for i, input := range inputs {
		if len(input) == 0 || bytes.HasPrefix(input, []byte("damaged")) {
			blamed.Bad = append(blamed.Bad, filecoin.BadSector{Index: i, Err: errors.New("does not open comm_r")})
		}
	}
	if blamed.Bad != nil {
		return nil, blamed
	}
	var decide func(context.Context) error
	if s.with(func() { s.proofs++; decide = s.onProve }); decide != nil {
		if err := decide(ctx); err != nil {
			return nil, err
		}
	}
	return bytes.Join(inputs, nil), nil
}

func untilCancelled(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func (s *site) SealCommitPhase2(ctx context.Context, phase1 []byte, _ abi.SectorNumber, _ abi.ActorID) ([]byte, error) {
	return s.prove(ctx, phase1)
}

func (s *site) GenerateUpdateProofWithVanilla(ctx context.Context, _ abi.RegisteredUpdateProof, _, _, _ cid.Cid, vanilla [][]byte) ([]byte, error) {
	return s.prove(ctx, vanilla...)
}

func (s *site) GenerateWinningPoStWithVanilla(ctx context.Context, _ abi.RegisteredPoStProof, _ abi.ActorID, _ abi.PoStRandomness, vanilla [][]byte) ([]proof.PoStProof, error) {
	joined, err := s.prove(ctx, vanilla...)
	return []proof.PoStProof{{ProofBytes: joined}}, err
}

func (s *site) GenerateSinglePartitionWindowPoStWithVanilla(ctx context.Context, _ abi.RegisteredPoStProof, _ abi.ActorID, _ abi.PoStRandomness, vanilla [][]byte, _ uint) (*filecoin.PartitionProof, error) {
	joined, err := s.prove(ctx, vanilla...)
	return &filecoin.PartitionProof{ProofBytes: joined}, err
}
