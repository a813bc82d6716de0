package main

import (
	"context"
	"errors"
	"log/slog"
	"net"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"google.golang.org/grpc"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

func embeddedChats(ctx context.Context, t *trial, _ context.CancelCauseFunc) (chatOpener, error) {
	store, err := t.openStore()
	if err != nil {
		return nil, err
	}
	streams, err := t.serverlessProvider(store)
	return typedChats(ctx, streams, streams), err
}

func remoteChats(ctx context.Context, t *trial, _ context.CancelCauseFunc) (chatOpener, error) {
	address, err := t.startOwnServer(storeServer)
	if err != nil {
		return nil, err
	}
	return t.sharedChats(ctx, func() (streambed.Store, error) { return t.dial(address) })
}

func postgresChats(ctx context.Context, t *trial, _ context.CancelCauseFunc) (chatOpener, error) {
	return t.sharedChats(ctx, func() (streambed.Store, error) { return t.openPostgresStore() })
}

// sharedChats opens a store twice, as a worker and a web server would, so that every token goes through the server and back.
func (t *trial) sharedChats(ctx context.Context, open func() (streambed.Store, error)) (chatOpener, error) {
	var sides [2]*provider.Provider
	for i := range sides {
		store, err := open()
		if err == nil {
			sides[i], err = t.serverlessProvider(store)
		}
		if err != nil {
			return nil, err
		}
	}
	return typedChats(ctx, sides[0], sides[1]), nil
}

// serverlessProvider returns a provider whose client has the default converter and no server. Standalone streams need none.
func (t *trial) serverlessProvider(store streambed.Store, adjust ...func(*client.Options)) (*provider.Provider, error) {
	streams := provider.New(store)
	refuse := grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
		return nil, errors.New("the workload has no Temporal server")
	})
	options := client.Options{
		HostPort: "passthrough:///none", Plugins: []client.Plugin{streams}, Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler)),
		ConnectionOptions: client.ConnectionOptions{DialOptions: []grpc.DialOption{refuse}},
	}
	for _, f := range adjust {
		f(&options)
	}
	c, err := client.NewLazyClient(options)
	if err != nil {
		return nil, err
	}
	t.later(func() error {
		defer c.Close()
		return streams.Close()
	})
	return streams, nil
}

func typedChats(ctx context.Context, producing, subscribing *provider.Provider) chatOpener {
	return func(first int) ([]chat, error) {
		group := make([]chat, chatGroup)
		return group, each(chatGroup, chatGroup, func(i int) error {
			id := streamName(first + i).ID
			if err := producing.Standalone(id).Create(ctx, streambed.Policy{}); err != nil {
				return err
			}
			p, err := eventTopic.ProducerOn(ctx, producing.Standalone(id), streambed.ProducerOptions{})
			group[i].send = func(e event) error { return p.Send(ctx, e) }
			group[i].tokens = func(yield func(event, error) bool) {
				for record, err := range eventTopic.Subscribe(ctx, subscribing.Standalone(id)) {
					if !yield(record.Value, err) {
						return
					}
				}
			}
			return err
		})
	}
}
