package fuzz

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider"
)

// wokenHistory is a run that opens its readers in one task, and moves in the next. A wake that is JSON
// comes in a signal, as in version 1. Any other is the bytes of a look, in that task's stamp.
func wokenHistory(wake []byte) *historypb.History {
	history := new(historypb.History)
	add := func(kind enumspb.EventType, event *historypb.HistoryEvent) {
		event.EventId, event.EventType = int64(len(history.GetEvents())+1), kind
		history.Events = append(history.Events, event)
	}
	task := func(identity string) {
		add(enumspb.EVENT_TYPE_WORKFLOW_TASK_SCHEDULED, new(historypb.HistoryEvent))
		add(enumspb.EVENT_TYPE_WORKFLOW_TASK_STARTED, new(historypb.HistoryEvent))
		add(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED, &historypb.HistoryEvent{Attributes: &historypb.HistoryEvent_WorkflowTaskCompletedEventAttributes{
			WorkflowTaskCompletedEventAttributes: &historypb.WorkflowTaskCompletedEventAttributes{Identity: identity, StartedEventId: int64(len(history.GetEvents()))},
		}})
	}
	add(enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED, &historypb.HistoryEvent{Attributes: &historypb.HistoryEvent_WorkflowExecutionStartedEventAttributes{
		WorkflowExecutionStartedEventAttributes: &historypb.WorkflowExecutionStartedEventAttributes{
			WorkflowType: &commonpb.WorkflowType{Name: "woken"}, TaskQueue: &taskqueuepb.TaskQueue{Name: "woken"}, FirstExecutionRunId: "run",
		},
	}})
	task("")
	if !bytes.HasPrefix(wake, []byte("{")) {
		task("worker sb1:v2.woken:task:r" + base64.RawURLEncoding.EncodeToString(wake))
		return history
	}
	add(enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED, &historypb.HistoryEvent{Attributes: &historypb.HistoryEvent_WorkflowExecutionSignaledEventAttributes{
		WorkflowExecutionSignaledEventAttributes: &historypb.WorkflowExecutionSignaledEventAttributes{
			SignalName: "streambed.wake", Input: &commonpb.Payloads{Payloads: []*commonpb.Payload{{Data: wake}}},
		},
	}})
	task("")
	return history
}

// replayWoken returns the offsets that the run's reader and its snapshot got.
func replayWoken(t testing.TB, plugin worker.Plugin, wake []byte) (read [2][]int64, err error) {
	topic := provider.NewTopic[[]byte]("t")
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{Plugins: []worker.Plugin{plugin}, DisableDeadlockDetection: true})
	require.NoError(t, err)
	replayer.RegisterWorkflowWithOptions(func(ctx workflow.Context) error {
		reader := topic.Reader(ctx, streambed.Beginning().SkipTruncated())
		workflow.Go(ctx, func(ctx workflow.Context) {
			for record, err := range reader.Records(ctx) {
				if err == nil {
					read[0] = append(read[0], record.Offset)
				}
			}
		})
		if log, err := provider.Watch(ctx); err == nil {
			for record, err := range log.Snapshot(ctx, 0) {
				if err == nil {
					read[1] = append(read[1], record.Offset)
				}
			}
		}
		return workflow.Await(ctx, func() bool { return false })
	}, workflow.RegisterOptions{Name: "woken"})
	return read, replayer.ReplayWorkflowHistory(chaosSilent, wokenHistory(wake))
}

// A wokenStream is a store of one stream, made from the rules alone. Its id and times
// are fixed, so that an input means the same in every process that fuzzes.
type wokenStream struct {
	protocol.Store
	t        testing.TB
	values   map[string][]byte
	snapshot index.Snapshot
}

func (s *wokenStream) ID() streambed.StoreID { return "woken" }

func (s *wokenStream) view(id streambed.StreamID) (index.View, error) {
	if id != decodeStream {
		return nil, index.NotFound(id)
	}
	return &decodeView{t: s.t, values: s.values}, nil
}

// Lookup finds no record of a lost store.
func (*wokenStream) Lookup(context.Context, streambed.Name) (streambed.Info, error) {
	return streambed.Info{}, streambed.ErrNotFound
}

func (s *wokenStream) Describe(_ context.Context, id streambed.StreamID) (streambed.Info, error) {
	_, err := s.view(id)
	return s.snapshot.Info(), err
}

func (s *wokenStream) Read(_ context.Context, req streambed.ReadRequest) (streambed.Page, error) {
	v, err := s.view(req.Stream)
	if err = cmp.Or(req.Validate(), err); err != nil {
		return streambed.Page{}, err
	}
	return index.NewReader(&req).Next(v, &s.snapshot)
}

func (s *wokenStream) Digests(_ context.Context, id streambed.StreamID, offset int64) ([]uint64, error) {
	v, err := s.view(id)
	if err != nil {
		return nil, err
	}
	return s.snapshot.Digests(v, offset)
}

