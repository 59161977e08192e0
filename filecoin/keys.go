package filecoin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/filecoin-project/go-state-types/abi"

	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/circuits"
	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
	"github.com/kilnzk/kiln/internal/sys/relay"
	"github.com/kilnzk/kiln/synth"
)

// KeyInfo says where a key comes from, and so whether its proofs can be trusted.
type KeyInfo struct {
	// Insecure marks a development key, under which anyone can forge proofs.
	Insecure bool
	// Published marks Filecoin's own key, the only one whose proofs the network takes.
	Published bool
}

// A KeyTag describes a prover's key. It is the value of [engine.KeyStatus.Tag] and of
// [engine.Event.KeyTag].
type KeyTag struct {
	Kind Kind
	Size abi.SectorSize
	KeyInfo
}

// A keyStore finds the circuits' keys. It is safe for concurrent use.
type keyStore struct {
	dir                           string
	development, allowUnpublished bool
	log                           relay.Log

	circuits        memo[synth.Circuit]
	developmentKeys memo[groth16.ProvingKey]
	verifyingKeys   memo[verifyingKey]
	srs             memo[referenceString]
}

type verifyingKey struct {
	*groth16.VerifyingKey
	info KeyInfo
}

func newKeyStore(cfg Config) (*keyStore, error) {
	if cfg.PublishedKeysOnly && (cfg.InsecureDevelopmentKeys || cfg.AllowUnpublishedKeys) {
		return nil, errors.New("PublishedKeysOnly is set, and so is an option that takes other keys: ask for one or the other")
	}
	return &keyStore{
		dir:              cmp.Or(cfg.KeyDir, params.DefaultDir()),
		development:      cfg.InsecureDevelopmentKeys,
		allowUnpublished: cfg.AllowUnpublishedKeys,
		log:              relay.NewLog(cfg.Engine.Logger),
	}, nil
}

// files returns the paths that a key is read from, which are none if keys are made in memory.
func (s *keyStore) files(paths ...string) []string {
	if s.development {
		return nil
	}
	return paths
}

// forget drops all that is kept for a circuit.
func (s *keyStore) forget(c fil.Circuit) {
	s.circuits.forget(c)
	s.developmentKeys.forget(c)
	s.verifyingKeys.forget(c)
	if c.Kind == fil.PoRep {
		s.srs.forget(everyCircuit)
	}
}

// circuit returns a compiled circuit, which is kept for later calls.
func (s *keyStore) circuit(ctx context.Context, c fil.Circuit) (*synth.Circuit, error) {
	return s.circuits.get(ctx, c, func() (*synth.Circuit, error) { return circuits.Compile(c) })
}

// openProvingKey returns a circuit and its key, having read none of the key's points
// unless the file must be hashed to check it against the published digest.
func (s *keyStore) openProvingKey(ctx context.Context, c fil.Circuit) (*synth.Circuit, *groth16.ProvingKey, KeyInfo, error) {
	path := filepath.Join(s.dir, c.ParamsFile())
	if !s.development && isMissing(path) { // checked first, since compiling takes seconds
		return nil, nil, KeyInfo{}, missingKey(c, path)
	}
	circuit, err := s.circuit(ctx, c)
	if err != nil {
		return nil, nil, KeyInfo{}, err
	}
	if s.development {
		key, err := s.developmentKey(ctx, c)
		return circuit, key, KeyInfo{Insecure: true}, err
	}
	key, err := groth16.OpenProvingKey(path, circuit)
	if err != nil {
		return nil, nil, KeyInfo{}, err
	}
	info, err := s.checkOrigin(ctx, c, path)
	return circuit, key, info, err
}

func (s *keyStore) developmentKey(ctx context.Context, c fil.Circuit) (*groth16.ProvingKey, error) {
	return s.developmentKeys.get(ctx, c, func() (*groth16.ProvingKey, error) {
		circuit, err := s.circuit(ctx, c)
		if err != nil {
			return nil, err
		}
		return groth16.DevelopmentKey(ctx, circuit)
	})
}

