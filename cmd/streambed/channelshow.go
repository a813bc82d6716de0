package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/channel"
	"github.com/streambed/streambed/internal/catalog"
	"github.com/streambed/streambed/protocol"
)

type channelJSON struct {
	Name      streambed.Name `json:"name"`
	State     string         `json:"state"`
	Listeners int            `json:"listeners"`
	Retained  int64          `json:"retained"`
}

func channelLsCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Args: cobra.NoArgs,
		Short:   "List channels",
		Long:    "List the channels, in every namespace. The last column is the words that name one to the other commands.",
		Example: "  streambed channel ls --json | jq 'select(.listeners > 100)'",
	}
	return c.onStore(cmd, func(ctx context.Context, store protocol.Store, _ []string) error {
		const columns = "%-10s %10v %10v  %s"
		shown := 0
		for log, err := range catalog.List(ctx, store, streambed.ListRequest{Channels: true}) {
			if err != nil {
				return err
			}
			if shown++; shown == 1 && !c.json {
				c.linef(columns, "STATE", "LISTENERS", "RETAINED", "CHANNEL")
			}
			row := channelJSON{log.Name, stateOf(&log), channel.CountListeners(&log), log.End - log.Base}
			c.result(row, columns, row.State, row.Listeners, row.Retained, channelArguments(log.Name))
		}
		if shown == 0 && !c.json {
			c.notef("No channels.")
		}
		return nil
	})
}

// channelArguments returns the words that name a channel to another command.
func channelArguments(log streambed.Name) string {
	var words []string
	if log.Owner != streambed.OwnerNone {
		log.Run = ""
		words = append(words, arguments(log))
	} else if log.Namespace != defaultNamespace() {
		words = append(words, "--namespace", shellWord(log.Namespace))
	}
	return strings.Join(append(words, arguments(streambed.Name{ID: log.Channel})), " ")
}

func channelDescribeCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "describe NAME",
		Short:   "Show a channel's listeners and latest notification",
		Long:    "Show a channel's listeners and latest notification. A callback's headers and query are never shown.",
		Example: "  streambed channel describe prices\n  streambed channel describe -w chat-42 stream/tokens --json",
	}
	return c.onChannel(cmd, func(ctx context.Context, hub *channel.Hub, address channel.Address) error {
		d, err := hub.Describe(ctx, address)
		if err != nil {
			return err
		} else if c.json {
			d.Listeners = append([]channel.Listener{}, d.Listeners...)
			c.printJSON(d)
			return nil
		}
		c.field("Name", address.Log().String())
		c.field("Kind", kindOf(d.Linked))
		c.field("Retained", count(int64(d.Retained), "notification"))
		c.field("Latest", showNotification(d.Latest))
		listField(c, "Listeners", d.Listeners, false, func(l channel.Listener) string {
			who := fmt.Sprintf("%s %s, run %s", l.Execution.Kind, shellWord(l.Execution.ID), shellWord(l.Execution.Run))
			if l.URL != "" {
				who = l.ID + " to " + l.URL
			}
			if who += fmt.Sprint(", at counter ", l.Accepted); l.LastFailure != "" {
				who += "; the last post failed: " + l.LastFailure
			}
			return who
		})
		return nil
	})
}

func kindOf(linked bool) string { return map[bool]string{false: "independent", true: "linked"}[linked] }

func showNotification(n *channel.Notification) string {
	if n == nil {
		return "none"
	}
	text := fmt.Sprint(n.Counter)
	if len(n.Position) > 0 {
		text += fmt.Sprintf(" at %q", n.Position)
	}
	for _, key := range slices.Sorted(maps.Keys(n.Metadata)) {
		value := n.Metadata[key].Data
		if encoding := n.Metadata[key].Metadata["encoding"]; !strings.HasPrefix(string(encoding), "json/") {
			value = fmt.Appendf(nil, "(%s of %s)", size(int64(len(value))), encoding)
		}
		text += fmt.Sprintf(" %s=%s", shellWord(key), value)
	}
	if n.Closed != "" {
		text += " (the stream is " + string(n.Closed) + ")"
	}
	return text
}

func channelRunCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "run -w ID",
		Short:   "Show the channels of a workflow run",
		Long:    "Show the channels that a workflow run has open, or had when it closed. Name a run that has closed with -r.",
		Example: "  streambed channel run -w chat-42",
	}
	s := addOwnerFlags(cmd)
	cmd.Args = cobra.MatchAll(cobra.NoArgs, func(*cobra.Command, []string) error {
		if s.workflow == "" || s.activity != "" {
			return exitUsage.errorf("name a workflow with -w; an activity subscribes to nothing")
		}
		return refuseEmptyFlags(cmd)
	})
	return c.onStore(cmd, func(ctx context.Context, store protocol.Store, _ []string) error {
		stream, err := s.resolve(ctx, c, store)
		run := cmp.Or(s.run, stream.Run)
		if err == nil && run == "" {
			err = exitNotFound.errorf("the store knows no open run of %s; name one with -r", stream.Name)
		}
		if err != nil {
			return err
		}
		all, err := channel.NewHub(store, nil).DescribeRun(ctx, &stream, run)
		const columns = "%-12s %8v %10v %10v %10v  %s"
		if len(all) > 0 && !c.json {
			c.linef(columns, "KIND", "EVENT", "ACCEPTED", "SCHEDULED", "PENDING", "CHANNEL")
		} else if err == nil && !c.json {
			c.notef("No channels.")
		}
		for _, sub := range all {
			pending := cmp.Or(sub.Pending, new(channel.Notification)).Counter
			c.result(sub, columns, kindOf(sub.Linked), sub.Event, sub.Accepted, sub.Scheduled, pending, shellWord(sub.Channel))
		}
		return err
	})
}
