package main

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/streambed/streambed/protocol"
)

// A backend is one way to reach a store. Each has a file of its own.
type backend struct {
	// flag says where the store is. STREAMBED_ and its name in capitals is the variable for its default.
	flag, usage string
	// prepare adds any other flags that the backend needs.
	prepare func(*console, *pflag.FlagSet) opener
}

type opener func(ctx context.Context, where string) (protocol.Store, error)

var backends = []backend{dirBackend, serverBackend, postgresBackend}

func (b *backend) variable() string { return "STREAMBED_" + strings.ToUpper(b.flag) }

func (b *backend) addFlag(cmd *cobra.Command, usage string) {
	cmd.Flags().String(b.flag, "", usage+" (default $"+b.variable()+")")
}

// A storeFunc is a command that works on a store.
type storeFunc func(ctx context.Context, store protocol.Store, args []string) error

// onStore gives cmd the flags that name a store, and makes it call f with that store open.
func (c *console) onStore(cmd *cobra.Command, f storeFunc) *cobra.Command {
	c.addJSONFlag(cmd)
	openers := map[string]opener{}
	for _, b := range backends {
		b.addFlag(cmd, b.usage)
		openers[b.flag] = b.prepare(c, cmd.Flags())
	}
	timeout := cmd.Flags().Duration("timeout", 0, "give up after this `duration`, such as 30s (default never)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		flag, where, err := chooseBackend(cmd.Flags(), backends...)
		if err != nil {
			return err
		}
		ctx := cmd.Context()
		if *timeout != 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, *timeout)
			defer cancel()
		}
		store, err := openers[flag](ctx, where)
		if err == nil {
			err = f(ctx, store, args)
			if closeErr := store.Close(); !errors.Is(err, closeErr) {
				err = errors.Join(err, closeErr)
			}
		}
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil {
			return exitUnavailable.errorf("gave up after --timeout %v: %w", *timeout, err)
		}
		return err
	}
	return cmd
}

// chooseBackend goes by the environment only if no flag names a store.
func chooseBackend(flags *pflag.FlagSet, among ...backend) (flag, where string, err error) {
	var all, named, set []string
	for _, b := range among {
		if all = append(all, "--"+b.flag); flags.Changed(b.flag) {
			named, flag, where = append(named, "--"+b.flag), b.flag, flags.Lookup(b.flag).Value.String()
		} else if value := os.Getenv(b.variable()); value != "" && named == nil {
			set, flag, where = append(set, b.variable()), b.flag, value
		}
	}
	switch {
	case len(named) > 1:
		err = exitUsage.errorf("%s each name a store; give one", strings.Join(named, " and "))
	case named == nil && len(set) > 1:
		err = exitUsage.errorf("%s are both set; choose with %s", strings.Join(set, " and "), strings.Join(all, " or "))
	case where == "":
		err = exitUsage.errorf("name a store with %s", strings.Join(all, " or "))
	}
	return flag, where, err
}
