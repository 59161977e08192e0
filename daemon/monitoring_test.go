package daemon

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend/fake"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/simulate"
	"github.com/kilnzk/kiln/internal/trace/gauge"
)

// A watchedDaemon is the real prover on two simulated cards, which Prometheus scrapes.
type watchedDaemon struct {
	*realDaemon
	prometheus prometheusServer
	instance   string
	post       *pb.SubmitProofRequest
	stall      sync.RWMutex // locked to stop the cards' kernels
	broken     atomic.Bool  // makes card 1 fail
	raised     []string     // the alerts expected so far
}

func startWatched(t *testing.T, program string) *watchedDaemon {
	t.Helper()
	circuit, d := fil.Circuit{Kind: fil.WindowPoSt, Size: fil.Size2KiB}, new(watchedDaemon)
	card := func(ordinal int) *fake.Device {
		return fake.New(fake.Options{Ordinal: ordinal, Inject: func(op fake.Op) error {
			if op != fake.Batch {
				return nil
			}
			d.stall.RLock()
			defer d.stall.RUnlock()
			if ordinal == 1 && d.broken.Load() {
				return fmt.Errorf("%w: fell off the bus", device.ErrFault)
			}
			return nil
		}})
	}
	d.realDaemon = startReal(t, map[string]string{
		"srs.param_cache": developmentKeyDir(t, circuit), "srs.allow_unpublished_keys": "true", "limits.max_queued_jobs": "1",
		"daemon.fallback": filepath.Join(t.TempDir(), "absent"),
	}, card(0), card(1))
	d.env.Sense(gauge.Reading{}) // in NVML's place
	d.waitForState(t, ready)
	d.post, _ = simulated(t, "", simulate.Spec{Proof: circuit.Usual()})
	d.instance = strings.TrimPrefix(d.url, "http://")
	d.prometheus = startPrometheus(t, program, d.instance)
	return d
}

// expectAlerts waits until these alerts and those raised before are active, and no others.
func (d *watchedDaemon) expectAlerts(t *testing.T, names ...string) {
	t.Helper()
	d.raised = append(d.raised, names...)
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		var active []string
		for _, rule := range d.prometheus.rules(t) {
			assert.Empty(t, rule.LastError, rule.Name)
			if len(rule.Alerts) > 0 {
				active = append(active, rule.Name)
				assertHasLabels(t, rule.Alerts[0].Labels, rule.Annotations["summary"]+rule.Annotations["description"])
			}
		}
		assert.ElementsMatch(t, d.raised, active)
	}, patience, scrapeInterval)
}

// missDeadline stalls a PoSt until its caller gives up, and meanwhile overfills its queue.
func (d *watchedDaemon) missDeadline(t *testing.T) {
	t.Helper()
	d.stall.Lock()
	defer d.stall.Unlock()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	wait := d.goProve(ctx, d.post)
	eventually(t, func() bool { return len(d.jobs.Unfinished()) == 1 })
	_, err := d.client.SubmitProof(t.Context(), d.post)
	require.Error(t, err)
	eventually(t, func() bool { return d.snapshot().Counters.DeadlinesAtRisk == 1 })
	cancel()
	_, err = wait()
	require.Error(t, err)
}

func (d *watchedDaemon) loseCard(t *testing.T) {
	t.Helper()
	d.broken.Store(true)
	for range 20 { // a preload proves on each card
		_, _ = d.client.PreloadSRS(t.Context(), &pb.PreloadSrsRequest{CircuitId: "wpost-2k"})
		if !d.snapshot().Cards[1].InService {
			return
		}
	}
	require.Fail(t, "the card is still in service")
}

