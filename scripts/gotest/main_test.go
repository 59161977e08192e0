package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestReportShowsFailuresAndCountsSkips(t *testing.T) {
	const events = `
{"Action":"build-output","Output":"c/c.go:1: undefined: x\n"}
{"Action":"output","Package":"a","Test":"TestQuiet","Output":"    a_test.go:3: chatter\n"}
{"Action":"pass","Package":"a","Test":"TestQuiet"}
{"Action":"output","Package":"a","Test":"TestOne","Output":"    a_test.go:5: no card\n"}
{"Action":"skip","Package":"a","Test":"TestOne"}
{"Action":"output","Package":"a","Test":"TestTwo","Output":"    a_test.go:8: chatter\n"}
{"Action":"output","Package":"a","Test":"TestTwo","Output":"    a_test.go:9: no card\n"}
{"Action":"skip","Package":"a","Test":"TestTwo"}
{"Action":"output","Package":"a","Output":"PASS\n"}
{"Action":"output","Package":"a","Output":"ok a\n"}
{"Action":"pass","Package":"a"}
{"Action":"output","Package":"b","Test":"TestBad","Output":"wrong\n"}
{"Action":"output","Package":"b","Test":"TestHangs","Output":"panic: timed out\n"}
{"Action":"fail","Package":"b","Test":"TestBad"}
{"Action":"output","Package":"b","Output":"FAIL b\n"}
{"Action":"fail","Package":"b"}`
	var out strings.Builder
	require.NoError(t, report(strings.NewReader(events), &out))
	require.Equal(t, `c/c.go:1: undefined: x
ok a
wrong
FAIL b
panic: timed out

1 tests and subtests passed.
Skipped: no card
     2 in a
`, out.String())
}
