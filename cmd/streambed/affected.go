package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider"
)

func affectedCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "affected",
		Short: "List the workflows that lost records in a restore, and the event to reset each to",
		Long: `List the workflows that read or wrote records which this store has lost: by a restore,
by a failover, or with a store that has been declared lost. Each line has the command
that resets one workflow, which then does again all that is lost.

It reads the Histories of one namespace. A workflow that lost no record is not listed,
and is woken if the store has forgotten what it waits for.

` + temporalHelp,
		Example: "  streambed affected --since 2h --server 127.0.0.1:7070",
		Args:    cobra.NoArgs,
	}
	var since pastTime
	cmd.Flags().Var(&since, "since", "leave out what happened before this `time`, such as 2h or 2027-01-04T09:00:00Z; give one from before the backup")
	var temporal temporalFlags
	temporal.register(cmd.Flags())
	namespaceFlag := cmd.Flags().String("temporal-namespace", "", "Temporal's `namespace`")
	return c.onStore(cmd, func(ctx context.Context, store protocol.Store, _ []string) error {
		temporalClient, namespace, err := temporal.dial(ctx, *namespaceFlag)
		if err != nil {
			return err
		}
		defer temporalClient.Close()
		found := 0
		for w, err := range provider.Affected(ctx, store, temporalClient, provider.AffectedOptions{Namespace: namespace, Since: time.Time(since)}) {
			if err != nil {
				return err
			}
			found++
			c.result(w, "temporal workflow reset --namespace %s --workflow-id %s --run-id %s --event-id %d --reason 'stream records lost'  # %s",
				shellWord(namespace), shellWord(w.ID), shellWord(w.RunID), w.EventID, describeAffected(w))
		}
		c.notef("Workflows of namespace %s that have lost records: %d.", shellWord(namespace), found)
		return nil
	})
}

func describeAffected(w provider.AffectedWorkflow) string {
	switch {
	case !w.Running:
		return "closed"
	case w.CanReplay:
		return "running, with a gap in its stream"
	}
	return "stuck until it is reset"
}

// A pastTime is a flag that takes a time, or how long ago that was.
type pastTime time.Time

func (*pastTime) Type() string { return "time" }

func (m *pastTime) String() string {
	if time.Time(*m).IsZero() {
		return ""
	}
	return time.Time(*m).Format(time.RFC3339)
}

func (m *pastTime) Set(text string) error {
	if ago, err := time.ParseDuration(text); err == nil && ago > 0 {
		*m = pastTime(time.Now().Add(-ago))
		return nil
	}
	at, err := time.Parse(time.RFC3339, text)
	if err != nil || at.After(time.Now()) {
		return fmt.Errorf("give how long ago, such as 90m, or a past time with its zone, such as %s", time.Now().UTC().Format(time.RFC3339))
	}
	*m = pastTime(at)
	return nil
}
