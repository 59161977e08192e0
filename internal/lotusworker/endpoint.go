package lotusworker

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"
)

// An Endpoint is where lotus-miner answers, and the token that it takes.
type Endpoint struct {
	url   *url.URL // without /rpc/v0
	token string
}

// String leaves the token out.
func (e Endpoint) String() string { return e.url.Redacted() }

// errMinerStopped means that a repository is there, and its miner is not running.
var errMinerStopped = errors.New("lotus-miner is not running")

// FindMiner looks where lotus-worker does: in $MINER_API_INFO, or else in the miner's
// repository. An empty repo means $LOTUS_MINER_PATH or ~/.lotusminer. No error quotes a token.
func FindMiner(repo string) (Endpoint, error) {
	for _, name := range []string{"MINER_API_INFO", "STORAGE_API_INFO"} {
		if info := os.Getenv(name); info != "" {
			found, err := ParseEndpoint(strings.TrimPrefix(info, name+"=")) // as api-info prints it
			if err != nil {
				return found, fmt.Errorf("$%s: %w; `lotus-miner auth api-info --perm admin` prints it", name, err)
			}
			return found, nil
		}
	}
	repo = cmp.Or(repo, os.Getenv("LOTUS_MINER_PATH"), os.Getenv("LOTUS_STORAGE_PATH"), "~/.lotusminer")
	if rest, inHome := strings.CutPrefix(repo, "~/"); inHome {
		if home, err := os.UserHomeDir(); err == nil {
			repo = filepath.Join(home, rest)
		}
	}
	token, err := os.ReadFile(filepath.Join(repo, "token"))
	if err != nil {
		return Endpoint{}, fmt.Errorf("no lotus-miner was found: %w; set MINER_API_INFO, or name its repository with --miner-repo", err)
	}
	address, err := os.ReadFile(filepath.Join(repo, "api"))
	if errors.Is(err, fs.ErrNotExist) {
		return Endpoint{}, fmt.Errorf("%w in %s", errMinerStopped, repo)
	} else if err != nil {
		return Endpoint{}, err
	}
	found, err := ParseEndpoint(strings.TrimSpace(string(token)) + ":" + string(address))
	if err != nil {
		return found, fmt.Errorf("the files token and api in %s: %w", repo, err)
	}
	return found, nil
}

// ParseEndpoint reads TOKEN:ADDRESS, where the address is a multiaddress or a URL. Of a list,
// it takes the first, as lotus-worker does.
func ParseEndpoint(info string) (Endpoint, error) {
	info, _, _ = strings.Cut(strings.TrimSpace(info), ",")
	token, address, found := strings.Cut(info, ":")
	if !found || token == "" || strings.HasPrefix(token, "/") || strings.HasPrefix(address, "//") {
		return Endpoint{}, errors.New("there is no token; the form is TOKEN:/ip4/HOST/tcp/PORT/http")
	}
	if parts, err := multiaddr.NewMultiaddr(address); err == nil {
		if network, host, err := manet.DialArgs(parts); err == nil && strings.HasPrefix(network, "tcp") {
			address = "http://" + host
			for _, secure := range []int{multiaddr.P_WSS, multiaddr.P_TLS, multiaddr.P_HTTPS} {
				if _, err := parts.ValueForProtocol(secure); err == nil {
					address = "https://" + host
				}
			}
		}
	}
	parsed, err := url.Parse(address)
	if err == nil {
		parsed.Scheme = map[string]string{"http": "http", "ws": "http", "https": "https", "wss": "https"}[parsed.Scheme]
		parsed.Path = strings.TrimSuffix(strings.TrimSuffix(parsed.Path, "/"), "/rpc/v0")
	}
	if err != nil || parsed.Scheme == "" || parsed.Host == "" {
		return Endpoint{}, errors.New("what follows the token is neither a multiaddress, such as /ip4/HOST/tcp/PORT/http, nor a URL")
	}
	return Endpoint{parsed, token}, nil
}
