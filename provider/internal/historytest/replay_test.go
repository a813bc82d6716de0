package historytest

import (
	"bytes"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed/provider"
)

// A scenario is a workflow, and what is done around it to record its runs.
type scenario struct {
	name     string
	workflow any
	drive    func(*studio)
	// converter is the default one if nil.
	converter converter.DataConverter
	// alone says that History replays with no export.
	alone bool
	// since indexes the first of the directories that has it.
	since int
}

var compressing = converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), converter.NewZlibCodec(converter.ZlibCodecOptions{AlwaysEncode: true}))

var scenarios = []scenario{
	{name: "starts", workflow: starts, drive: driveStarts},
	{name: "until", workflow: until, drive: driveUntil},
	{name: "recorded", workflow: recorded, drive: driveUntil, converter: compressing, alone: true},
	{name: "backlog", workflow: backlog, drive: driveBacklog},
	{name: "log", workflow: watching, drive: driveLog},
	{name: "resume", workflow: resume, drive: driveResume},
	{name: "reset", workflow: reset, drive: driveReset},
	{name: "adopted", workflow: adopted, drive: driveAdopted},
	{name: "channels", workflow: channels, drive: driveChannels, converter: compressing, alone: true},
	{name: "workflowstreams", workflow: serving, drive: driveServing},
	{name: "outcomes", workflow: outcomes, drive: func(s *studio) { s.start() }, since: 1},
	{name: "others", workflow: others, drive: driveOthers, since: 1},
	{name: "subagent", workflow: subAgent, drive: driveSubAgent, since: 1},
}

// The files of a run are its scenario's name, a dash, the run's number, and one of these.
const historyFile, exportFile, transcriptFile = ".history.json", ".export.json", ".txt"

var (
	// directories has the recordings of each version of the format. New ones go in the last.
	directories = []string{filepath.Join("..", "..", "testdata", "histories"), filepath.Join("..", "..", "testdata", "histories2")}
	silent      = log.NewStructuredLogger(slog.New(slog.DiscardHandler))
)

func (s *scenario) recordings(t *testing.T, directory string) []string {
	paths, err := filepath.Glob(filepath.Join(directory, s.name+"-*"+historyFile))
	require.NoError(t, err)
	return paths
}

func TestRecordedHistoriesReplay(t *testing.T) {
	if *record {
		recordNew(t)
	}
	for i, directory := range directories {
		t.Run(filepath.Base(directory), func(t *testing.T) { replayAll(t, i) })
	}
}

func replayAll(t *testing.T, version int) {
	directory := directories[version]
	for _, s := range scenarios {
		if s.since > version {
			continue
		}
		require.NotEmpty(t, s.recordings(t, directory), "%s is not recorded; see docs/format.md", s.name)
		for _, path := range s.recordings(t, directory) {
			run := strings.TrimSuffix(path, historyFile)
			t.Run(filepath.Base(run), func(t *testing.T) {
				want, err := os.ReadFile(run + transcriptFile)
				require.NoError(t, err)
				require.Equal(t, string(want), s.replay(t, run))
			})
		}
	}
}

// replay returns the run's transcript.
func (s *scenario) replay(t *testing.T, run string) string {
	var export io.Reader
	if !s.alone {
		data, err := os.ReadFile(run + exportFile)
		require.NoError(t, err)
		export = bytes.NewReader(data)
	}
	plugin, err := provider.FromExport(export)
	require.NoError(t, err)
	data, err := os.ReadFile(run + historyFile)
	require.NoError(t, err)
	history, err := client.HistoryFromJSON(bytes.NewReader(data), client.HistoryJSONOptions{})
	require.NoError(t, err)

	scribe := new(scribe)
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{
		Plugins: []worker.Plugin{plugin}, Interceptors: []interceptor.WorkerInterceptor{scribe}, DataConverter: s.converter, DisableDeadlockDetection: true,
	})
	require.NoError(t, err)
	replayer.RegisterWorkflowWithOptions(s.workflow, workflow.RegisterOptions{Name: s.name})
	require.NoError(t, replayer.ReplayWorkflowHistory(silent, history))
	require.Len(t, scribe.all(), 1)
	return scribe.all()[0].text()
}
