package chaintest

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/go-state-types/big"
	"github.com/filecoin-project/lotus/api"
	"github.com/filecoin-project/lotus/build"
	"github.com/filecoin-project/lotus/chain/types"
	"github.com/filecoin-project/lotus/itests/kit"
	"github.com/filecoin-project/lotus/miner"
	"github.com/filecoin-project/lotus/node"
	"github.com/filecoin-project/lotus/node/config"
	"github.com/filecoin-project/lotus/node/modules"
	pipeline "github.com/filecoin-project/lotus/storage/pipeline"
	"github.com/filecoin-project/lotus/storage/sealer/storiface"
	"github.com/filecoin-project/lotus/storage/wdpost"
	logging "github.com/ipfs/go-log/v2"
	"github.com/stretchr/testify/require"
	cbg "github.com/whyrusleeping/cbor-gen"

	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/lotus"
)

// genesisSectors give 46 deadlines a partition of two sectors, and the first ten another.
const genesisSectors = 2 * (46 + 10)

// A chain is one node and one miner. It moves only when a test mines, so no proof is ever late.
type chain struct {
	full  kit.TestFullNode
	miner kit.TestMiner
	log   logFile
	// apiInfo is the miner's $MINER_API_INFO.
	apiInfo string
}

func newChain(t *testing.T) *chain {
	c := &chain{log: logNamed(t, "lotus")}
	logging.SetupLogging(logging.Config{Format: logging.PlaintextOutput, Level: logging.LevelInfo, File: c.log.path})
	t.Setenv("TMPDIR", t.TempDir())
	t.Setenv("FIL_PROOFS_PARENT_CACHE", t.TempDir())
	t.Setenv("FIL_PROOFS_PARAMETER_CACHE", verifyingKeys(t))
	api.RunningNodeType = api.NodeMiner
	pipeline.MinRetryTime = time.Second

	stock := config.DefaultStorageMiner()
	stock.Storage.AllowCommit, stock.Storage.AllowProveReplicaUpdate2 = false, false
	stock.Storage.ResourceFiltering = config.ResourceFilteringDisabled
	stock.Proving.DisableBuiltinWindowPoSt, stock.Proving.DisableBuiltinWinningPoSt = true, true
	stock.Proving.DisableWDPoStPreChecks = true // which would leave the workers fewer bad sectors to find

	aggregator, err := filecoin.New(t.Context(), filecoin.Config{AllowUnpublishedKeys: true})
	require.NoError(t, err)
	t.Cleanup(func() { aggregator.Close() })

	ensemble := kit.NewEnsemble(t, kit.RealProofs())
	build.DisableBuiltinAssets = true // or Lotus would replace the development keys with downloads
	ensemble.FullNode(&c.full, kit.DisableLibp2p(), kit.F3Disabled(), kit.DisableEthRPC(), kit.WithCfgOpt(func(cfg *config.FullNode) error {
		cfg.ChainIndexer.EnableIndexer, cfg.Events.EnableActorEventsAPI = false, false
		return nil
	}))
	ensemble.Miner(&c.miner, &c.full, kit.DisableLibp2p(), kit.WithAllSubsystems(), kit.PresealSectors(genesisSectors), kit.ConstructorOpts(
		node.Override(new(config.SealerConfig), stock.Storage),
		node.Override(new(config.ProvingConfig), stock.Proving),
		node.Override(new(*wdpost.WindowPoStScheduler), modules.WindowPostScheduler(stock.Fees, stock.Proving)),
		node.Override(new(storiface.Prover), func() storiface.Prover { return lotus.New(aggregator) }), // as the patch does
	))
	ensemble.Start()

	// Unlike the kit's own server, this one checks tokens.
	handler, err := node.MinerHandler(c.miner.BaseAPI, true)
	require.NoError(t, err)
	_, address, stop := kit.CreateRPCServer(t, handler, c.miner.RemoteListener)
	t.Cleanup(stop)
	token, err := c.miner.AuthNew(t.Context(), api.AllPermissions)
	require.NoError(t, err)
	c.apiInfo = string(token) + ":" + address.String() + "/http"
	return c
}

