package main

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/temporalproto"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"golang.org/x/text/encoding/unicode"

	"github.com/streambed/streambed/internal/devserver"
	"github.com/streambed/streambed/provider"
)

type order struct{ Item string }

var (
	orders = provider.NewTopic[order]("orders")
	notes  = provider.NewTopic[string]("notes")
)

// takeOrder returns the first order and the first note.
func takeOrder(ctx workflow.Context) (string, error) {
	order, err := orders.Reader(ctx).Next(ctx)
	if err != nil {
		return "", err
	}
	note, err := notes.Reader(ctx).Next(ctx)
	return order.Value.Item + ", " + note.Value, err
}

func TestAWorkflowReadsWhatWasAppendedAndReplaysFromAnExport(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	temporal, err := devserver.Start(ctx, t.Output())
	require.NoError(t, err)
	defer func() { require.NoError(t, temporal.Stop()) }()

	// The workflow adopts the stream that awaits it.
	dir := newStore(t, func(s *seeder) { s.create(workflowName(temporal.Namespace, "cafe", "")) })
	sh := inDir(t, dir).with("TEMPORAL_NAMESPACE=" + temporal.Namespace)
	sh.feed(`{"Item": "tea"}`, "append", "-w", "cafe", "-t", "orders").exits(exitDone)
	sh.feed(`no "milk" <please>`, "append", "-w", "cafe", "-t", "notes", "--text").exits(exitDone)
	const want = `tea, no "milk" <please>`

	streams, err := provider.Open(dir)
	require.NoError(t, err)
	c, err := client.Dial(temporal.ClientOptions(streams))
	require.NoError(t, err)
	defer c.Close()
	w := worker.New(c, "cafe", worker.Options{})
	w.RegisterWorkflow(takeOrder)
	require.NoError(t, w.Start())
	run, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: "cafe", TaskQueue: "cafe", WorkflowExecutionTimeout: patience}, takeOrder)
	require.NoError(t, err)
	var got string
	require.NoError(t, run.Get(ctx, &got))
	require.Equal(t, want, got)
	require.Contains(t, sh.fails(exitUnavailable, "ls"), "use its server with --server")

	history := new(historypb.History)
	for events := c.GetWorkflowHistory(ctx, "cafe", "", false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		require.NoError(t, err)
		history.Events = append(history.Events, event)
	}
	w.Stop()
	require.NoError(t, streams.Close())
	// As the temporal program writes it, with no shorthand for payloads.
	shown, err := temporalproto.CustomJSONMarshalOptions{Indent: "  "}.Marshal(history)
	require.NoError(t, err)

	// What the run read is pinned, so it outlasts a truncation.
	sh.ok("truncate", "-w", "cafe", "-r", run.GetRunID(), "--keep", "0", "--yes")
	require.Contains(t, sh.fails(exitRefused, "rm", "-w", "cafe", "--yes"), run.GetRunID()+" has pinned")
	path := filepath.Join(t.TempDir(), "export.json")
	result := sh.ok("export", fileOf(t, utf16(t, unicode.LittleEndian, unicode.UseBOM, string(shown))), "-o", path, "--json")
	export, err := os.ReadFile(path)
	require.NoError(t, err)
	require.JSONEq(t, fmt.Sprintf(`{"file":%q,"bytes":%d}`, path, len(export)), result)
	require.Contains(t, sh.fails(exitFailed, "export", fileOf(t, string(shown)), "-o", path), "exists")
	require.Equal(t, string(export), sh.feed(string(shown), "export", "-").exits(exitDone).stdout.String())
	require.Contains(t, inDir(t, newStore(t, nil)).fails(exitFailed, "export", fileOf(t, string(shown))), "is in store")

	plugin, err := provider.FromExport(strings.NewReader(string(export)))
	require.NoError(t, err)
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{Plugins: []worker.Plugin{plugin}})
	require.NoError(t, err)
	got = ""
	replayer.RegisterWorkflowWithOptions(func(ctx workflow.Context) (_ string, err error) {
		got, err = takeOrder(ctx)
		return got, err
	}, workflow.RegisterOptions{Name: "takeOrder"})
	require.NoError(t, replayer.ReplayWorkflowHistory(log.NewStructuredLogger(slog.New(slog.DiscardHandler)), history))
	require.Equal(t, want, got)
}

func TestInputThatIsTooLargeOrUnreadableIsRefused(t *testing.T) {
	t.Parallel()
	sh := inDir(t, newStore(t, nil))
	for _, args := range [][]string{{"export"}, {"append", "s"}, {"append", "s", "--text"}} {
		require.Regexp(t, "zero byte|over the limit", sh.fails(exitFailed, append(args, "/dev/zero")...))
	}
	_, err := readKeyPair("/dev/zero", "/dev/zero")
	require.ErrorContains(t, err, "not a PEM file")
	huge := fileOf(t, "{")
	require.NoError(t, os.Truncate(huge, 1<<30+1))
	require.Contains(t, sh.fails(exitFailed, "export", huge), "over the limit of 256 MiB")
	for path, want := range map[string]string{huge: "over the limit of 1.0 GiB", "/dev/zero": "zero byte"} {
		file, err := os.Open(path)
		require.NoError(t, err)
		_, err = provider.FromExport(file)
		require.ErrorContains(t, err, want)
		require.NoError(t, file.Close())
	}

	const started = `{"events":[{"eventId":"1","workflowExecutionStartedEventAttributes":{}},`
	require.Contains(t, sh.fails(exitFailed, "export", fileOf(t, started+`{"eventId":"3"}]}`)), "where event 2 should be")
	const signal = `{"eventId":"2","eventType":"EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED","attributes":{"signalName":"s"}}]}`
	require.Contains(t, sh.fails(exitFailed, "export", fileOf(t, started+signal)), "event 2 is a signal whose name cannot be read")
}
