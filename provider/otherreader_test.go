package provider_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/web"
)

var inbox = streambed.Name{ID: "inbox"}

// feed appends to a standalone stream, which it makes if need be.
func (r *rig) feed(name streambed.Name, values ...string) {
	r.t.Helper()
	stream := r.streams.Stream(name)
	require.NoError(r.t, stream.Create(r.ctx, streambed.Policy{}))
	p, err := tokens.ProducerOn(r.ctx, stream, streambed.ProducerOptions{})
	require.NoError(r.t, err)
	_, err = p.Append(r.ctx, values...)
	require.NoError(r.t, err)
}

func (r *rig) lookup(name streambed.Name) streambed.Info {
	r.t.Helper()
	info, err := r.store.Lookup(r.ctx, name)
	require.NoError(r.t, err)
	return info
}

// readWhole is a workflow's reading of a whole stream.
func readWhole(ctx workflow.Context, name streambed.Name) (read []string, _ error) {
	for record, err := range tokens.ReaderOn(ctx, name).Pace(50 * time.Millisecond).Records(ctx) {
		if err != nil {
			return read, err
		}
		read = append(read, show(record))
	}
	return read, nil
}

func readInbox(ctx workflow.Context) ([]string, error) { return readWhole(ctx, inbox) }

// replays checks that a History gives a result again, on the store and from an export.
func (r *rig) replays(runID string, want []string, wf func(workflow.Context) ([]string, error)) {
	r.t.Helper()
	history := r.history(runID)
	exported, err := provider.FromExport(r.export(history))
	require.NoError(r.t, err)
	for _, plugin := range []worker.Plugin{r.streams, exported} {
		var got []string
		require.NoError(r.t, replay(r.t, history, func(ctx workflow.Context) (_ []string, err error) {
			got, err = wf(ctx)
			return got, err
		}, worker.WorkflowReplayerOptions{Plugins: []worker.Plugin{plugin}}))
		require.Equal(r.t, want, got)
	}
}

func TestAWorkflowReadsAStreamFedOverHTTP(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	handler, err := r.streams.Handler(func(*http.Request, streambed.Name, web.Action) error { return nil }, web.Options{})
	require.NoError(t, err)
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	t.Cleanup(handler.Close)
	send := func(method, body string) int {
		req, err := http.NewRequestWithContext(r.ctx, method, server.URL+"/v1/stream/inbox?topic=tokens", strings.NewReader(body))
		require.NoError(t, err)
		req.Header.Set("Content-Type", "application/json")
		resp, err := server.Client().Do(req)
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		return resp.StatusCode
	}
	require.Equal(t, http.StatusCreated, send(http.MethodPut, `["early"]`))
	wf := func(ctx workflow.Context) (read []string, _ error) {
		for value, err := range tokens.ReaderOn(ctx, inbox).Values(ctx) {
			must(errors.Join(err, tokens.Publish(ctx, "got "+value)))
			read = append(read, value)
		}
		return read, nil
	}
	run := r.serve(wf).start()
	r.awaitToken("got early")
	send(http.MethodPost, `["a secret", "late"]`)
	r.awaitToken("got late")

	// Deleting the stream ends the reader, and takes nothing from its History.
	require.Equal(t, http.StatusNoContent, send(http.MethodDelete, ""))
	want := []string{"early", "a secret", "late"}
	require.Equal(t, want, result[[]string](r, run))
	require.Equal(t, http.StatusNotFound, send(http.MethodGet, ""))
	require.NoError(t, r.store.Tidy(r.ctx))
	r.replays("", want, wf)
	events := r.history("").GetEvents()
	require.NotContains(t, fmt.Sprint(events[:len(events)-1]), "a secret")
	require.Zero(t, r.count(enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED))
}

