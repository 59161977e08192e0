package main

import (
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	"github.com/kilnzk/kiln/internal/cuzk/config"
)

var checkout = os.DirFS("../..")

// retiredNames are those that the changelog, and no other page, may name although they are gone.
var retiredNames = []string{"kiln bench status", "--sector-number", "kiln_jobs_cancelled_total"}

// foreignFlags are the flags of other programs that a page names without their command.
var foreignFlags = []string{"--build-arg", "--ext-prover", "--commit", "--prove-replica-update2", "--windowpost", "--winningpost"}

// A docPage is what a Markdown file links to, offers to links, and sets as code.
type docPage struct {
	links, anchors []string
	code           []string // code spans, and the lines of shell blocks
}

var notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)

func readDocPage(t *testing.T, name string) docPage {
	t.Helper()
	source, err := fs.ReadFile(checkout, name)
	require.NoError(t, err)
	var page docPage
	repeats := map[string]int{}
	tree := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	eachNode(tree, func(node ast.Node) {
		switch node := node.(type) {
		case *ast.Link:
			page.links = append(page.links, string(node.Destination))
		case *ast.Image:
			page.links = append(page.links, string(node.Destination))
		case *ast.Heading: // by GitHub's rule
			anchor := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(textOf(node, source)), ""), " ", "-")
			if repeats[anchor]++; repeats[anchor] > 1 {
				anchor += "-" + strconv.Itoa(repeats[anchor]-1)
			}
			page.anchors = append(page.anchors, anchor)
		case *ast.CodeSpan:
			page.code = append(page.code, strings.ReplaceAll(textOf(node, source), "\n", " "))
		case *ast.FencedCodeBlock:
			if string(node.Language(source)) == "sh" {
				script := strings.ReplaceAll(string(node.Lines().Value(source)), "\\\n", " ")
				page.code = append(page.code, strings.Split(script, "\n")...)
			}
		}
	})
	return page
}

func eachNode(node ast.Node, visit func(ast.Node)) {
	visit(node)
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		eachNode(child, visit)
	}
}

func textOf(node ast.Node, source []byte) string {
	var all []byte
	eachNode(node, func(node ast.Node) {
		if part, ok := node.(*ast.Text); ok {
			all = append(all, part.Value(source)...)
		}
	})
	return string(all)
}

// sourceFiles lists the files under dir whose paths match, without what builds leave in a checkout.
func sourceFiles(t *testing.T, dir, pattern string) []string {
	t.Helper()
	var names []string
	wanted := regexp.MustCompile(pattern)
	require.NoError(t, fs.WalkDir(checkout, dir, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", ".toolchain", "bin", "build", "dist", "target", "testdata", "vendor"}, entry.Name()):
			return fs.SkipDir
		case entry.Type().IsRegular() && wanted.MatchString(name):
			names = append(names, name)
		}
		return nil
	}))
	require.NotEmpty(t, names)
	return names
}

func readDocPages(t *testing.T) map[string]docPage {
	t.Helper()
	pages := map[string]docPage{}
	for _, name := range sourceFiles(t, ".", `\.md$`) {
		pages[name] = readDocPage(t, name)
	}
	return pages
}

// eachDocCode visits the code of the user's manual.
func eachDocCode(t *testing.T, visit func(page, code string)) {
	t.Helper()
	for name, page := range readDocPages(t) {
		if strings.HasPrefix(name, "scripts/") { // these describe other programs
			continue
		}
		for _, code := range page.code {
			if name != "CHANGELOG.md" || !slices.ContainsFunc(retiredNames, func(gone string) bool { return strings.Contains(code, gone) }) {
				visit(name, code)
			}
		}
	}
}

func TestDocsLinksResolve(t *testing.T) {
	pages := readDocPages(t)
	check := func(from, base, link string) {
		target, err := url.Parse(link)
		if !assert.NoError(t, err, from) || target.IsAbs() {
			return
		}
		file := from
		if target.Path != "" {
			file = path.Join(base, target.Path)
		}
		if _, err := fs.Stat(checkout, file); err != nil {
			t.Errorf("%s links to %s, which does not exist", from, link)
		} else if target.Fragment != "" && !slices.Contains(pages[file].anchors, target.Fragment) {
			t.Errorf("%s links to %s, which has no such heading", from, link)
		}
	}
	for name, page := range pages {
		for _, link := range page.links {
			check(name, path.Dir(name), link)
		}
	}

	mention := regexp.MustCompile(`\bdocs/[\w-]+\.md(#[\w-]+)?`)
	for _, name := range sourceFiles(t, ".", `(\.(go|cuh?|h|html|json|proto|service|sh|toml|ya?ml)|file)$`) {
		source, err := fs.ReadFile(checkout, name)
		require.NoError(t, err)
		for _, link := range mention.FindAllString(string(source), -1) {
			check(name, ".", link)
		}
	}
}

// The pages on kiln's insides name files and packages by the ends of their paths.
func TestDocsNameRealSourceFiles(t *testing.T) {
	paths := "/" + strings.Join(sourceFiles(t, ".", `\.(go|cuh?|h)$`), "/\n/") + "/"
	source := regexp.MustCompile(`^[\w/]+(/\w+|\.(go|cuh?|h))$`)
	for _, name := range []string{"docs/design.md", "docs/kernels.md"} {
		for _, code := range readDocPage(t, name).code {
			if source.MatchString(code) && !strings.Contains(paths, "/"+code+"/") {
				t.Errorf("%s names %s, which does not exist", name, code)
			}
		}
	}
}

