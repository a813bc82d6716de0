package provider_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"
	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/remote"
)

// longOutage outlasts every timeout that the provider and the SDK put on one call.
const longOutage = 11 * time.Second

// relaying answers each token of an activity that has one attempt, and publishes on a timer meanwhile.
func relaying(ctx workflow.Context) (sent int, err error) {
	sending := act(workflow.WithRetryPolicy(ctx, temporal.RetryPolicy{MaximumAttempts: 1}))
	workflow.Go(ctx, func(ctx workflow.Context) {
		for i := 0; workflow.Sleep(ctx, 500*time.Millisecond) == nil; i++ {
			must(ticks.Publish(ctx, fmt.Sprint("tick", i)))
		}
	})
	for record, err := range tokens.Reader(ctx).Until(ctx, sending) {
		if err != nil {
			return 0, err
		}
		must(decisions.Publish(ctx, record.Value))
	}
	return sent, sending.Get(ctx, &sent)
}

var ticks = provider.NewTopic[string]("ticks")

func TestAStoreOutageOnlyDelays(t *testing.T) {
	t.Parallel()
	if args := role(); len(args) > 0 {
		var server *remote.Server
		store := openEmbedded(t, args[0])
		// Some connection may have been given the port for a moment.
		require.Eventually(t, func() bool {
			server, _ = remote.Serve(t.Context(), store, args[1], remote.ServerOptions{})
			return server != nil
		}, patience, time.Millisecond)
		stayReady(server.Addr().String())
		return
	}
	dir := t.TempDir()
	server := startProcess(t, dir, ":0")
	var enough atomic.Bool
	send := func(ctx context.Context) (sent int, err error) {
		p, err := tokens.Producer(ctx)
		for ; err == nil && (sent == 0 || !enough.Load()); sent++ {
			err = p.Send(ctx, fmt.Sprint("token", sent))
			time.Sleep(20 * time.Millisecond)
		}
		return sent, err
	}

	var all errgroup.Group
	// begin starts a workflow, and a subscriber that counts its answers.
	begin := func(r *rig) *atomic.Int32 {
		answers, run := new(atomic.Int32), r.startWith(client.StartWorkflowOptions{WorkflowTaskTimeout: 5 * time.Second})
		all.Go(func() error {
			counts := map[string]int{}
			for record, err := range r.stream().Subscribe(r.ctx, streambed.Beginning()) {
				var value string
				if err == nil {
					err = record.Value.Get(&value)
				}
				if err != nil {
					return err
				}
				if n := counts[record.Topic]; value != fmt.Sprint("token", n) && value != fmt.Sprint("tick", n) {
					return fmt.Errorf("%s has %s after %d records", record.Topic, value, n)
				}
				counts[record.Topic]++
				answers.Store(int32(counts[decisions.Name()]))
			}
			var sent int
			if err := run.Get(r.ctx, &sent); err != nil {
				return err
			} else if counts[tokens.Name()] != sent || counts[decisions.Name()] != sent {
				return fmt.Errorf("%d were sent, and the stream has %v", sent, counts)
			}
			return nil
		})
		return answers
	}
	var rigs []*rig
	for range 3 {
		rigs = append(rigs, newRig(t, onStore(dialStore(t, server.ready))).serve(relaying, send))
	}
	running := []*atomic.Int32{begin(rigs[0]), begin(rigs[1])}
	progress := func() {
		for _, answers := range running {
			before := answers.Load()
			rigs[0].eventually(func() bool { return answers.Load() > before+3 }, "the workflow answers")
		}
	}

	for _, outage := range []time.Duration{0, 0, longOutage} {
		progress()
		server.kill()
		if outage > 0 {
			running = append(running, begin(rigs[2]))
		}
		time.Sleep(outage)
		server = startProcess(t, dir, server.ready)
	}
	progress()
	enough.Store(true)
	require.NoError(t, all.Wait())
}
