package historytest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/temporalproto"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/internal/devserver"
	"github.com/streambed/streambed/provider"
)

var record = flag.Bool("write-histories", false, "record, on a real server, each scenario that has no History")

const patience = time.Minute

// A studio records one scenario, whose name is also its workflow's id and its queue.
type studio struct {
	*scenario
	t       *testing.T
	ctx     context.Context
	server  *devserver.Server
	store   *engine.Store
	streams *provider.Provider
	client  client.Client
	worker  worker.Worker
	scribe  *scribe
}

func newest() string { return directories[len(directories)-1] }

func recordNew(t *testing.T) {
	server, err := devserver.Start(t.Context(), os.Stderr, `history.workflowIdReuseMinimalInterval="0s"`)
	require.NoError(t, err)
	defer func() { _ = server.Stop() }()
	for _, s := range scenarios {
		if len(s.recordings(t, newest())) == 0 {
			t.Run("record "+s.name, func(t *testing.T) { s.record(t, server) })
		}
	}
}

func (s *scenario) record(t *testing.T, server *devserver.Server) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	store, err := engine.Open(t.TempDir(), engine.Options{})
	require.NoError(t, err)
	st := &studio{scenario: s, t: t, ctx: ctx, server: server, store: store, streams: provider.New(store), scribe: new(scribe)}
	t.Cleanup(func() { require.NoError(t, errors.Join(st.streams.Close(), store.Close())) })
	st.client = st.dial(st.streams)
	st.worker = st.serve(st.client, st.scribe)
	s.drive(st)
	st.finish()
	st.worker.Stop()
	for i, run := range st.scribe.all() {
		require.NotEmpty(t, run.run, "a run was evicted; record again")
		st.save(filepath.Join(newest(), fmt.Sprint(s.name, "-", i+1)), run)
	}
}

func (s *studio) dial(plugins ...client.Plugin) client.Client {
	options := s.server.ClientOptions(plugins...)
	options.Identity, options.DataConverter, options.Logger = "recorder", s.converter, silent
	c, err := client.Dial(options)
	s.ok(nil, err)
	s.t.Cleanup(c.Close)
	return c
}

func (s *studio) serve(c client.Client, interceptors ...interceptor.WorkerInterceptor) worker.Worker {
	w := worker.New(c, s.name, worker.Options{Interceptors: interceptors, DeadlockDetectionTimeout: patience})
	w.RegisterWorkflowWithOptions(s.workflow, workflow.RegisterOptions{Name: s.name})
	w.RegisterActivity(generate)
	s.ok(nil, w.Start())
	s.t.Cleanup(w.Stop)
	return w
}

// save writes the transcript of the live run, and its History with an event on each line.
func (s *studio) save(path string, run *transcript) {
	history, lines := s.historyOf(run.run), []string{}
	for _, event := range history.GetEvents() {
		// The SDK names a sticky queue after the host.
		if queue := event.GetWorkflowTaskScheduledEventAttributes().GetTaskQueue(); queue.GetKind() == enumspb.TASK_QUEUE_KIND_STICKY {
			queue.Name = "sticky"
		}
		data, err := temporalproto.CustomJSONMarshalOptions{}.Marshal(event)
		s.ok(nil, err)
		var line bytes.Buffer
		s.ok(nil, json.Compact(&line, data))
		lines = append(lines, line.String())
	}
	files := map[string]string{historyFile: "{\"events\":[\n" + strings.Join(lines, ",\n") + "\n]}\n", transcriptFile: run.text()}
	if !s.alone {
		var export strings.Builder
		s.ok(nil, s.streams.Export(s.ctx, &export, history))
		files[exportFile] = export.String()
	}
	host, err := os.Hostname()
	s.ok(nil, err)
	for suffix, text := range files {
		// A short name can turn up inside base64.
		require.NotRegexp(s.t, `\b`+regexp.QuoteMeta(host)+`\b`, text)
		require.NotContains(s.t, text, "stackTrace", "it has paths")
		s.ok(nil, os.WriteFile(path+suffix, []byte(text), 0o644))
	}
}

func (s *studio) ok(_ any, err error) {
	s.t.Helper()
	require.NoError(s.t, err)
}

func (s *studio) start(args ...any) string {
	run, err := s.client.ExecuteWorkflow(s.ctx, client.StartWorkflowOptions{ID: s.name, TaskQueue: s.name}, s.name, args...)
	s.ok(nil, err)
	return run.GetRunID()
}

func (s *studio) finish() { s.ok(nil, s.client.GetWorkflow(s.ctx, s.name, "").Get(s.ctx, nil)) }

func (s *studio) signal(name string, arg any) {
	s.ok(nil, s.client.SignalWorkflow(s.ctx, s.name, "", name, arg))
}

func (s *studio) stream() provider.Stream { return s.streams.Workflow(s.name) }

func (s *studio) append(values ...string) streambed.Cursor {
	p, err := tokens.ProducerOn(s.ctx, s.stream(), streambed.ProducerOptions{})
	s.ok(nil, err)
	cursor, err := p.Append(s.ctx, values...)
	s.ok(nil, err)
	return cursor
}

// await waits until the workflow has published a value.
func (s *studio) await(value string) {
	for record, err := range status.Subscribe(s.ctx, s.stream(), streambed.Beginning().SkipTruncated()) {
		if s.ok(nil, err); record.Value == value {
			return
		}
	}
	require.Fail(s.t, "the stream closed without "+value)
}

func (s *studio) history(run string) *historypb.History {
	return s.historyOf(workflow.Execution{ID: s.name, RunID: run})
}

func (s *studio) historyOf(run workflow.Execution) *historypb.History {
	history := new(historypb.History)
	for events := s.client.GetWorkflowHistory(s.ctx, run.ID, run.RunID, true, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		s.ok(nil, err)
		history.Events = append(history.Events, event)
	}
	return history
}
