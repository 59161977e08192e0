package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/cuzk/endpoint"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

// A syntax reads a value from TOML or the text of a flag. A number or a boolean means the
// same with and without quotes.
type syntax[T any] struct {
	form
	parse func(value any) (T, error)
}

// A form describes a syntax for help and completion.
type form struct {
	name    string
	Choices []string // if they are few
	isList  bool
}

var (
	address  = scalar("address", endpoint.Parse)
	circuit  = scalar("circuit", fil.ParseCircuit)
	network  = scalar("network", parseNetwork)
	ordinal  = scalar("ordinal", parseOrdinal)
	boolean  = convert(syntax[string]{form{name: "bool"}, oneOf("true", "false").parse}, func(word string) bool { return word == "true" })
	isJSON   = convert(oneOf("text", "json"), func(word string) bool { return word == "json" })
	logLevel = syntax[slog.Level]{form{name: "level", Choices: []string{"debug", "info", "warn", "error"}}, scalar("", parseLevel).parse}
	duration = scalar("time", parseDuration)

	countOrAuto = orZero(count(0, 4096), "auto")
	workers     = convert(countOrAuto, func(n int) int { return cmp.Or(n, 2) })
	size        = orZero(scalar("size", parseSize), "auto")
	margin      = convert(size, func(bytes int64) *int64 { return &bytes })
	// A size of 0 is none, where other settings take it for auto.
	cacheSize = orZero(convert(orZero(size, "none"), func(bytes int64) int64 { return cmp.Or(bytes, engine.NoKeyCache) }), "auto")

	positiveDuration = scalar("time", func(text string) (time.Duration, error) {
		d, err := parseDuration(text)
		if err == nil && d == 0 {
			err = errors.New("the time must be above zero")
		}
		return d, err
	})
	file   = quoted("file", "text", func(path string) (string, error) { return path, nil })
	folder = quoted("folder", "text", func(path string) (string, error) {
		if strings.HasPrefix(path, "~") || strings.HasPrefix(path, "$") {
			return "", fmt.Errorf("%q is not expanded here: write the whole path", path)
		} else if path == "" {
			return "", errors.New("expected a folder")
		}
		return path, nil
	})
	// The number 660 could be decimal or octal.
	fileMode = quoted("mode", "octal permissions", func(text string) (fs.FileMode, error) {
		mode, err := strconv.ParseUint(strings.TrimPrefix(text, "0o"), 8, 9)
		if err != nil {
			return 0, errors.New(`expected octal permissions, such as "0660"`)
		}
		return fs.FileMode(mode), nil
	})
)

// scalar reads any single value as text.
func scalar[T any](name string, parse func(string) (T, error)) syntax[T] {
	return syntax[T]{form{name: name}, func(value any) (zero T, _ error) {
		switch v := value.(type) {
		case string, int64, bool:
			return parse(strings.TrimSpace(fmt.Sprint(v)))
		case float64:
			return parse(strconv.FormatFloat(v, 'f', -1, 64))
		}
		return zero, errors.New("expected one value, not a list, a table or a date")
	}}
}

// quoted reads text only, and as it is.
func quoted[T any](name, expected string, parse func(string) (T, error)) syntax[T] {
	return syntax[T]{form{name: name}, func(value any) (zero T, _ error) {
		if text, ok := value.(string); ok {
			return parse(text)
		}
		return zero, fmt.Errorf("expected %s in quotes", expected)
	}}
}

func convert[From, To any](from syntax[From], to func(From) To) syntax[To] {
	return syntax[To]{from.form, func(value any) (To, error) {
		parsed, err := from.parse(value)
		return to(parsed), err
	}}
}

// orZero also reads each of the words, as the zero value.
func orZero[T any](others syntax[T], words ...string) syntax[T] {
	return syntax[T]{others.form, func(value any) (zero T, _ error) {
		if text, ok := value.(string); ok && slices.Contains(words, strings.ToLower(strings.TrimSpace(text))) {
			return zero, nil
		}
		return others.parse(value)
	}}
}

