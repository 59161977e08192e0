package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/kilnzk/kiln/internal/cuzk/client"
	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/cuzk/endpoint"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/sys/plain"
)

// remoteFlags say how to reach a daemon.
type remoteFlags struct {
	addr          string
	cert, key, ca string
}

// register adds the flags to cmd and to all its subcommands.
func (f *remoteFlags) register(cmd *cobra.Command) {
	flags := cmd.PersistentFlags()
	flags.StringVarP(&f.addr, "addr", "a", "", "drive the daemon at this `address`: host:port or unix:///path")
	flags.StringVar(&f.cert, "tls-cert", "", "this client's certificate `file`, for a daemon with mutual TLS")
	flags.StringVar(&f.key, "tls-key", "", "key `file` of --tls-cert")
	flags.StringVar(&f.ca, "tls-ca", "", "`file` of the authority that signed the daemon's certificate")
}

// resolve returns --addr, or the daemon's default address, and nil for plaintext.
func (f *remoteFlags) resolve() (address endpoint.Address, secure *tls.Config, err error) {
	if address, err = endpoint.Parse(cmp.Or(f.addr, config.DefaultListen)); err != nil {
		return address, nil, usagef("--addr: %w", err)
	}
	switch {
	case f.cert != "" && f.key != "" && f.ca != "":
		secure, err = endpoint.MutualTLS(f.cert, f.key, f.ca)
	case f.cert != "" || f.key != "" || f.ca != "":
		err = usagef("mutual TLS needs all of --tls-cert, --tls-key and --tls-ca")
	}
	return address, secure, err
}

func (f *remoteFlags) connect() (*client.Client, error) {
	address, secure, err := f.resolve()
	if err != nil {
		return nil, err
	}
	return client.Dial(address, secure)
}

// standalone makes a command that talks to a daemon one of kiln's own. Without --addr, it
// takes the address from the daemon's config.
func standalone(build func(*remoteFlags) *cobra.Command) *cobra.Command {
	f := new(remoteFlags)
	cmd := build(f)
	f.register(cmd)
	cmd.Long = cmd.Short + ".\nWithout --addr, the daemon is the one that the config file describes."
	cmd.Flags().StringP("config", "c", config.DefaultFile, "the daemon's TOML `file`; only the default may be missing")
	work := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if f.addr == "" {
			address, err := config.ListenAddress(configFile(cmd))
			if err != nil {
				return fmt.Errorf("without --addr, the daemon's address comes from its config file: %w", err)
			}
			f.addr = address.String()
		}
		return work(cmd, args)
	}
	return cmd
}

func (f *remoteFlags) command(use, short string, run func(*cobra.Command, *client.Client) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Long: short + ".\nWithout --addr, the daemon is the one at " + config.DefaultListen + ".",
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := f.connect()
			if err != nil {
				return err
			}
			defer client.Close()
			return run(cmd, client)
		},
	}
}

func (f *remoteFlags) metricsCommand() *cobra.Command {
	return f.command("metrics", "Print a daemon's Prometheus metrics", func(cmd *cobra.Command, client *client.Client) error {
		text, err := client.Metrics(cmd.Context())
		if err == nil {
			_, err = io.WriteString(cmd.OutOrStdout(), text)
		}
		return err
	})
}

// A question makes one call to a daemon, and returns the answer and its text for people. The text
// is printed as it is, and only without an error.
type question func(context.Context, *client.Client, *progress) (proto.Message, string, error)

// ask returns a command that prints the answer to a question, as text or as JSON.
func (f *remoteFlags) ask(use, short string, q question) *cobra.Command {
	var output outputFlags
	cmd := f.command(use, short, func(cmd *cobra.Command, client *client.Client) error {
		p := newProgress(cmd)
		answer, text, err := q(cmd.Context(), client, p)
		if p.stop(); err != nil {
			return err
		}
		if output.json {
			return printMessage(cmd, answer)
		}
		_, err = io.WriteString(cmd.OutOrStdout(), text)
		return err
	})
	output.register(cmd)
	return cmd
}

func (f *remoteFlags) preloadCommand() *cobra.Command {
	var id string
	const short = "Have a daemon load a key and try it on each card"
	cmd := f.ask("preload", short, func(ctx context.Context, client *client.Client, p *progress) (proto.Message, string, error) {
		circuit, err := fil.ParseCircuit(id)
		if err != nil {
			return nil, "", usagef("--circuit-id: %w", err)
		}
		p.step("preloading " + circuit.ID())
		resp, err := client.PreloadKey(ctx, circuit.ID())
		if resp.GetAlreadyLoaded() {
			return resp, circuit.ID() + " was already loaded\n", err
		}
		return resp, fmt.Sprintf("%s loaded in %v\n", circuit.ID(), time.Duration(resp.GetLoadTimeMs())*time.Millisecond), err
	})
	cmd.Flags().StringVarP(&id, "circuit-id", "c", "", "the `circuit`, such as porep-32g")
	return cmd
}

func (f *remoteFlags) evictCommand() *cobra.Command {
	var circuit fil.Circuit
	const short = "Have a daemon free a key once no job uses it, and read its files afresh next time"
	cmd := f.ask("evict CIRCUIT", short, func(ctx context.Context, client *client.Client, p *progress) (proto.Message, string, error) {
		p.step("evicting " + circuit.ID())
		resp, err := client.EvictKey(ctx, circuit.ID())
		if !resp.GetWasLoaded() {
			return resp, circuit.ID() + " was not loaded\n", err
		}
		return resp, fmt.Sprintf("%s evicted, which freed %s\n", circuit.ID(), bytesize.Format(int64(resp.GetFreedBytes()))), err
	})
	cmd.Example, cmd.ValidArgsFunction = "  kiln evict porep-32g", completeOne(circuitIDs())
	cmd.Args = cobra.MatchAll(cobra.ExactArgs(1), func(_ *cobra.Command, args []string) error {
		return into(&circuit, fil.ParseCircuit)(args[0])
	})
	return cmd
}

func printMessage(cmd *cobra.Command, message proto.Message) error {
	text, err := protojson.MarshalOptions{UseProtoNames: true, EmitUnpopulated: true}.Marshal(message)
	if err != nil {
		return err
	}
	return printJSON(cmd, json.RawMessage(text))
}

func (f *remoteFlags) reloadCommand() *cobra.Command {
	const short = "Switch a daemon to the installed binary and the current config file, without losing a call"
	return f.ask("reload", short, func(ctx context.Context, client *client.Client, p *progress) (proto.Message, string, error) {
		p.step("reloading")
		resp, err := client.Reload(ctx)
		file := cmp.Or(resp.GetConfigFile(), "no config file, as the daemon started")
		return resp, plain.Sprintf("kiln %s is ready, with %s\n", resp.GetVersion(), file), err
	})
}
