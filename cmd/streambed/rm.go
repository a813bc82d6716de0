package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/catalog"
	"github.com/streambed/streambed/protocol"
)

func rmCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use: "rm [NAME]", Aliases: []string{"delete"},
		Short: "Delete a stream",
		Long: `Delete a stream and all its records. It asks first.

It refuses, unless forced, if a run's History has pinned some of the stream, if
a task is unsettled, or if the workflow or activity may still be running.

A served store takes the bytes off its disk within an hour; 'erase' does so now.`,
		Example: `  streambed rm orders
  streambed rm -w chat-42 -r 0198c2b1-6f0e-7a4d-9d55-3f2f0c1e8a77 --yes`,
	}
	g := addGuard(c, cmd, "delete even what a workflow needs, which can then not replay")
	return c.onStream(cmd, func(ctx context.Context, store protocol.Store, info streambed.Info) error {
		what := subject(info.Name)
		if !catalog.IsDamaged(&info) {
			what += " with its " + count(info.End-info.Base, "record")
		}
		if err := g.allow(ctx, store, info.ID, "delete "+what, harmOfDeleting); err != nil {
			return err
		}
		if err := store.Delete(ctx, info.ID); err != nil {
			return err
		}
		c.result(namedJSON{info.ID, info.Name}, "Deleted %s.", what)
		if outlivesDeletion(&info) {
			c.notef("A workflow has read it, so it stays, closed and empty, for as long as that History. 'streambed erase' removes it now.")
		}
		return c.reclaim(ctx, store)
	})
}

func outlivesDeletion(info *streambed.Info) bool {
	return info.Name.Owner == streambed.OwnerNone && info.OtherPins > 0
}

func harmOfDeleting(in *streambed.Inspection) (harms []string) {
	if len(in.Pins) > 0 {
		runs := "run " + shellWord(in.Pins[0].Run) + " has"
		if len(in.Pins) > 1 {
			runs = "run " + shellWord(in.Pins[0].Run) + " and others have"
		}
		harms = append(harms, runs+" pinned records, and would fail to replay without them")
	}
	if n := len(in.Info.Stages); n > 0 {
		harms = append(harms, fmt.Sprintf("it has %s, which Temporal may have accepted", count(int64(n), "unsettled task")))
	}
	if name := in.Info.Name; name.Owner != streambed.OwnerNone && name.Run != "" && in.Info.Closed == "" {
		harms = append(harms, "it is open, so its owner may still be running")
	}
	return harms
}
