package daemon

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// scrapeInterval replaces the 15 s of the shipped configuration.
const scrapeInterval = 250 * time.Millisecond

type labelSet map[string]string

// A prometheusServer is the URL of a Prometheus that runs until the test ends.
type prometheusServer string

func monitoringFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("../deploy/monitoring", name))
	require.NoError(t, err)
	return string(text)
}

// startPrometheus runs a program with the shipped configuration and rules, on one target.
func startPrometheus(t *testing.T, program, target string) prometheusServer {
	t.Helper()
	const shippedTarget = "127.0.0.1:9821"
	dir, config := t.TempDir(), monitoringFile(t, "prometheus.yml")
	require.Contains(t, config, shippedTarget)
	config = strings.NewReplacer(shippedTarget, target, "15s", scrapeInterval.String()).Replace(config)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "alerts.yml"), []byte(monitoringFile(t, "alerts.yml")), 0o600))

	log := new(logText)
	cmd := exec.CommandContext(t.Context(), program, "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0")
	cmd.Dir, cmd.Stderr = dir, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // killed with the test's context
		if t.Failed() {
			t.Log(log.text.String())
		}
	})

	listening := regexp.MustCompile(`"Listening on".* address=(\S+)\s`)
	var address []string
	eventually(t, func() bool {
		log.mu.Lock()
		defer log.mu.Unlock()
		address = listening.FindStringSubmatch(log.text.String())
		return address != nil && strings.Contains(log.text.String(), "Server is ready")
	})
	return prometheusServer("http://" + address[1])
}

// call decodes the data of an answer of Prometheus's HTTP API.
func (p prometheusServer) call(path string, args url.Values, data any) error {
	resp, err := http.Get(string(p) + "/api/v1/" + path + "?" + args.Encode())
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer := struct {
		Data  any
		Error string
	}{Data: data}
	if err = json.NewDecoder(resp.Body).Decode(&answer); err == nil && answer.Error != "" {
		return errors.New(answer.Error)
	}
	return err
}

// query returns the labels of each series that an expression has now.
func (p prometheusServer) query(t require.TestingT, expr string) (series []labelSet) {
	var data struct{ Result []struct{ Metric labelSet } }
	require.NoError(t, p.call("query", url.Values{"query": {expr}}, &data), expr)
	for _, result := range data.Result {
		series = append(series, result.Metric)
	}
	return series
}

// waitFor waits until an expression has a series.
func (p prometheusServer) waitFor(t *testing.T, expr string) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.NotEmpty(t, p.query(t, expr), expr) }, patience, scrapeInterval)
}

type alertRule struct {
	Name, Query, LastError string
	Annotations            map[string]string
	Alerts                 []struct{ Labels labelSet } // pending or firing
}

func (p prometheusServer) rules(t require.TestingT) (rules []alertRule) {
	var data struct{ Groups []struct{ Rules []alertRule } }
	require.NoError(t, p.call("rules", nil, &data))
	for _, group := range data.Groups {
		rules = append(rules, group.Rules...)
	}
	return rules
}

// neverScraped returns the selectors of an expression that match no series. Prometheus
// itself takes a misspelt name or label for an empty result.
func (p prometheusServer) neverScraped(t *testing.T, expr string) (missing []string) {
	t.Helper()
	found := selectors(expr)
	require.NotEmpty(t, found, expr)
	for _, selector := range found {
		var series []labelSet
		require.NoError(t, p.call("series", url.Values{"match[]": {selector}}, &series), selector)
		if len(series) == 0 {
			missing = append(missing, selector)
		}
	}
	return missing
}

// selectors returns the names in a PromQL expression, with their matchers, that are
// not functions, operators, ranges or lists of labels.
func selectors(expr string) (found []string) {
	const others = `\[.*?\]|(?:\w+ )?(?:by|without|on|ignoring) ?\(.*?\)|\w+\(|\b(?:and|or|unless)\b`
	for _, match := range regexp.MustCompile(others+`|\b([a-zA-Z_]\w*(?:\{.*?\})?)`).FindAllStringSubmatch(expr, -1) {
		if match[1] != "" {
			found = append(found, match[1])
		}
	}
	return found
}

// assertHasLabels checks that a series has the labels in a template of Prometheus's or Grafana's.
func assertHasLabels(t assert.TestingT, series labelSet, template string) {
	for _, match := range regexp.MustCompile(`\{\{ *(?:\$labels\.)?(\w+) *\}\}`).FindAllStringSubmatch(template, -1) {
		assert.Contains(t, series, match[1], template)
	}
}
