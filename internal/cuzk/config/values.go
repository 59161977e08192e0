package config

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kilnzk/kiln/internal/cuzk/endpoint"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

// The parsers in this file take a value from TOML or the text of a flag. A number
// or a boolean means the same with and without quotes.

// scalar returns a single value as text.
func scalar(value any) (string, error) {
	switch v := value.(type) {
	case string:
		return strings.TrimSpace(v), nil
	case int64, bool:
		return fmt.Sprint(v), nil
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64), nil
	}
	return "", errors.New("expected one value, not a list, a table or a date")
}

func text(value any) (string, error) {
	if s, ok := value.(string); ok {
		return s, nil
	}
	return "", errors.New("expected text in quotes")
}

func folder(value any) (string, error) {
	path, err := text(value)
	switch {
	case err != nil:
		return "", err
	case path == "":
		return "", errors.New("expected a folder")
	case strings.HasPrefix(path, "~") || strings.HasPrefix(path, "$"):
		return "", fmt.Errorf("%q is not expanded here: write the whole path", path)
	}
	return path, nil
}

// fromText adapts a parser of text.
func fromText[T any](value any, parse func(string) (T, error)) (T, error) {
	s, err := scalar(value)
	if err != nil {
		var zero T
		return zero, err
	}
	return parse(s)
}

func address(value any) (endpoint.Address, error) { return fromText(value, endpoint.Parse) }

func optionalAddress(value any) (endpoint.Address, error) {
	if value == "" {
		return endpoint.Address{}, nil
	}
	return address(value)
}

func circuit(value any) (fil.Circuit, error) { return fromText(value, fil.ParseCircuit) }

func boolean(value any) (bool, error) {
	word, err := oneOf("true", "false")(value)
	return word == "true", err
}

func oneOf(words ...string) func(any) (string, error) {
	return func(value any) (string, error) {
		s, err := scalar(value)
		if word := strings.ToLower(s); err != nil || slices.Contains(words, word) {
			return word, err
		}
		return "", fmt.Errorf("%q is not one of %s", s, strings.Join(words, ", "))
	}
}

func count(least, most int) func(any) (int, error) {
	return func(value any) (int, error) {
		return fromText(value, func(s string) (int, error) {
			n, err := strconv.Atoi(s)
			if err != nil || n < least || n > most {
				return 0, fmt.Errorf("%q is not a whole number from %d to %d", s, least, most)
			}
			return n, nil
		})
	}
}

// listOf reads an array, or text with commas, and drops repeats.
func listOf[T comparable](parse func(any) (T, error)) func(any) ([]T, error) {
	return func(value any) ([]T, error) {
		items, isArray := value.([]any)
		if !isArray {
			s, err := scalar(value)
			if err != nil {
				return nil, errors.New("expected a list")
			}
			for item := range strings.FieldsFuncSeq(s, func(r rune) bool { return r == ',' }) {
				items = append(items, item)
			}
		}
		var list []T
		for _, item := range items {
			parsed, err := parse(item)
			if err != nil {
				return nil, err
			}
			if !slices.Contains(list, parsed) {
				list = append(list, parsed)
			}
		}
		return list, nil
	}
}

// sizeOrAuto reads a size, or "auto" or 0 as zero. The lower bound catches a
// number of GiB that was written without its unit.
func sizeOrAuto(least int64) func(any) (int64, error) {
	return func(value any) (int64, error) {
		return fromText(value, func(s string) (int64, error) {
			if strings.EqualFold(s, "auto") {
				return 0, nil
			}
			size, err := bytesize.Parse(s)
			if err == nil && size != 0 && size < least {
				err = fmt.Errorf("%q is below the minimum of %s; a number without a unit counts bytes", s, bytesize.Format(least))
			}
			return size, err
		})
	}
}

func margin(value any) (*int64, error) {
	if s, _ := scalar(value); strings.EqualFold(s, "auto") {
		return nil, nil // nil is this setting's "auto"
	}
	size, err := sizeOrAuto(1 << 20)(value)
	return &size, err
}

// duration reads "90s", "5 min" or "1h30m", or a number of seconds.
func duration(value any) (time.Duration, error) {
	return fromText(value, func(s string) (time.Duration, error) {
		spelling := strings.NewReplacer(
			"seconds", "s", "second", "s", "secs", "s", "sec", "s",
			"minutes", "m", "minute", "m", "mins", "m", "min", "m",
			"hours", "h", "hour", "h", " ", "",
		).Replace(strings.ToLower(s))
		if _, err := strconv.ParseFloat(spelling, 64); err == nil {
			spelling += "s"
		}
		d, err := time.ParseDuration(spelling)
		if err != nil || d < 0 {
			return 0, fmt.Errorf("%q is not a time: write one such as 90s, 5m or 1h", s)
		}
		return d, nil
	})
}

func positiveDuration(value any) (time.Duration, error) {
	d, err := duration(value)
	if err == nil && d == 0 {
		err = errors.New("the time must be above zero")
	}
	return d, err
}

// fileMode takes text only, since the number 660 could be decimal or octal.
func fileMode(value any) (fs.FileMode, error) {
	s, _ := value.(string)
	mode, err := strconv.ParseUint(strings.TrimPrefix(s, "0o"), 8, 9)
	if err != nil {
		return 0, errors.New(`expected octal permissions in quotes, such as "0660"`)
	}
	return fs.FileMode(mode), nil
}

// network reads an IP address or a CIDR range.
func network(value any) (netip.Prefix, error) {
	return fromText(value, func(s string) (netip.Prefix, error) {
		if ip, err := netip.ParseAddr(s); err == nil {
			ip = ip.Unmap().WithZone("")
			return netip.PrefixFrom(ip, ip.BitLen()), nil
		}
		prefix, err := netip.ParsePrefix(s)
		if err != nil || prefix.Addr().Is4In6() {
			return netip.Prefix{}, fmt.Errorf("%q is not an IP address or a range such as 10.0.0.0/24", s)
		}
		return prefix.Masked(), nil
	})
}

// logLevel reads a level. In one of cuzk's filters, such as "warn,cuzk_core=debug",
// the levels of single Rust modules are skipped.
func logLevel(value any) (slog.Level, error) {
	levels := map[string]slog.Level{
		"trace": slog.LevelDebug, "debug": slog.LevelDebug, "info": slog.LevelInfo,
		"warn": slog.LevelWarn, "warning": slog.LevelWarn, "error": slog.LevelError, "off": slog.LevelError + 1,
	}
	return fromText(value, func(s string) (slog.Level, error) {
		for directive := range strings.SplitSeq(strings.ToLower(s), ",") {
			if strings.Contains(directive, "=") {
				continue
			}
			level, ok := levels[strings.TrimSpace(directive)]
			if !ok {
				return 0, fmt.Errorf("%q is not one of trace, debug, info, warn, error, off", s)
			}
			return level, nil
		}
		return slog.LevelInfo, nil
	})
}

// IsLogLevel reports whether text is a single level and nothing else.
func IsLogLevel(text string) bool {
	_, err := logLevel(text)
	return err == nil && !strings.Contains(text, "=")
}

func isJSON(value any) (bool, error) {
	if value == "" {
		return false, nil
	}
	format, err := oneOf("text", "json")(value)
	return format == "json", err
}
