// Package plain makes text for people. It keeps file names and other outside text from acting
// on a terminal or a shell.
package plain

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Text writes line ends, other control characters and invalid UTF-8 as Go's escapes.
// Tabs stay. It is idempotent.
func Text(text string) string {
	var escaped strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		char := text[:size]
		if r == utf8.RuneError || r != '\t' && !unicode.IsGraphic(r) {
			char = strings.Trim(strconv.Quote(char), `"`)
		}
		escaped.WriteString(char)
		text = text[size:]
	}
	return escaped.String()
}

// Error is Text for an error's message. The line ends that errors.Join adds stay.
func Error(err error) string {
	message := err.Error()
	var causes []error
	if list, ok := err.(interface{ Unwrap() []error }); ok {
		causes = list.Unwrap()
	} else if cause := errors.Unwrap(err); cause != nil {
		causes = []error{cause}
	}
	if len(causes) == 0 {
		return Text(message)
	}
	if errors.Join(causes...).Error() == message {
		lines := make([]string, len(causes))
		for i, cause := range causes {
			lines[i] = Error(cause)
		}
		return strings.Join(lines, "\n")
	}
	last := causes[len(causes)-1]
	if before, after, found := strings.Cut(message, last.Error()); found {
		return Text(before) + Error(last) + Text(after)
	}
	return Text(message)
}

// Sprintf is fmt.Sprintf with its arguments escaped. The format may have line ends.
func Sprintf(format string, args ...any) string {
	escaped := make([]any, len(args))
	for i, arg := range args {
		switch arg := arg.(type) {
		case string:
			escaped[i] = Text(arg)
		case error:
			escaped[i] = Error(arg)
		case fmt.Stringer:
			escaped[i] = Text(arg.String())
		default:
			escaped[i] = arg
		}
	}
	return fmt.Sprintf(format, escaped...)
}

// ShellWord returns text as one word of a POSIX shell's command.
func ShellWord(text string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("/._-+:,@%", r)
	}
	if text != "" && !strings.ContainsFunc(text, special) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// Count returns a phrase such as "1 proof" or "2 proofs".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
