package main

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed/channel"
)

func notifyCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "notify NAME --counter N",
		Short: "Tell a channel's listeners that its source has moved",
		Long: `Tell a channel's listeners that its source has moved. A counter that is not above
the latest changes nothing, so this is safe to repeat. Metadata passes no codec.`,
		Example: `  streambed channel notify prices --counter 42 --position page-7 --metadata 'market="tea"'`,
	}
	counter := addCountFlag(cmd, "counter", "", 0, "where the source now stands, from 1")
	position := cmd.Flags().String("position", "", "`text` for listeners to read from")
	metadata := cmd.Flags().StringArray("metadata", nil, "`key=JSON`; give it once for each key")
	_ = cmd.MarkFlagRequired("counter") // It fails only for a flag that is not there.
	return c.onChannel(cmd, func(ctx context.Context, hub *channel.Hub, address channel.Address) error {
		n := channel.Notification{Counter: *counter, Position: []byte(*position), Metadata: map[string]channel.Payload{}}
		for _, pair := range *metadata {
			key, value, _ := strings.Cut(pair, "=")
			if !json.Valid([]byte(value)) {
				return exitUsage.errorf(`--metadata %s is not a key, = and JSON, such as 'market="tea"'`, shellWord(pair))
			}
			n.Metadata[key] = channel.Payload{Metadata: map[string][]byte{"encoding": []byte("json/plain")}, Data: []byte(value)}
		}
		listeners, err := hub.Notify(ctx, address, n)
		if err == nil {
			c.result(map[string]int{"listeners": listeners}, "The channel is at %d or above, and has %s.", *counter, count(int64(listeners), "listener"))
		}
		return err
	})
}

func pollCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "poll NAME",
		Short:   "Print a channel's retained notifications",
		Long:    "Print a channel's retained notifications, oldest first.",
		Example: "  streambed channel poll prices\n  streambed channel poll stream/orders --after 42 --wait 1m",
	}
	after := addCountFlag(cmd, "after", "", 0, "only those with a higher counter")
	limit := addCountFlag(cmd, "limit", "", 0, "at most this many")
	wait := cmd.Flags().Duration("wait", 0, "if there is none, wait up to this `duration` for one")
	return c.onChannel(cmd, func(ctx context.Context, hub *channel.Hub, address channel.Address) error {
		found, err := hub.Poll(ctx, address, channel.PollOptions{After: *after, Wait: *wait, Limit: int(*limit)})
		for i := range found {
			c.result(found[i], "%s", showNotification(&found[i]))
		}
		if len(found) == 0 && err == nil && !c.json {
			c.notef("No notifications.")
		}
		return err
	})
}

func registerCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "register NAME --url URL",
		Short: "Add an HTTP callback to a channel",
		Long: `Add an HTTP callback to a channel, and print its id. It is called by the workers
that allow its destination, with provider.AllowCallbacks, and by nobody otherwise.`,
		Example: `  streambed channel register prices --url https://hooks.example.com/prices --request-id billing`,
	}
	callback := channel.Callback{Header: http.Header{}}
	cmd.Flags().StringVar(&callback.URL, "url", "", "the `URL` to post to")
	cmd.Flags().StringVar(&callback.RequestID, "request-id", "", "an `id` that makes this safe to repeat")
	headers := cmd.Flags().StringArrayP("header", "H", nil, "a `'Name: value'` to send with each post")
	_ = cmd.MarkFlagRequired("url") // It fails only for a flag that is not there.
	return c.onChannel(cmd, func(ctx context.Context, hub *channel.Hub, address channel.Address) error {
		for _, header := range *headers {
			name, value, ok := strings.Cut(header, ":")
			if !ok {
				return exitUsage.errorf("a --header is a name, a colon and a value")
			}
			callback.Header.Add(name, strings.TrimSpace(value))
		}
		id, _, err := hub.Register(ctx, address, callback)
		if err == nil {
			c.result(map[string]string{"id": id}, "%s", id)
		}
		return err
	})
}

func unregisterCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "unregister NAME --id ID",
		Short:   "Remove an HTTP callback from a channel",
		Long:    "Remove an HTTP callback from a channel, if it is there.",
		Example: "  streambed channel unregister prices --id callback-3f2f0c1e8a770198c2b16f0e",
	}
	id := cmd.Flags().String("id", "", "the callback's `id`, as describe shows it")
	_ = cmd.MarkFlagRequired("id") // It fails only for a flag that is not there.
	return c.onChannel(cmd, func(ctx context.Context, hub *channel.Hub, address channel.Address) error {
		err := hub.Unregister(ctx, address, *id)
		if err == nil {
			c.result(map[string]string{"id": *id}, "The channel no longer has %s.", *id)
		}
		return err
	})
}
