package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// maxDescribed is how much of a list describe shows to a person.
const maxDescribed = 20

func describeCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "describe [NAME]",
		Short: "Show a stream's offsets, topics, producers, pins and unsettled stages",
		Long: `Show where a stream stands: its offsets, topics, size, producers, pins and
unsettled stages.

A pin is a range that stays on disk, even when truncated, because a run's History
can replay over it. An unsettled stage is a Workflow Task that a worker has yet
to commit or drop.`,
		Example: `  streambed describe orders
  streambed describe -w chat-42 --json | jq .pins`,
	}
	brief := cmd.Flags().Bool("brief", false, "leave out the topics and size, which take a read of the whole stream")
	return c.onStream(cmd, func(ctx context.Context, store protocol.Store, info streambed.Info) error {
		var in streambed.Inspection
		req := streambed.InspectRequest{Stream: info.ID, Contents: !*brief}
		err := c.withProgress(func() string { return "Reading topics and size; --brief skips this" }, func() (err error) {
			in, err = store.Inspect(ctx, req)
			return err
		})
		if isDamage(err) && req.Contents {
			// The stream's state may be sound, and worth showing before the error.
			req.Contents = false
			in, _ = store.Inspect(ctx, req)
		}
		switch {
		case in.Info.ID != info.ID:
		case c.json:
			c.printJSON(inspectionJSONOf(store.ID(), &in, req.Contents))
		default:
			c.describe(store.ID(), &in, req.Contents)
		}
		return err
	})
}

func (c *console) describe(store streambed.StoreID, in *streambed.Inspection, withContents bool) {
	info := &in.Info
	c.field("Stream", info.Name.String())
	c.field("Id", fmt.Sprintf("%s, in store %s", info.ID, store))
	c.field("State", stateOf(info))
	c.field("Created", moment(info.Created))
	if info.Closed != "" {
		c.field("Closed", moment(info.ClosedAt))
	}
	if !in.Newest.IsZero() {
		c.field("Last record", moment(in.Newest))
	}
	c.field("Offsets", fmt.Sprintf("base %d, end %d (%s)", info.Base, info.End, count(info.End-info.Base, "record")))
	c.field("Cursor", info.Latest.String())
	c.field("Keeps", describePolicy(info.Policy))
	if idle := info.Expiry.Idle; idle > 0 {
		c.field("Expires", "when idle for "+idle.String())
	} else if !info.Expiry.At.IsZero() {
		c.field("Expires", moment(info.Expiry.At))
	}
	if info.ContentType != "" {
		c.field("Content", info.ContentType)
	}
	if withContents {
		stored := size(in.Contents.StoredBytes)
		if hidden := in.Contents.TruncatedBytes; hidden > 0 {
			stored += fmt.Sprintf(", of which %s is truncated, and pinned or not yet reclaimed", size(hidden))
		}
		c.field("Stored", stored)
		listField(c, "Topics", in.Contents.Topics, in.Contents.MoreTopics, shellWord)
	}
	listField(c, "Producers", in.Producers, in.MoreProducers, func(p streambed.InspectedProducer) string {
		if p.Ended != "" {
			return fmt.Sprintf("%s, attempt %d, %s", shellWord(p.ID), p.Attempt, p.Ended)
		}
		return fmt.Sprintf("%s, attempt %d, next sequence %d", shellWord(p.ID), p.Attempt, p.Next)
	})
	if info.OpenWork > 0 {
		c.field("Open work", fmt.Sprintf("%d with no outcome yet", info.OpenWork))
	}
	if info.Run != "" {
		c.field("Live run", fmt.Sprintf("%s, from offset %d", shellWord(info.Run), info.RunFrom))
	}
	listField(c, "Pins", in.Pins, in.MorePins, describePin)
	listField(c, "Unsettled", info.Stages, false, func(task streambed.Task) string {
		return fmt.Sprintf("the task of run %s that started at event %d, staged %s", shellWord(task.Run), task.Started, moment(task.Staged))
	})
}

func (c *console) field(label, value string) { c.linef("%-12s %s", label, value) }

func listField[T any](c *console, label string, items []T, more bool, describe func(T) string) {
	if len(items) == 0 {
		c.field(label, "none")
	}
	for _, item := range items[:min(len(items), maxDescribed)] {
		c.field(label, describe(item))
		label = ""
	}
	if more {
		c.field("", fmt.Sprintf("and more; --json shows the first %d", len(items)))
	} else if len(items) > maxDescribed {
		c.field("", fmt.Sprintf("and %d more, which --json shows", len(items)-maxDescribed))
	}
}

func describePin(pin streambed.Pin) string {
	if pin.Live && pin.Home != (streambed.StreamID{}) {
		return fmt.Sprintf("run %s of another workflow is reading: it keeps all from offset %d", shellWord(pin.Run), pin.From)
	}
	if pin.Live {
		return fmt.Sprintf("run %s is reading: it keeps all from offset %d, and has been shown %s", shellWord(pin.Run), pin.From, offsets(pin.From, pin.To))
	}
	return fmt.Sprintf("run %s keeps %s", shellWord(pin.Run), offsets(pin.From, pin.To))
}

func describePolicy(policy streambed.Policy) string {
	var limits []string
	if policy.MaxRecords > 0 {
		limits = append(limits, count(policy.MaxRecords, "record"))
	}
	if policy.MaxBytes > 0 {
		limits = append(limits, size(policy.MaxBytes))
	}
	if policy.MaxAge > 0 {
		limits = append(limits, policy.MaxAge.String())
	}
	if limits == nil {
		return "all records"
	}
	return "at most the newest " + strings.Join(limits, ", ")
}