// Each step builds on the one before. alerts_test.yml covers the rules' timing.
func TestPrometheusWatchesADaemon(t *testing.T) {
	program := os.Getenv("KILN_PROMETHEUS")
	if program == "" {
		t.Skip("`make test-monitoring` runs this, with Prometheus")
	}
	d := startWatched(t, program)
	d.prometheus.waitFor(t, "count_over_time(kiln_ready[1m]) >= 2")
	d.expectAlerts(t, "KilnFallbackDown")

	require.NotEmpty(t, d.await(t, d.mustSubmit(t, d.post)).GetProof())
	d.expectAlerts(t, "KilnInsecureKey", "KilnInsecureProofs")
	d.checkRules(t)
	d.checkDashboard(t)

	d.missDeadline(t)
	d.expectAlerts(t, "KilnDeadlineAtRisk", "KilnPoStRefused", "KilnPoStCancelled")

	d.await(t, d.mustSubmit(t, request(fil.WinningPoSt, "", []byte("bad"))))
	d.expectAlerts(t, "KilnPoStFailed", "KilnProofsFailing")

	for range 3 {
		d.await(t, d.mustSubmit(t, request(fil.PoRep, "", []byte("bad"))))
	}
	d.expectAlerts(t, "KilnSealingFails")

	d.post.VanillaProofs[0][8] ^= 1 // in comm_r, after the sector's number
	d.await(t, d.mustSubmit(t, d.post))
	d.expectAlerts(t, "KilnSectorDamaged")

	d.configure(t, "not TOML")
	require.Error(t, d.goReload(t.Context())())
	d.expectAlerts(t, "KilnReloadFailed")

	d.loseCard(t)
	d.expectAlerts(t, "KilnCardLost")

	d.shutDown()
	require.NoError(t, d.wait())
	d.raised = slices.DeleteFunc(d.raised, func(name string) bool { // of gauges
		return name == "KilnInsecureKey" || name == "KilnCardLost" || name == "KilnFallbackDown"
	})
	d.expectAlerts(t, "KilnDown")
}

func (d *watchedDaemon) checkRules(t *testing.T) {
	t.Helper()
	assert.Equal(t, []string{"kiln_raedy", `kiln_jobs{state="lost"}`},
		d.prometheus.neverScraped(t, `kiln_ready or kiln_raedy or kiln_jobs{state="lost"}`), "the check can fail")
	for _, rule := range d.prometheus.rules(t) {
		d.prometheus.query(t, rule.Query)
		assert.Empty(t, d.prometheus.neverScraped(t, rule.Query), rule.Name)
		assert.Contains(t, monitoringFile(t, "alerts_test.yml"), `alertname="`+rule.Name+`"`, "promtool never sees it fire")
	}
}

func (d *watchedDaemon) checkDashboard(t *testing.T) {
	t.Helper()
	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct {
			Title   string
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	text := monitoringFile(t, "dashboard.json")
	require.NoError(t, json.Unmarshal([]byte(text), &dashboard))
	variables := strings.NewReplacer("$instance", d.instance, "$__rate_interval", "1m", "$__range", "6h")
	checked := 0
	check := func(title, expr, legend string) {
		expr = variables.Replace(expr)
		require.Empty(t, d.prometheus.neverScraped(t, expr), title)
		d.prometheus.waitFor(t, expr) // a rate needs two scrapes
		assertHasLabels(t, d.prometheus.query(t, expr)[0], legend)
		checked++
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			check(panel.Title, target.Expr, target.LegendFormat)
		}
	}
	assert.Equal(t, strings.Count(text, `"expr"`), checked, "queries outside the top level's panels")
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			args := regexp.MustCompile(`^label_values\((.+), (\w+)\)$`).FindStringSubmatch(variable.Query)
			require.NotNil(t, args, variable.Query)
			check(variable.Query, args[1], "{{"+args[2]+"}}")
		}
	}
}

func TestSelectors(t *testing.T) {
	assert.Equal(t, []string{`a{kind=~"x|y"}`, "order_total", "up", "b"},
		selectors(`increase(a{kind=~"x|y"}[30m]) >= 0.99 and max_over_time(count without (gpu) (order_total)[1d:1m]) or on () (up - 1) < sum by(le) (b)`))
}

func TestEveryAlertIsDocumented(t *testing.T) {
	manual, err := os.ReadFile("../docs/daemon.md")
	require.NoError(t, err)
	names := func(text string) []string {
		return slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(`\bKiln[A-Z]\w+`).FindAllString(text, -1))))
	}
	assert.Equal(t, names(monitoringFile(t, "alerts.yml")), names(string(manual)))
}
