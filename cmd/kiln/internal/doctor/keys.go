package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/snark/keys"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/sys/plain"
)

func (e *examination) keyPath(c fil.Circuit) string {
	return filepath.Join(e.config.KeyDir, c.ParamsFile())
}

func (e *examination) fetchRemedy(size fil.SectorSize) string {
	return fmt.Sprintf("Fetch the published key with `%s`.", params.FetchCommand(e.config.KeyDir, size))
}

func (e *examination) mendRemedy(c fil.Circuit) string {
	return fmt.Sprintf("Put the published key in its place with `%s`.", params.MendCommand(e.config.KeyDir, c))
}

// findKeys returns the circuits whose keys the daemon would try to load.
func (e *examination) findKeys(ctx context.Context) (usable []fil.Circuit) {
	const relink = "Mount the disk that it points to, or correct the link."
	e.topic = "Keys in " + e.config.KeyDir
	if err := params.CheckLink(e.config.KeyDir); err != nil {
		e.note(Problem, relink, "%s", e.unlessForStrangers(err, "the folder, or one above it, is a link to nothing"))
		return nil
	}
	present := 0
	for _, c := range fil.Circuits() {
		info, err := os.Stat(e.keyPath(c))
		switch broken := params.CheckLink(e.keyPath(c)); {
		case err == nil:
			present++
			if e.checkOrigin(ctx, c, bytesize.Format(info.Size())) {
				usable = append(usable, c)
			}
		case broken != nil:
			present++
			e.note(Problem, relink, "%s: %s", c.ID(), e.unlessForStrangers(broken, "the key is a link to nothing"))
		case !errors.Is(err, fs.ErrNotExist):
			e.note(Problem, "Let the daemon's user read the folder, or correct srs.param_cache.", "%v", err)
			return usable
		case slices.Contains(e.config.Preload, c):
			e.note(Problem, e.fetchRemedy(c.Size), "%s is in srs.preload, and %s is missing", c.ID(), c.ParamsFile())
		}
	}
	if present == 0 {
		e.note(Problem, e.noKeyRemedy(), "there is no key")
	}
	return usable
}

// noKeyRemedy looks in a node's key folder, which is not the daemon's default.
func (e *examination) noKeyRemedy() string {
	for _, c := range fil.Circuits() {
		if _, err := os.Stat(filepath.Join(params.DefaultDir(), c.ParamsFile())); err == nil {
			return absolute(params.DefaultDir()) + " has keys: set srs.param_cache or --params to it."
		}
	}
	return "Set srs.param_cache or --params to the folder with the v28-*.params files. " + e.fetchRemedy(fil.Size32GiB)
}

func (e *examination) checkOrigin(ctx context.Context, c fil.Circuit, size string) (usable bool) {
	switch origin, err := params.Identify(ctx, e.keyPath(c), params.Head, nil); {
	case err == nil:
		e.ok("%s: %s, from Filecoin's setup", c.ID(), size)
	case errors.Is(err, fs.ErrPermission):
		e.note(Problem, "Let the daemon's user read the file.", "%s: %v", c.ID(), err)
		return false
	case origin == "":
		e.note(Problem, e.mendRemedy(c), "%s: %v", c.ID(), err)
		return false
	case e.config.AllowUnpublished:
		e.note(Warning, e.mendRemedy(c), "%s: %s, not from Filecoin's setup, so the network rejects its proofs", c.ID(), size)
	default:
		e.note(Problem, e.mendRemedy(c)+" For a test, pass --allow-unpublished-keys.",
			"%s: %s, not from Filecoin's setup, so the daemon refuses it", c.ID(), size)
		return false
	}
	return true
}

// checkDerived says in which form the cards would use a key, and returns it in that form.
func (e *examination) checkDerived(ctx context.Context, c fil.Circuit, plainKey *keys.ProvingKey) *keys.ProvingKey {
	if e.config.PlainKeys {
		e.ok("%s: the plain key, as srs.plain_keys asks", c.ID())
		return plainKey
	}
	command := fmt.Sprintf("`kiln params derive --type %v --sector-size %v --params %s`", c.Kind, c.Size, plain.ShellWord(e.config.KeyDir))
	key, err := plainKey.PreferDerived(ctx)
	switch {
	case err != nil:
		e.note(Problem, "Remove the file and run "+command+", or set srs.plain_keys.", "%s: %v", c.ID(), err)
		return plainKey
	case key.Form() == snark.Derived:
		e.ok("%s: a derived key of %s", c.ID(), bytesize.Format(key.DerivedSize()))
	default:
		e.ok("%s: no derived key; proofs are faster after %s", c.ID(), command)
	}
	return key
}
