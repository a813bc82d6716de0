package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

type truncatedJSON struct {
	namedJSON
	Truncated int64 `json:"truncated"`
	Base      int64 `json:"base"`
	End       int64 `json:"end"`
}

func truncateCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "truncate [NAME] (--before OFFSET | --keep N)",
		Short: "Remove a stream's oldest records",
		Long: `Remove a stream's oldest records. Offsets do not change. It asks first.

Records that a run's History has pinned are hidden from readers, but stay on disk
for its replays. It refuses, unless forced, to pass a run that is still reading.`,
		Example: `  streambed truncate orders --keep 1000
  streambed truncate -w chat-42 --before 5000 --yes`,
	}
	before := addCountFlag(cmd, "before", "", 0, "remove the records below this `offset`")
	keep := addCountFlag(cmd, "keep", "", 0, "remove all but the newest `N` records")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if cmd.Flags().Changed("before") == cmd.Flags().Changed("keep") {
			return exitUsage.errorf("say how much to remove, with either --before OFFSET or --keep N")
		}
		return nil
	}
	g := addGuard(c, cmd, "remove even records that a running workflow has yet to read")
	return c.onStream(cmd, func(ctx context.Context, store protocol.Store, info streambed.Info) (err error) {
		if info, err = store.Describe(ctx, info.ID); err != nil {
			return err
		}
		upTo := *before
		if cmd.Flags().Changed("keep") {
			upTo = info.End - *keep
		}
		if upTo > info.End {
			return fmt.Errorf("%w; --keep 0 removes every record", &streambed.BeyondEndError{Offset: upTo, End: info.End})
		}
		return g.truncate(ctx, store, &info, max(upTo, info.Base))
	})
}

func (g *guard) truncate(ctx context.Context, store protocol.Store, info *streambed.Info, upTo int64) error {
	result := truncatedJSON{namedJSON{info.ID, info.Name}, upTo - info.Base, upTo, info.End}
	if result.Truncated == 0 {
		g.result(result, "Nothing to remove: %s has %s.", subject(info.Name), offsets(info.Base, info.End))
		return nil
	}
	what := fmt.Sprintf("%s (%s) from %s", count(result.Truncated, "record"), offsets(info.Base, upTo), subject(info.Name))
	pinned := false
	err := g.allow(ctx, store, info.ID, "remove "+what, func(in *streambed.Inspection) (harms []string) {
		for _, pin := range in.Pins {
			pinned = pinned || (pin.From < upTo && (pin.Live || pin.To > info.Base))
			if pin.Live && pin.To < upTo {
				harms = append(harms, fmt.Sprintf("run %s is reading, and could miss records; --before %d is as far as it has been shown", shellWord(pin.Run), pin.To))
			}
		}
		return harms
	})
	if err == nil {
		err = store.Truncate(ctx, info.ID, upTo)
	}
	if err != nil {
		return err
	}
	g.result(result, "Removed %s, which leaves %s.", what, count(info.End-upTo, "record"))
	if pinned {
		g.notef("Pinned records stay on disk until their run's History is gone; 'streambed describe' lists the pins.")
	}
	return g.reclaim(ctx, store)
}
