package main

import (
	"cmp"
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
			loaded, err := config.Load(configFile(cmd), nil)
			if err != nil {
				return err
			}
			f.addr = loaded.Listen.String()
		}
		return work(cmd, args)
	}
	return cmd
}

// commands returns the subcommands that only talk to a daemon.
func (f *remoteFlags) commands() []*cobra.Command {
	return []*cobra.Command{f.metricsCommand(), f.preloadCommand()}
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

func (f *remoteFlags) preloadCommand() *cobra.Command {
	var id string
	var asJSON bool
	cmd := f.command("preload", "Have a daemon load a key and try it on each card", func(cmd *cobra.Command, client *client.Client) error {
		circuit, err := fil.ParseCircuit(id)
		if err != nil {
			return usagef("--circuit-id: %w", err)
		}
		p := newProgress(cmd)
		p.step("preloading " + circuit.ID())
		resp, err := client.PreloadKey(cmd.Context(), circuit.ID())
		p.stop()
		switch {
		case err != nil:
			return err
		case asJSON:
			return printMessage(cmd, resp)
		case resp.GetAlreadyLoaded():
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s was already loaded\n", circuit.ID())
		default:
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s loaded in %v\n", circuit.ID(), time.Duration(resp.GetLoadTimeMs())*time.Millisecond)
		}
		return err
	})
	cmd.Flags().StringVarP(&id, "circuit-id", "c", "", "the `circuit`, such as porep-32g")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the PreloadSRS answer as JSON")
	return cmd
}

func (f *remoteFlags) evictCommand() *cobra.Command {
	var output outputFlags
	var circuit fil.Circuit
	cmd := f.command("evict CIRCUIT", "Have a daemon free a key once no job uses it, and read its files afresh next time", func(cmd *cobra.Command, client *client.Client) error {
		p := newProgress(cmd)
		p.step("evicting " + circuit.ID())
		resp, err := client.EvictKey(cmd.Context(), circuit.ID())
		switch p.stop(); {
		case err != nil:
			return err
		case output.json:
			return printMessage(cmd, resp)
		case !resp.GetWasLoaded():
			return output.print(cmd, nil, "%s was not loaded", circuit.ID())
		}
		return output.print(cmd, nil, "%s evicted, which freed %s", circuit.ID(), bytesize.Format(int64(resp.GetFreedBytes())))
	})
	cmd.Example, cmd.ValidArgsFunction = "  kiln evict porep-32g", completeOne(circuitIDs())
	cmd.Args = cobra.MatchAll(cobra.ExactArgs(1), func(_ *cobra.Command, args []string) error {
		return into(&circuit, fil.ParseCircuit)(args[0])
	})
	output.register(cmd)
	return cmd
}

func printMessage(cmd *cobra.Command, message proto.Message) error {
	text, err := protojson.MarshalOptions{UseProtoNames: true, EmitUnpopulated: true}.Marshal(message)
	if err != nil {
		return err
	}
	return printJSON(cmd, json.RawMessage(text))
}
