// Command gotest is `go test` with the same arguments, and ends by saying which tests were skipped
// and why. Without that, a package whose tests nearly all need a card prints a plain "ok".
package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
)

func main() {
	test := exec.Command("go", append([]string{"test", "-json"}, os.Args[1:]...)...)
	test.Stderr = os.Stderr
	events, err := test.StdoutPipe()
	if err == nil {
		err = test.Start()
	}
	if err == nil {
		err = cmp.Or(report(events, os.Stdout), test.Wait())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "go test:", err)
		os.Exit(1)
	}
}

type testID struct{ Package, Test string }

// logLine matches what t.Skip prints.
var logLine = regexp.MustCompile(`(?m)^\s+\S+\.go:\d+: (.*)$`)

// report prints each package's result and the output of the tests that failed or never ended, and
// then the skipped tests by reason and package.
func report(events io.Reader, out io.Writer) error {
	output, skipped, passed := map[testID]string{}, map[string]map[string]int{}, 0
	for decoder := json.NewDecoder(events); ; {
		var e struct {
			testID
			Action, Output string
		}
		if err := decoder.Decode(&e); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		switch {
		case e.Output != "" && e.Test == "":
			if e.Output != "PASS\n" && !strings.HasSuffix(e.Output, "[no test files]\n") {
				fmt.Fprint(out, e.Output)
			}
		case e.Output != "":
			output[e.testID] += e.Output
		case e.Action == "fail":
			for id, text := range output { // a panic or a timeout leaves tests without an end
				if id == e.testID || id.Package == e.Package && e.Test == "" {
					fmt.Fprint(out, text)
					delete(output, id)
				}
			}
		case e.Action == "pass" && e.Test != "":
			passed++
			delete(output, e.testID)
		case e.Action == "skip" && e.Test != "":
			reason := "no reason given"
			for _, line := range logLine.FindAllStringSubmatch(output[e.testID], -1) {
				reason = line[1]
			}
			if skipped[reason] == nil {
				skipped[reason] = map[string]int{}
			}
			skipped[reason][e.Package]++
			delete(output, e.testID)
		}
	}
	fmt.Fprintf(out, "\n%d tests and subtests passed.\n", passed)
	for _, reason := range slices.Sorted(maps.Keys(skipped)) {
		fmt.Fprintf(out, "Skipped: %s\n", reason)
		for _, name := range slices.Sorted(maps.Keys(skipped[reason])) {
			fmt.Fprintf(out, "%6d in %s\n", skipped[reason][name], name)
		}
	}
	return nil
}