func TestDocsNameRealCommandsAndFlags(t *testing.T) {
	root := newRootCommand()
	root.InitDefaultCompletionCmd()
	root.InitDefaultVersionFlag()
	commands := []*cobra.Command{root}
	for i := 0; i < len(commands); i++ {
		commands[i].InitDefaultHelpFlag()
		commands = append(commands, commands[i].Commands()...)
	}
	takes := func(cmd *cobra.Command, flag string) bool {
		if long, ok := strings.CutPrefix(flag, "--"); ok {
			return cmd.Flag(long) != nil
		}
		return cmd.Flags().ShorthandLookup(flag[1:]) != nil
	}

	call := regexp.MustCompile(`^(?:[A-Z_]+=\S+ |sudo )*(?:bin/)?kiln ([^#|&;]*)`)
	subcommand := regexp.MustCompile(`^[a-z][\w-]*$`)
	anyFlag := regexp.MustCompile(`^(--[a-z][a-z0-9-]*[a-z0-9]|-[a-z])(?:$|[=,])`)
	flagsOf := func(words []string) (flags []string) {
		for _, word := range words {
			if match := anyFlag.FindStringSubmatch(word); match != nil {
				flags = append(flags, match[1])
			}
		}
		return flags
	}
	notCalls := []string{"kiln derived key", "kiln derive step", "kiln insecure development key: "} // constants of the keys' formats
	eachDocCode(t, func(page, code string) {
		if match := call.FindStringSubmatch(code); match != nil && !slices.Contains(notCalls, code) {
			words := strings.Fields(match[1])
			cmd := root
			for len(words) > 0 && cmd.HasSubCommands() && subcommand.MatchString(words[0]) {
				at := slices.IndexFunc(cmd.Commands(), func(sub *cobra.Command) bool { return sub.Name() == words[0] })
				if at < 0 {
					t.Errorf("%s: %q: %s has no command %s", page, code, cmd.CommandPath(), words[0])
					return
				}
				cmd, words = cmd.Commands()[at], words[1:]
			}
			for _, flag := range flagsOf(words) {
				// "kiln bench --addr" stands for the commands under it.
				if !takes(cmd, flag) && !slices.ContainsFunc(cmd.Commands(), func(sub *cobra.Command) bool { return takes(sub, flag) }) {
					t.Errorf("%s: %q: %s has no flag %s", page, code, cmd.CommandPath(), flag)
				}
			}
			return
		}
		words := strings.Fields(code)
		startsWithCommand := len(words) > 0 && slices.ContainsFunc(commands[1:], func(cmd *cobra.Command) bool { return cmd.Name() == words[0] })
		if !startsWithCommand && !strings.HasPrefix(code, "--") {
			return
		}
		for _, flag := range flagsOf(words) {
			if !slices.Contains(foreignFlags, flag) && !slices.ContainsFunc(commands, func(cmd *cobra.Command) bool { return takes(cmd, flag) }) {
				t.Errorf("%s: %q: no command has the flag %s", page, code, flag)
			}
		}
	})
}

func TestDocsNameRealSettings(t *testing.T) {
	var keys, sections []string
	for _, setting := range config.Defaults().Settings() {
		section, _, _ := strings.Cut(setting.Key, ".")
		keys, sections = append(keys, setting.Key), append(sections, section)
	}
	setting := regexp.MustCompile(`^((?:scheduler|` + strings.Join(sections, "|") + `)\.[a-z_]+)(?:$| =)`)
	eachDocCode(t, func(page, code string) {
		match := setting.FindStringSubmatch(code)
		if match == nil || slices.Contains(keys, match[1]) || slices.Contains([]string{".go", ".md", ".rs"}, path.Ext(match[1])) {
			return
		}
		_, err := config.Parse(page, []byte(match[1]+" = 1"), nil) // cuzk's other keys draw only a warning
		assert.NoError(t, err)
	})
}

// The daemon gives some metrics only with a card or a fallback, so the names come from its source.
func TestDocsNameRealMetrics(t *testing.T) {
	var source strings.Builder
	for _, name := range sourceFiles(t, "daemon", `\.go$`) {
		if !strings.HasSuffix(name, "_test.go") {
			content, err := fs.ReadFile(checkout, name)
			require.NoError(t, err)
			source.Write(content)
		}
	}
	metric := regexp.MustCompile(`\b(kiln_\w*)(?:\{([\w,]+)\}(\w*))?(\.\w)?`)
	notMetrics := []string{"kiln_cache"} // the container's volume
	eachDocCode(t, func(page, code string) {
		for _, match := range metric.FindAllStringSubmatch(code, -1) {
			if match[4] != "" || match[1] == "kiln_" || slices.Contains(notMetrics, match[1]) { // a file, a field in C, or a pattern
				continue
			}
			for choice := range strings.SplitSeq(match[2], ",") {
				name := match[1] + choice + match[3]
				sensor := strings.TrimPrefix(name, "kiln_gpu_")
				if !strings.Contains(source.String(), strconv.Quote(name)) && !strings.Contains(source.String(), strconv.Quote(sensor)) {
					t.Errorf("%s: the daemon has no metric %s", page, name)
				}
			}
		}
	})
}
