package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// A guard stands before a command that destroys records.
type guard struct {
	*console
	yes, force bool
}

func addGuard(c *console, cmd *cobra.Command, forceUsage string) *guard {
	g := &guard{console: c}
	cmd.Flags().BoolVarP(&g.yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&g.force, "force", false, forceUsage)
	return g
}

// allow returns nil once the action is confirmed, and either harms no workflow or is forced.
func (g *guard) allow(ctx context.Context, store protocol.Store, stream streambed.StreamID, action string, harm func(*streambed.Inspection) []string) error {
	check := func() (harms []string, _ error) {
		in, err := store.Inspect(ctx, streambed.InspectRequest{Stream: stream})
		switch {
		case isDamage(err):
			harms = []string{"the stream's state is damaged, so there is no telling whether a workflow needs it"}
		case err != nil:
			return nil, err
		default:
			harms = harm(&in)
		}
		if len(harms) > 0 && !g.force {
			return nil, exitRefused.errorf("will not %s:\n  %s\nPass --force to do it all the same.", action, strings.Join(harms, "\n  "))
		}
		return harms, nil
	}
	harms, err := check()
	for _, harm := range harms {
		g.notef("Forced, although %s.", harm)
	}
	if err != nil || g.yes {
		return err
	}
	if err := g.confirm(ctx, action); err != nil {
		return err
	}
	// A run may have begun to read while the question waited.
	_, err = check()
	return err
}

// subject names a stream in a sentence.
func subject(name streambed.Name) string {
	if name.Owner == streambed.OwnerNone {
		return "stream " + name.String()
	}
	return "the stream of " + name.String()
}
