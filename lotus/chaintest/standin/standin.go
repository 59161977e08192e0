// Package standin plays lotus-miner for a worker, with Lotus's own types, server and client, and
// without a chain or sector files.
package standin

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"

	"github.com/filecoin-project/go-address"
	"github.com/filecoin-project/go-jsonrpc"
	"github.com/filecoin-project/go-jsonrpc/auth"
	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/lotus/api"
	"github.com/filecoin-project/lotus/api/client"
	"github.com/filecoin-project/lotus/storage/sealer/sealtasks"
	"github.com/filecoin-project/lotus/storage/sealer/storiface"
	"github.com/google/uuid"
)

// Actor is the miner's id.
const Actor abi.ActorID = 1000

// A VanillaRequest is SingleVanillaParams of Lotus's package paths, which links filecoin-ffi.
type VanillaRequest struct {
	Miner     abi.ActorID
	Sector    storiface.PostSectorChallenge
	ProofType abi.RegisteredPoStProof
}

// Storage is the miner's one storage path.
type Storage interface {
	Has(abi.SectorID, storiface.SectorFileType) bool
	Vanilla(VanillaRequest) []byte
}

// A Miner is safe for concurrent use, and must be closed.
type Miner struct {
	server *httptest.Server
	token  string

	workers mailboxes[sealtasks.TaskType, api.Worker]
	results mailboxes[resultKey, result]
}

type resultKey struct {
	task sealtasks.TaskType
	call storiface.CallID
}

type result struct {
	proof   []byte
	failure *storiface.CallError
}

// New starts a miner on loopback.
func New(size abi.SectorSize, storage Storage) *Miner {
	m := &Miner{token: rand.Text()}
	methods := m.methods(size, storage)
	rpc := jsonrpc.NewServer(jsonrpc.WithServerErrors(api.RPCErrors))
	rpc.Register("Filecoin", methods)
	mux := http.NewServeMux()
	mux.Handle("/rpc/v0", rpc)
	mux.HandleFunc("POST /remote/vanilla/single", func(w http.ResponseWriter, r *http.Request) {
		var request VanillaRequest
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_, _ = w.Write(storage.Vanilla(request))
	})
	m.server = httptest.NewServer(&auth.Handler{Verify: methods.AuthVerify, Next: mux.ServeHTTP})
	return m
}

func (m *Miner) methods(size abi.SectorSize, storage Storage) *api.StorageMinerStruct {
	var all api.StorageMinerStruct
	session := uuid.New()
	all.CommonStruct.Internal.Session = func(context.Context) (uuid.UUID, error) { return session, nil }
	all.CommonStruct.Internal.AuthVerify = func(_ context.Context, token string) ([]auth.Permission, error) {
		if token != m.token {
			return nil, errors.New("unknown token")
		}
		return api.AllPermissions, nil
	}
	own := &all.Internal
	own.ActorAddress = func(context.Context) (address.Address, error) { return address.NewIDAddress(uint64(Actor)) }
	own.ActorSectorSize = func(context.Context, address.Address) (abi.SectorSize, error) { return size, nil }
	own.WorkerStats = func(context.Context) (map[uuid.UUID]storiface.WorkerStats, error) { return nil, nil }
	own.WorkerConnect = m.connect
	own.StorageList = func(context.Context) (map[storiface.ID][]storiface.Decl, error) {
		return map[storiface.ID][]storiface.Decl{"path": {{SectorFileType: storiface.FTSealed}}}, nil
	}
	own.StorageInfo = func(context.Context, storiface.ID) (storiface.StorageInfo, error) {
		return storiface.StorageInfo{URLs: []string{m.server.URL + "/remote"}}, nil
	}
	own.StorageFindSector = func(_ context.Context, sector abi.SectorID, files storiface.SectorFileType, _ abi.SectorSize, fetch bool) ([]storiface.SectorStorageInfo, error) {
		if fetch || !storage.Has(sector, files) {
			return nil, nil
		}
		return []storiface.SectorStorageInfo{{ID: "path", BaseURLs: []string{m.server.URL + "/remote"}}}, nil
	}
	own.ReturnSealCommit2 = func(_ context.Context, call storiface.CallID, proof storiface.Proof, failure *storiface.CallError) error {
		return m.results.put(resultKey{sealtasks.TTCommit2, call}, result{proof, failure})
	}
	own.ReturnProveReplicaUpdate2 = func(_ context.Context, call storiface.CallID, proof storiface.ReplicaUpdateProof, failure *storiface.CallError) error {
		return m.results.put(resultKey{sealtasks.TTProveReplicaUpdate2, call}, result{proof, failure})
	}
	return &all
}

func (m *Miner) connect(ctx context.Context, url string) error {
	worker, _, err := client.NewWorkerRPCV0(context.WithoutCancel(ctx), url, http.Header{"Authorization": {"Bearer " + m.token}})
	if err != nil {
		return err
	}
	if version, err := worker.Version(ctx); err != nil || !version.EqMajorMinor(api.WorkerAPIVersion0) {
		return errors.Join(fmt.Errorf("the worker's API is %v", version), err)
	}
	tasks, err := worker.TaskTypes(ctx)
	for task := range tasks {
		err = errors.Join(err, m.workers.put(task, worker))
	}
	return err
}

// Close stops the miner.
func (m *Miner) Close() { m.server.Close() }

// APIInfo returns the value of $MINER_API_INFO.
func (m *Miner) APIInfo() string { return m.token + ":" + m.server.URL }

// Worker waits for the next worker that registers for a task.
func (m *Miner) Worker(ctx context.Context, task sealtasks.TaskType) (api.Worker, error) {
	return m.workers.take(ctx, task)
}

// Result waits for a call's proof, or its *storiface.CallError.
func (m *Miner) Result(ctx context.Context, task sealtasks.TaskType, call storiface.CallID) ([]byte, error) {
	r, err := m.results.take(ctx, resultKey{task, call})
	if r.failure != nil {
		return nil, r.failure
	}
	return r.proof, err
}

// mailboxes hold one value for each key.
type mailboxes[K comparable, V any] struct{ boxes sync.Map }

func (m *mailboxes[K, V]) box(key K) chan V {
	box, _ := m.boxes.LoadOrStore(key, make(chan V, 1))
	return box.(chan V)
}

func (m *mailboxes[K, V]) put(key K, value V) error {
	select {
	case m.box(key) <- value:
		return nil
	default:
		return fmt.Errorf("%v is already there", key)
	}
}

func (m *mailboxes[K, V]) take(ctx context.Context, key K) (value V, err error) {
	select {
	case value = <-m.box(key):
		return value, nil
	case <-ctx.Done():
		return value, fmt.Errorf("waiting for %v: %w", key, ctx.Err())
	}
}