func TestAWorkflowReadsAnothersStream(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(source *rig){
		"completed": func(source *rig) { source.signal("stop") },
		"terminated": func(source *rig) {
			require.NoError(source.t, source.client.TerminateWorkflow(source.ctx, source.queue, "", "test"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			source := r.of("source").serve(func(ctx workflow.Context) error { return errors.Join(say(ctx, "one", "two"), idle(ctx)) })
			wf := func(ctx workflow.Context) ([]string, error) {
				return readWhole(ctx, streambed.Name{Owner: streambed.OwnerWorkflow, ID: source.queue})
			}
			run := r.serve(wf).start()
			// The reader is there before the workflow that it reads.
			r.awaitReader()
			source.start()
			r.eventually(func() bool {
				infos, _ := r.store.List(r.ctx, streambed.ListRequest{})
				return slices.ContainsFunc(infos, func(info streambed.Info) bool { return info.End == 2 })
			}, "the source publishes")
			end(source)
			require.Equal(t, []string{"one", "two"}, result[[]string](r, run))
			r.replays("", []string{"one", "two"}, wf)
		})
	}
}

func TestReadingOtherStreamsWithNoCache(t *testing.T) {
	t.Parallel()
	if !uncached(t) {
		return
	}
	other := streambed.Name{ID: "other"}
	wf := func(ctx workflow.Context) (read []string, _ error) {
		selector := workflow.NewSelector(ctx)
		for _, reader := range []*provider.Reader[string]{tokens.Reader(ctx), tokens.ReaderOn(ctx, inbox), tokens.ReaderOn(ctx, other, streambed.End())} {
			reader.Pace(time.Millisecond).AddToSelector(ctx, selector, func(record provider.Record[string], err error) {
				must(errors.Join(err, decisions.Publish(ctx, record.Value)))
				read = append(read, fmt.Sprint(record.Value, " in task ", workflow.GetInfo(ctx).GetCurrentHistoryLength()))
			})
		}
		for len(read) < 9 {
			selector.Select(ctx)
		}
		return read, nil
	}
	r := newRig(t)
	r.feed(inbox)
	r.feed(other, "before the reader")
	run := r.serve(wf).start()
	r.awaitReader()
	var sent []string
	for i := range 9 {
		value := fmt.Sprint("v", i)
		sent = append(sent, value)
		[]func(){func() { r.append(value) }, func() { r.feed(inbox, value) }, func() { r.feed(other, value) }}[i%3]()
		time.Sleep(time.Duration(i%4) * 20 * time.Millisecond)
	}
	read := result[[]string](r, run)
	require.ElementsMatch(t, sent, shown(collect(t, decisions.Subscribe(r.ctx, r.stream()))))
	r.replays("", read, wf)
}

func TestReadingAnotherStreamResumes(t *testing.T) {
	t.Parallel()
	// Each run takes two records with one reader, and one with the next.
	wf := func(ctx workflow.Context) ([]string, error) {
		var read []string
		for _, count := range []int{2, 1} {
			reader := tokens.ReaderOn(ctx, inbox)
			read = append(read, take(ctx, reader, count)...)
			reader.Close()
			nextTask(ctx)
		}
		must(say(ctx, strings.Join(read, "")))
		if slices.Contains(read, "i") {
			return read, nil
		}
		return read, workflow.NewContinueAsNewError(ctx, "wf")
	}
	r := newRig(t)
	r.feed(inbox, strings.Split("abcdefghij", "")...)
	r.serve(wf).start()
	r.stands("abc", "def", "ghi")
	r.replays("", []string{"g", "h", "i"}, wf)

	// The runs have ended, so they keep what they could read and no more.
	r.eventually(func() bool {
		inspection, err := r.store.Inspect(r.ctx, streambed.InspectRequest{Stream: r.lookup(inbox).ID})
		return err == nil && len(inspection.Pins) == 3 && !slices.ContainsFunc(inspection.Pins, func(pin streambed.Pin) bool { return pin.Live })
	}, "every pin stops growing")
}

func TestAnotherStreamKeepsWhatWasRead(t *testing.T) {
	t.Parallel()
	wf := func(ctx workflow.Context) ([]string, error) {
		reader := tokens.ReaderOn(ctx, inbox)
		read := take(ctx, reader, 1)
		nextTask(ctx)
		read = append(read, take(ctx, reader, 1)...)
		return read, errors.Join(say(ctx, "read"), idle(ctx))
	}

	t.Run("through truncation and a reset", func(t *testing.T) {
		t.Parallel()
		r := newRig(t)
		r.feed(inbox, "a", "b")
		run := r.serve(wf).start()
		r.awaitToken("read")
		require.NoError(t, errors.Join(r.streams.Stream(inbox).Truncate(r.ctx, 1), r.store.Tidy(r.ctx)))
		reset := r.reset(run.GetRunID(), 2)
		r.signal("stop")
		require.Equal(t, []string{"a", "b"}, result[[]string](r, r.run()))
		require.NoError(t, errors.Join(r.streams.Stream(inbox).Truncate(r.ctx, 2), r.store.Tidy(r.ctx)))
		r.replays(reset, []string{"a", "b"}, wf)
	})

	t.Run("until the History goes", func(t *testing.T) {
		t.Parallel()
		r := newRig(t, inNamespace(t, temporalServer, rand.Text(), 2*time.Second))
		r.feed(inbox, "a", "b")
		r.serve(wf).start()
		r.awaitToken("read")
		id := r.lookup(inbox).ID
		require.NoError(t, errors.Join(r.streams.Stream(inbox).Delete(r.ctx), r.store.Tidy(r.ctx)))
		require.True(t, r.exists(id))
		r.signal("stop")
		r.eventually(func() bool { return r.store.Tidy(r.ctx) == nil && !r.exists(id) }, "the deletion is finished")
	})

	t.Run("past its own retention", func(t *testing.T) {
		t.Parallel()
		reviews := new(reviewLog)
		r := newRig(t, inNamespace(t, temporalServer, rand.Text(), 2*time.Second), reviews.option())
		source := r.of("source").serve(func(ctx workflow.Context) error { return errors.Join(say(ctx, "a"), idle(ctx)) })
		sourceRun := source.start()
		source.awaitToken("a")
		info := source.describe()
		r.serve(func(ctx workflow.Context) error {
			return errors.Join(say(ctx, take(ctx, tokens.ReaderOn(ctx, info.Name), 1)...), idle(ctx))
		}).start()
		r.awaitToken("a")
		source.signal("stop")
		source.awaitHistoryGone(sourceRun.GetRunID())
		reviews.await(r, info.ID)
		require.True(t, r.exists(info.ID))
		r.signal("stop")
		r.eventually(func() bool { return !r.exists(info.ID) }, "the stream goes once the reader's History has")
	})

	t.Run("but not for a reader that was erased", func(t *testing.T) {
		t.Parallel()
		r := newRig(t)
		r.feed(inbox, "a", "b")
		r.serve(wf).start()
		r.awaitToken("read")
		_, err := r.store.Erase(r.ctx, streambed.EraseRequest{Owner: streambed.OwnerWorkflow, Namespace: r.namespace(), ID: r.queue})
		require.NoError(t, err)
		r.makeDue(r.lookup(inbox).ID)
		r.eventually(func() bool { return r.lookup(inbox).OtherPins == 0 }, "a review removes the pin")
	})
}

func TestAnotherStreamsReaderKeepsItsPace(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.feed(inbox)
	run := r.serve(func(ctx workflow.Context) ([]string, error) {
		decisions.ReaderOn(ctx, inbox)
		return take(ctx, tokens.ReaderOn(ctx, inbox).Pace(time.Second), 200), nil
	}).start()
	r.awaitReader()
	p, err := decisions.ProducerOn(r.ctx, r.streams.Stream(inbox), streambed.ProducerOptions{})
	require.NoError(t, err)
	_, err = p.Append(r.ctx, "nobody waits for this")
	require.NoError(t, err)
	time.Sleep(300 * time.Millisecond)
	require.Equal(t, 1, r.count(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED))

	began := time.Now()
	for _, value := range numbered("t", 200) {
		r.feed(inbox, value)
		time.Sleep(10 * time.Millisecond)
	}
	require.Equal(t, numbered("t", 200), result[[]string](r, run))
	// A wake is two tasks, and the first four come with no pause.
	require.LessOrEqual(t, r.count(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED), 1+2*(5+int(time.Since(began).Seconds())))
}

func TestReadingAnotherStreamIsRefused(t *testing.T) {
	t.Parallel()
	firstError := func(ctx workflow.Context, name streambed.Name) error {
		_, err := tokens.ReaderOn(ctx, name).Next(ctx)
		return err
	}

	t.Run("by name, and the same in a replay", func(t *testing.T) {
		t.Parallel()
		wf := func(ctx workflow.Context) (kinds []string, _ error) {
			for _, name := range []streambed.Name{
				{ID: "missing"}, {Owner: streambed.OwnerWorkflow, ID: "w", Run: "no run's id"},
				{}, {ID: "c", Channel: "c"}, {Owner: streambed.OwnerWorkflow, Namespace: "elsewhere", ID: "w"},
			} {
				err := firstError(ctx, name)
				kinds = append(kinds, fmt.Sprint(errors.Is(err, streambed.ErrNotFound), errors.Is(err, streambed.ErrInvalid), strings.Contains(err.Error(), "AllowReadsFrom")))
			}
			return kinds, nil
		}
		r := newRig(t).serve(wf)
		want := []string{"true false false", "true false false", "false true false", "false true false", "false true true"}
		require.Equal(t, want, result[[]string](r, r.start()))
		r.feed(streambed.Name{ID: "missing"}, "there by now")
		r.replays("", want, wf)
	})

	t.Run("past eight at once", func(t *testing.T) {
		t.Parallel()
		names := numbered("s", 9)
		wf := func(ctx workflow.Context) (read []string, _ error) {
			var readers []*provider.Reader[string]
			for _, id := range names[:8] {
				readers = append(readers, tokens.ReaderOn(ctx, streambed.Name{ID: id}, streambed.Last(1)))
				decisions.ReaderOn(ctx, streambed.Name{ID: id}, streambed.End())
			}
			last := streambed.Name{ID: names[8]}
			if limit, ok := errors.AsType[*streambed.LimitError](firstError(ctx, last)); !ok || limit.Limit != 8 {
				return nil, errors.New("a ninth stream was not refused")
			}
			for _, reader := range readers {
				read = append(read, take(ctx, reader, 1)...)
			}
			readers[0].Close()
			decisions.ReaderOn(ctx, streambed.Name{ID: names[0]}).Close()
			return append(read, take(ctx, tokens.ReaderOn(ctx, last), 1)...), nil
		}
		r := newRig(t).serve(wf)
		for _, id := range names {
			r.feed(streambed.Name{ID: id}, id)
		}
		require.Equal(t, names, result[[]string](r, r.start()))
		r.replays("", names, wf)
	})

	t.Run("in another namespace, unless that is allowed", func(t *testing.T) {
		t.Parallel()
		namespace := rand.Text()
		source := newRig(t, inNamespace(t, temporalServer, namespace, time.Hour))
		require.NoError(t, source.serve(func(ctx workflow.Context) error { return say(ctx, "across") }).start().Get(source.ctx, nil))
		name := source.describe().Name
		name.Run = ""
		// This provider has no client there.
		allowing := provider.New(source.store, provider.AllowReadsFrom(namespace))
		t.Cleanup(func() { require.NoError(t, allowing.Close()) })
		c, queue := dial(t, clientOptions(allowing)), rand.Text()
		serve(t, c, queue, source.options, func(ctx workflow.Context) ([]string, error) { return readWhole(ctx, name) })
		run, err := c.ExecuteWorkflow(source.ctx, client.StartWorkflowOptions{TaskQueue: queue}, "wf")
		require.NoError(t, err)
		require.Equal(t, []string{"across"}, result[[]string](source, run))
	})
}

func TestAWakeForAnotherStreamOutlivesItsProcess(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.feed(inbox, "before")
	r.serve(readInbox).start()
	r.awaitReader()
	r.close()
	heir := newRig(t, inDir(r.dir), onQueue(r.queue)).serve(readInbox)
	heir.feed(inbox, "after")
	require.NoError(t, heir.streams.Stream(inbox).Close(heir.ctx))
	require.Equal(t, []string{"before", "after"}, result[[]string](heir, heir.run()))
}
