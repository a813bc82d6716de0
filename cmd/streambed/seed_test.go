package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/internal/recordjson"
	"github.com/streambed/streambed/protocol"
)

// hostile would retitle a terminal, clear it and reverse its text.
const hostile = "\x1b]0;x\a\u009b2J\u202e\r\n'$(id)\x7f"

// A seeder writes to a store what only workers can.
type seeder struct {
	protocol.Store
	t  *testing.T
	id streambed.StreamID
}

// newStore returns a directory with a store that fill has written.
func newStore(t *testing.T, fill func(*seeder)) string {
	dir := filepath.Join(t.TempDir(), "store")
	store, err := engine.Open(dir, engine.Options{})
	require.NoError(t, err)
	if fill != nil {
		fill(&seeder{Store: store, t: t})
	}
	require.NoError(t, store.Close())
	return dir
}

func (s *seeder) create(name streambed.Name) {
	info, err := s.Create(s.t.Context(), name, streambed.CreateOptions{})
	require.NoError(s.t, err)
	s.id = info.ID
}

func values(topic string, bodies ...string) (entries []streambed.Entry) {
	for _, body := range bodies {
		entries = append(entries, streambed.Entry{Topic: topic, Metadata: recordjson.JSONMetadata, Body: []byte(body)})
	}
	return entries
}

func (s *seeder) put(producer string, attempt int64, entries ...streambed.Entry) {
	_, err := s.Append(s.t.Context(), streambed.AppendRequest{Stream: s.id, Producer: producer, Attempt: attempt, Entries: entries})
	require.NoError(s.t, err)
}

func (s *seeder) stage(run string, started int64, effects protocol.Effects) streambed.Task {
	task := streambed.Task{ID: run + "-task", Run: run, Started: started, Token: []byte("task-token")}
	require.NoError(s.t, s.Stage(s.t.Context(), s.id, task, effects))
	return task
}

func (s *seeder) commit(run string, effects protocol.Effects) {
	_, err := s.Promote(s.t.Context(), s.id, s.stage(run, 3, effects))
	require.NoError(s.t, err)
}

// see commits a task in which a run's reader has seen all there is.
func (s *seeder) see(run string) {
	view, err := s.Look(s.t.Context(), protocol.LookRequest{Stream: s.id, Run: run})
	require.NoError(s.t, err)
	watch := &protocol.Watch{Readers: []protocol.RunReader{{Placed: true}}, Seen: view.At, Floor: view.At.Offset}
	_, err = s.Promote(s.t.Context(), s.id, s.stage(run, 5, protocol.Effects{Watch: watch}))
	require.NoError(s.t, err)
}

func workflowName(namespace, id, run string) streambed.Name {
	return streambed.Name{Owner: streambed.OwnerWorkflow, Namespace: namespace, ID: id, Run: run}
}

func encoded(encoding, body string) streambed.Entry {
	return streambed.Entry{Metadata: streambed.NewMetadata(map[string][]byte{"encoding": []byte(encoding)}), Body: []byte(body)}
}

// seed makes the streams that the scripts find.
func seed(s *seeder) {
	reading := &protocol.Watch{Readers: []protocol.RunReader{{}}}
	// The older chain's run id sorts after the newer's.
	s.create(workflowName("default", "chat", "z1"))
	s.commit("z1", protocol.Effects{Entries: values("status", `"old"`), Watch: reading})
	s.see("z1")
	s.commit("z2", protocol.Effects{Close: streambed.Completed})

	s.create(workflowName("default", "chat", "a1"))
	s.commit("a1", protocol.Effects{Entries: values("status", `"new"`), EndsRun: true})
	s.commit("a2", protocol.Effects{Watch: reading})
	s.put("a2/say", 1, values("tokens", `"draft"`)...)
	s.see("a2")
	s.put("a2/say", 2, append(values("tokens", `"Hel"`, `"lo"`), streambed.Entry{Topic: "tokens", Kind: streambed.Finish})...)

	s.create(workflowName("default", "chat-stuck", "s1"))
	s.stage("s1", 7, protocol.Effects{Entries: values("status", `"unsettled"`)})
	s.create(workflowName("billing", "invoice", "i1"))
	s.commit("i1", protocol.Effects{Entries: values("status", `"paid"`), Close: streambed.Failed})
	s.create(streambed.Name{Owner: streambed.OwnerWorkflowActivity, Namespace: "default", ID: "chat", Activity: "fetch", Run: "a2"})
	s.put("p", 1, values("", `"of the workflow's activity"`)...)
	s.create(streambed.Name{Owner: streambed.OwnerActivity, Namespace: "default", ID: "fetch", Run: "f1"})
	s.put("p", 1, values("", `"of the standalone activity"`)...)

	s.create(streambed.Name{ID: "mixed"})
	s.put("p", 1, encoded("json/plain", "{\n\t\"a\": 1\n}"), encoded("binary/null", ""), streambed.Entry{Body: []byte("bare text")}, encoded("binary/encrypted", "\xffseald"))
}