// verifyingKeys returns a folder for Lotus without the proving keys, so that it cannot have made
// a proof itself.
func verifyingKeys(t *testing.T) string {
	dir := t.TempDir()
	entries, err := os.ReadDir(*keyDir)
	require.NoError(t, err)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".vk") || strings.HasSuffix(entry.Name(), ".srs") {
			content, err := os.ReadFile(filepath.Join(*keyDir, entry.Name()))
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(filepath.Join(dir, entry.Name()), content, 0o600))
		}
	}
	t.Cleanup(func() {
		made, _ := filepath.Glob(filepath.Join(dir, "*.params"))
		require.Empty(t, made)
	})
	return dir
}

// must(f())(t) returns f's value, and ends the test on its error.
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

func (c *chain) head(t *testing.T) *types.TipSet { return must(c.full.ChainHead(t.Context()))(t) }

// tryToMine adds a block after some null rounds, or returns why the miner could not.
func (c *chain) tryToMine(t *testing.T, nulls abi.ChainEpoch) error {
	type outcome struct {
		won    bool
		height abi.ChainEpoch
		err    error
	}
	for ; ; nulls = 0 {
		done := make(chan outcome, 1)
		require.NoError(t, c.miner.MineOne(t.Context(), miner.MineReq{InjectNulls: nulls, Done: func(won bool, height abi.ChainEpoch, err error) {
			done <- outcome{won, height, err}
		}}))
		if round := <-done; round.err != nil {
			return round.err
		} else if round.won {
			for end := time.Now().Add(patience); c.head(t).Height() < round.height; time.Sleep(5 * time.Millisecond) {
				require.True(t, time.Now().Before(end), "the node did not take block %d", round.height)
			}
			return nil
		}
	}
}

func (c *chain) mine(t *testing.T) { require.NoError(t, c.tryToMine(t, 0)) }

// mineTo skips to a height, or just past it. The last two blocks bring the state up to date.
func (c *chain) mineTo(t *testing.T, height abi.ChainEpoch) {
	for c.head(t).Height() < height {
		require.NoError(t, c.tryToMine(t, min(max(height-c.head(t).Height()-3, 0), 200)))
	}
}

// call has the FVM execute a message of the miner's worker, and keeps nothing of it.
func (c *chain) call(t *testing.T, on *types.TipSet, method abi.MethodNum, params cbg.CBORMarshaler) *api.InvocResult {
	return must(c.full.StateCall(t.Context(), c.message(t, method, params), on.Key()))(t)
}

func (c *chain) message(t *testing.T, method abi.MethodNum, params cbg.CBORMarshaler) *types.Message {
	var encoded bytes.Buffer
	require.NoError(t, params.MarshalCBOR(&encoded))
	return &types.Message{From: c.miner.OwnerKey.Address, To: c.miner.ActorAddr, Method: method, Params: encoded.Bytes(), Value: big.Int(types.MustParseFIL("1"))}
}

// pending decodes the newest message of a method that waits for a block, and returns it, or nil.
func (c *chain) pending(t *testing.T, method abi.MethodNum, params cbg.CBORUnmarshaler) (found *types.SignedMessage) {
	for _, signed := range must(c.full.MpoolPending(t.Context(), types.EmptyTSK))(t) {
		if signed.Message.Method == method && (found == nil || signed.Message.Nonce > found.Message.Nonce) {
			found = signed
		}
	}
	if found != nil {
		require.NoError(t, params.UnmarshalCBOR(bytes.NewReader(found.Message.Params)))
	}
	return found
}

// land mines until a message has been executed, which must succeed.
func (c *chain) land(t *testing.T, signed *types.SignedMessage) {
	for range 20 {
		c.mine(t)
		if found := must(c.full.StateSearchMsg(t.Context(), types.EmptyTSK, signed.Cid(), 30, true))(t); found != nil {
			require.Zero(t, found.Receipt.ExitCode)
			return
		}
	}
	t.Fatalf("message %v did not land", signed.Cid())
}
