//go:build postgres

package provider_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"
	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/pgserver"
	"github.com/streambed/streambed/provider"
)

var progress = provider.NewTopic[string]("progress")

// answering answers each token while an activity streams on another topic, until the token "end". It returns the activity's count.
func answering(ctx workflow.Context) (streamed int, _ error) {
	streaming := workflow.ExecuteActivity(workflow.WithStartToCloseTimeout(ctx, 3*patience), "act")
	if err := echoing("")(ctx); err != nil {
		return 0, err
	}
	err := streaming.Get(ctx, &streamed)
	return streamed, err
}

// streamUntilEnd is that activity. A retry would show as a notice.
func streamUntilEnd(streams *provider.Provider) func(context.Context) (int, error) {
	return func(ctx context.Context) (n int, _ error) {
		p, err := progress.Producer(ctx)
		var ended atomic.Bool
		go func() {
			defer ended.Store(true)
			for record, err := range tokens.Subscribe(ctx, streams.Workflow(activity.GetInfo(ctx).WorkflowExecution.ID)) {
				if err != nil || record.Value == "end" {
					return
				}
			}
		}()
		for ; err == nil && !ended.Load(); n++ {
			err = p.Send(ctx, fmt.Sprint("p", n))
			time.Sleep(10 * time.Millisecond)
		}
		return n, err
	}
}

// An audit is one workflow, with a producer and a reader outside it.
type audit struct {
	run    client.WorkflowRun
	stream provider.Stream
	// acknowledged counts the tokens, and read has all that the reader saw, by topic.
	acknowledged atomic.Int64
	read         map[string][]string
	// resumeAt is the cursor after the tenth token, from before the failover.
	resumeAt streambed.Cursor
}

func (a *audit) produce(ctx context.Context, stop *atomic.Bool) error {
	p, err := tokens.ProducerOn(ctx, a.stream, streambed.ProducerOptions{})
	for err == nil && !stop.Load() {
		var cursor streambed.Cursor
		if cursor, err = p.Append(ctx, fmt.Sprint("t", a.acknowledged.Load())); a.acknowledged.Add(1) == 10 {
			a.resumeAt = cursor
		}
		time.Sleep(20 * time.Millisecond)
	}
	if err == nil {
		_, err = p.Append(ctx, "end")
	}
	return err
}

func (a *audit) follow(ctx context.Context) error {
	next := int64(0)
	for record, err := range a.stream.Subscribe(ctx, streambed.Beginning()) {
		var value string
		if err == nil && (record.Kind != streambed.Data || record.Offset != next) {
			err = fmt.Errorf("%s at offset %d, where data at %d was due", record.Kind, record.Offset, next)
		} else if err == nil {
			err = record.Value.Get(&value)
		}
		if err != nil {
			return err
		}
		a.read[record.Topic], next = append(a.read[record.Topic], value), next+1
	}
	return nil
}

func TestPostgresFailover(t *testing.T) {
	if args := role(); len(args) > 0 {

		r := newRig(t, onQueue(args[1]), onStore(openPostgres(t, args[0])))
		r.serve(answering, streamUntilEnd(r.streams))
		stayReady("to work")
		return
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	defer cancel()
	servers := []*pgserver.Server{startPostgres(t, pgserver.Quorum...)}
	for _, name := range []string{"a", "b"} {
		standby, err := servers[0].Standby(ctx, name)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, standby.Remove()) })
		servers = append(servers, standby)
	}
	require.NoError(t, servers[0].Await(ctx, "count(*) = 2 from pg_stat_replication where sync_state = 'quorum'"))
	url, queue := pgserver.URL(servers...), rand.Text()
	for range 3 {
		startProcess(t, url, queue)
	}
	store := openPostgres(t, url)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	r := newRig(t, onStore(store))

	var stop atomic.Bool
	var audits []*audit
	load, loadCtx := errgroup.WithContext(ctx)
	for _, id := range numbered(queue, 6) {
		run, err := r.client.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: id, TaskQueue: queue}, "wf")
		require.NoError(t, err)
		a := &audit{run: run, stream: r.streams.Workflow(id), read: map[string][]string{}}
		load.Go(func() error { return a.produce(loadCtx, &stop) })
		load.Go(func() error { return a.follow(loadCtx) })
		audits = append(audits, a)
	}
	// advance waits until every workflow has had more tokens, and has answered one of them.
	advance := func() {
		var target int64
		for _, a := range audits {
			target = max(target, a.acknowledged.Load()+100)
		}
		for _, a := range audits {
			for record, err := range decisions.Subscribe(loadCtx, a.stream) {
				if err != nil {
					require.NoError(t, errors.Join(err, context.Cause(loadCtx)))
				} else if record.Value == fmt.Sprint("t", target) {
					break
				}
			}
		}
	}
	advance()
	require.NoError(t, servers[0].Kill())
	_, err := pgserver.Failover(ctx, servers[1], servers[2])
	require.NoError(t, err)
	advance()
	stop.Store(true)
	require.NoError(t, load.Wait())

	for _, a := range audits {
		var streamed int
		require.NoError(t, a.run.Get(ctx, &streamed))
		sent := numbered("t", int(a.acknowledged.Load()))
		require.Equal(t, append(slices.Clip(sent), "end"), a.read[tokens.Name()])
		require.Equal(t, sent, a.read[decisions.Name()])
		require.Equal(t, numbered("p", streamed), a.read[progress.Name()])
		rest := shown(collect(t, tokens.Subscribe(ctx, a.stream, streambed.After(a.resumeAt))))
		require.Equal(t, a.read[tokens.Name()][10:], rest)
		// What the reader was shown through the failover is what the new primary has.
		stored := &audit{stream: a.stream, read: map[string][]string{}}
		require.NoError(t, stored.follow(ctx))
		require.Equal(t, a.read, stored.read)
	}
	damage, err := store.Verify(ctx)
	require.NoError(t, err)
	require.Empty(t, damage)
}