func (s *keyStore) verifyingKey(ctx context.Context, c fil.Circuit) (*verifyingKey, error) {
	return s.verifyingKeys.get(ctx, c, func() (*verifyingKey, error) {
		defer s.log.Settle() // a verifier has no Close to do it, and its program may be about to exit
		key, err := s.openVerifyingKey(ctx, c)
		if err == nil && key.info.Insecure { // the engine does this for proving keys
			s.log.Warn("verifying with an insecure development key: anyone can forge its proofs", "circuit", c.ID())
		}
		return key, s.explainKeyError(markShortage(err), c, c.VerifyingKeyFile())
	}, s.files(filepath.Join(s.dir, c.VerifyingKeyFile()), filepath.Join(s.dir, c.ParamsFile()))...)
}

// openVerifyingKey returns the key in the circuit's .vk file or, failing that, the one
// at the head of its .params file.
func (s *keyStore) openVerifyingKey(ctx context.Context, c fil.Circuit) (*verifyingKey, error) {
	if s.development {
		key, err := s.developmentKey(ctx, c)
		if err != nil {
			return nil, err
		}
		return &verifyingKey{key.VerifyingKey(), KeyInfo{Insecure: true}}, nil
	}
	path := filepath.Join(s.dir, c.VerifyingKeyFile())
	if isMissing(path) {
		proving := filepath.Join(s.dir, c.ParamsFile())
		if isMissing(proving) {
			return nil, missingKey(c, path)
		}
		path = proving
	}
	key, err := groth16.ReadVerifyingKey(path)
	if err != nil {
		return nil, err
	}
	if want := c.Inputs() - 1; key.Inputs() != want {
		return nil, snark.BlameKey(path, fmt.Errorf("it takes %d public inputs and %v has %d, so it is another circuit's key: replace the file",
			key.Inputs(), c, want))
	}
	info, err := s.checkOrigin(ctx, c, path)
	return &verifyingKey{key, info}, err
}

// checkOrigin decides whether a key file or the SRS may be used. A damaged copy of a published key
// never may. c is the circuit that needs it.
func (s *keyStore) checkOrigin(ctx context.Context, c fil.Circuit, path string) (KeyInfo, error) {
	announced := false
	origin, err := params.Identify(ctx, path, params.Remembered, func(done, total int64) {
		if !announced && done < total {
			announced = true
			s.log.Info("checking the key's digest, once for this file", "circuit", c.ID(), "key", path)
		}
	})
	switch {
	case origin == "":
		return KeyInfo{}, err
	case origin != params.Published && !s.allowUnpublished:
		return KeyInfo{}, fmt.Errorf("%w; for a real network, get Filecoin's with `%s`; for a test, allow unpublished keys", err, params.MendCommand(s.dir, c))
	case origin == params.Unpublished || origin == params.Insecure && filepath.Base(path) == params.SRSFile:
		s.log.Warn("this is not the key that Filecoin published: the network rejects its proofs", "circuit", c.ID(), "reason", err.Error())
		s.log.Settle()
	}
	return KeyInfo{Insecure: origin == params.Insecure, Published: origin == params.Published}, nil
}

// explainKeyError is params.Suspect for an error that may come from one of the folder's files.
func (s *keyStore) explainKeyError(err error, c fil.Circuit, name string) error {
	if s.development {
		return err
	}
	return params.Suspect(err, c, filepath.Join(s.dir, name))
}

// markShortage marks a lack of host memory or descriptors as engine.ErrHostShortage, as the engine does
// for proving keys.
func markShortage(err error) error {
	if hostmem.IsShortage(err) {
		return hostmem.Shortage{Cause: err}
	}
	return err
}

func isMissing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) // a file was named for the folder
}

func missingKey(c fil.Circuit, path string) error {
	if err := params.CheckLink(path); err != nil {
		return fmt.Errorf("%w: the key for %v: %w: %w; mount its disk or correct the link", groth16.ErrBadKey, c, fs.ErrNotExist, err)
	}
	return fmt.Errorf("%w: no key for %v: %s: %w; name the folder that has it, fetch it with `%s`, or make a test key with `kiln setup`",
		groth16.ErrBadKey, c, path, fs.ErrNotExist, params.FetchCommand(filepath.Dir(path), c.Size))
}