// wokenStore has a stream with two topics and a notice, and returns the true wake for it.
func wokenStore(f *testing.F) (*provider.Provider, []byte) {
	v := &decodeView{t: f, values: map[string][]byte{}}
	var s *index.Stream
	do := func(op func(*index.Tx) error) { require.NoError(f, v.do(op)) }
	do(func(tx *index.Tx) error {
		s = index.Create(tx, decodeStream, streambed.Name{Owner: streambed.OwnerWorkflow, ID: "w", Run: "run"}, streambed.CreateOptions{})
		return nil
	})
	plain := streambed.NewMetadata(map[string][]byte{"encoding": []byte("binary/plain")})
	entries := []streambed.Entry{{Topic: "t", Metadata: plain, Body: []byte("a")}, {Topic: "other", Metadata: plain, Body: []byte("b")}}
	for attempt := range int64(2) {
		do(func(tx *index.Tx) error {
			return decodeError(s.Append(tx, &streambed.AppendRequest{Producer: "p", Attempt: attempt + 1, Entries: entries}))
		})
	}
	view := protocol.View{At: s.Head.Latest(), Digest: s.Head.Digest}
	for reader := range 2 {
		view.Places = append(view.Places, protocol.Place{Reader: reader + 1, From: streambed.Cursor{Stream: decodeStream}, End: view.At.Offset})
	}
	message, err := json.Marshal(struct {
		V int `json:"v"`
		N int `json:"n"`
		protocol.View
	}{1, 1, view})
	require.NoError(f, err)
	return provider.New(&wokenStream{t: f, values: v.values, snapshot: index.Snapshot{Head: s.Head}}), message
}

var wokenReads = [2][]int64{{0, 2, 2}, {0, 1, 2, 2, 3}}

// requireTyped allows only the errors that say what is wrong with the input, and no large allocation on the way.
func requireTyped(t *testing.T, inputBytes int, f func() error) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err := f()
	runtime.ReadMemStats(&after)
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(16<<20+1000*inputBytes))
	if err != nil && !errors.Is(err, provider.ErrReplayMismatch) && !errors.Is(err, provider.ErrWrongStore) &&
		!errors.Is(err, streambed.ErrNotFound) && !errors.As(err, new(*streambed.CorruptError)) {
		require.ErrorIs(t, err, streambed.ErrInvalid)
	}
}

func FuzzWakes(f *testing.F) {
	streams, wake := wokenStore(f)
	read, err := replayWoken(f, streams, wake)
	require.NoError(f, err)
	require.Equal(f, wokenReads, read)
	f.Add(wake)
	var view protocol.View
	require.NoError(f, json.Unmarshal(wake, &view))
	// After the stream, the digest and the epoch: 2 readers opened, the position at offset 4, and a place at offset 0 for each.
	look := binary.LittleEndian.AppendUint64(slices.Clone(decodeStream[:]), view.Digest)
	look = append(binary.LittleEndian.AppendUint64(look, uint64(view.At.Epoch)), 2, 4, 0, 0, 0, 0, 1, 0, 0, 0, 4, 0, 2, 0, 0, 0, 4, 0)
	read, err = replayWoken(f, streams, look)
	require.NoError(f, err)
	require.Equal(f, wokenReads, read)
	for i := range look {
		changed := slices.Clone(look)
		changed[i] += 3
		f.Add(changed)
		f.Add(look[:i])
	}
	for _, change := range [][2]string{
		{`"v":1`, `"v":2`}, {`"n":1`, `"n":-1,"base":3`}, {`"n":1`, `"base":9223372036854775807`}, {`"n":1`, `"base":-5`}, {`"digest":"`, `"digest":"1`},
		{`"end":4`, `"end":9,"base":9`}, {`"end":4`, `"end":-1`}, {`"end":4`, `"end":4,"base":2`}, {`"reader":2`, `"reader":1`}, {`"v":1`, `"v":1,"store":"other"`},
		{`"n":1`, `"n":1,"base":3,"lost":{"from":1,"to":3}`}, {`"n":1`, `"n":1,"lineage":"other"`},
	} {
		f.Add(bytes.ReplaceAll(wake, []byte(change[0]), []byte(change[1])))
	}
	f.Fuzz(func(t *testing.T, wake []byte) {
		requireTyped(t, len(wake), func() error {
			read, err := replayWoken(t, streams, wake)
			require.Subset(t, wokenReads[1], read[1], "a snapshot has only the stream's records")
			return err
		})
		requireTyped(t, len(wake), func() error { return streams.Export(t.Context(), new(bytes.Buffer), wokenHistory(wake)) })
	})
}

func FuzzExports(f *testing.F) {
	streams, wake := wokenStore(f)
	var file bytes.Buffer
	require.NoError(f, streams.Export(context.Background(), &file, wokenHistory(wake)))
	replay := func(t testing.TB, file []byte) (read [2][]int64, err error) {
		plugin, err := provider.FromExport(bytes.NewReader(file))
		if err != nil {
			return read, err
		}
		return replayWoken(t, plugin, wake)
	}
	read, err := replay(f, file.Bytes())
	require.NoError(f, err)
	require.Equal(f, wokenReads, read)
	f.Add(file.Bytes())
	for _, change := range [][2]string{
		{`"from":0`, `"from":2`}, {`,`, ",\r\n  "}, {`"offset":2`, `"offset":-2`}, {`"offset":2`, `"offset":99,"sequence":-9`},
		{`"kind":2`, `"kind":0`}, {`"segments":[`, `"segments":["",`}, {`"digest":"`, `"digest":"1`}, {`"notices"`, `"none"`},
	} {
		f.Add(bytes.ReplaceAll(file.Bytes(), []byte(change[0]), []byte(change[1])))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		requireTyped(t, len(file), func() error {
			read, err := replay(t, file)
			if err == nil && read[0] != nil {
				require.Equal(t, wokenReads, read, "a damaged export fed the workflow something else")
			}
			return err
		})
	})
}