func oneOf(words ...string) syntax[string] {
	s := scalar("name", func(text string) (string, error) {
		if word := strings.ToLower(text); slices.Contains(words, word) {
			return word, nil
		}
		return "", fmt.Errorf("%q is unknown: use %s", text, alternatives(words))
	})
	s.Choices = words
	return s
}

func alternatives(words []string) string {
	return strings.Join(words[:len(words)-1], ", ") + " or " + words[len(words)-1]
}

func count(least, most int) syntax[int] {
	return scalar("number", func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("%q is not a whole number from %d to %d", text, least, most)
		}
		return n, nil
	})
}

// listOf reads an array, or text with commas, and drops repeats.
func listOf[T comparable](item syntax[T]) syntax[[]T] {
	split := scalar("", func(text string) (items []any, _ error) {
		for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
			items = append(items, item)
		}
		return items, nil
	})
	return syntax[[]T]{form{name: item.name + "s", isList: true}, func(value any) (list []T, err error) {
		items, isArray := value.([]any)
		if !isArray {
			if items, err = split.parse(value); err != nil {
				return nil, errors.New("expected a list")
			}
		}
		for _, value := range items {
			parsed, err := item.parse(value)
			if err != nil {
				return nil, err
			}
			if !slices.Contains(list, parsed) {
				list = append(list, parsed)
			}
		}
		return list, nil
	}}
}

func parseOrdinal(text string) (int, error) {
	n, err := count(0, 1023).parse(text)
	if err != nil {
		return 0, fmt.Errorf("%q is not a card's CUDA ordinal: write numbers such as 0,2. To choose cards by UUID, set CUDA_VISIBLE_DEVICES", text)
	}
	return n, nil
}

// parseSize has a lower bound, which catches a number of GiB that was written without its unit.
func parseSize(text string) (int64, error) {
	size, err := bytesize.Parse(text)
	if err == nil && size != 0 && size < bytesize.MiB {
		err = fmt.Errorf("%q is below the minimum of 1 MiB; a number without a unit counts bytes", text)
	}
	return size, err
}

// parseDuration reads "90s", "5 min" or "1h30m", or a number of seconds.
func parseDuration(text string) (time.Duration, error) {
	spelling := strings.NewReplacer(
		"seconds", "s", "second", "s", "secs", "s", "sec", "s",
		"minutes", "m", "minute", "m", "mins", "m", "min", "m",
		"hours", "h", "hour", "h", " ", "",
	).Replace(strings.ToLower(text))
	if _, err := strconv.ParseFloat(spelling, 64); err == nil {
		spelling += "s"
	}
	d, err := time.ParseDuration(spelling)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%q is not a time: write one such as 90s, 5m or 1h", text)
	}
	return d, nil
}

// parseNetwork reads an IP address or a CIDR range.
func parseNetwork(text string) (netip.Prefix, error) {
	if ip, err := netip.ParseAddr(text); err == nil {
		ip = ip.Unmap().WithZone("")
		return netip.PrefixFrom(ip, ip.BitLen()), nil
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil || prefix.Addr().Is4In6() {
		return netip.Prefix{}, fmt.Errorf("%q is not an IP address or a range such as 10.0.0.0/24", text)
	}
	return prefix.Masked(), nil
}

// parseLevel reads a level. In one of cuzk's filters, such as "warn,cuzk_core=debug",
// the levels of single Rust modules are skipped.
func parseLevel(text string) (slog.Level, error) {
	levels := map[string]slog.Level{
		"trace": slog.LevelDebug, "debug": slog.LevelDebug, "info": slog.LevelInfo,
		"warn": slog.LevelWarn, "warning": slog.LevelWarn, "error": slog.LevelError, "off": slog.LevelError + 1,
	}
	for directive := range strings.SplitSeq(strings.ToLower(text), ",") {
		if strings.Contains(directive, "=") {
			continue
		}
		level, ok := levels[strings.TrimSpace(directive)]
		if !ok {
			return 0, fmt.Errorf("%q is not one of trace, debug, info, warn, error, off", text)
		}
		return level, nil
	}
	return slog.LevelInfo, nil
}

// IsLogLevel reports whether text is a single level and nothing else.
func IsLogLevel(text string) bool {
	_, err := parseLevel(text)
	return err == nil && !strings.Contains(text, "=")
}
