// Package providertest runs workflows and activities that use streams in the
// SDK's test environments, with no server and no disk.
//
//	env := suite.NewTestWorkflowEnvironment()
//	streams := providertest.New(t, env)
//	providertest.Feed(streams, Questions, "why?")
//	env.ExecuteWorkflow(Chat)
//	require.Equal(t, []string{"because"}, providertest.Published(streams, Answers))
//
// The rules are the real store's, in memory, and an activity's records follow its
// outcome. One thing differs: the environment never fails or retries a task, so a
// publish commits at once instead of with its task.
//
// The environment ignores WaitForCancellation. With streams it waits, as a server
// does, for an activity that has opened a producer.
package providertest

import (
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/provider/internal/testenv"
)

// Options are for tests that set more than streams on their environment.
type Options struct {
	// Worker takes the place of a call to the environment's SetWorkerOptions, which would remove the provider.
	Worker worker.Options
	// DataConverter encodes the streams' values. The default is the SDK's.
	DataConverter converter.DataConverter
	Provider      []provider.Option
}

// Streams is a provider in a test environment. It closes when the test ends.
type Streams struct {
	*provider.Provider
	t testing.TB
}

// An Environment is one of the SDK's two test environments.
type Environment interface {
	*testsuite.TestWorkflowEnvironment | *testsuite.TestActivityEnvironment
}

// New gives env a provider with empty streams. It takes one Options at most.
func New[E Environment](t testing.TB, env E, options ...Options) *Streams {
	t.Helper()
	if len(options) > 1 {
		t.Fatalf("providertest.New takes one Options, not %d", len(options))
	}
	o := append(options, Options{})[0]
	store, err := engine.Open("streams", engine.Options{FS: vfs.NewMem()})
	if err != nil {
		t.Fatal(err)
	}
	simulated := testenv.New(store, o.DataConverter)
	s := &Streams{Provider: provider.New(simulated, o.Provider...), t: t}
	t.Cleanup(func() {
		s.check(s.Close())
		s.check(store.Close())
	})
	// A test environment takes no plugins. It needs the interceptors that a replayer gets.
	replayer := worker.WorkflowReplayerOptions{DataConverter: o.DataConverter, Interceptors: slices.Concat([]interceptor.WorkerInterceptor{simulated.WorkflowInterceptor()}, o.Worker.Interceptors)}
	s.check(s.ConfigureWorkflowReplayer(t.Context(), worker.PluginConfigureWorkflowReplayerOptions{WorkflowReplayerOptions: &replayer}))
	o.Worker.Interceptors = slices.Insert(replayer.Interceptors, 0, simulated.ActivityInterceptor())
	switch env := any(env).(type) {
	case *testsuite.TestActivityEnvironment:
		env.SetWorkerOptions(o.Worker)
	case *testsuite.TestWorkflowEnvironment:
		env.SetWorkerOptions(o.Worker)
		simulated.Workflows = env
	}
	return s
}

func (s *Streams) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Errorf("providertest: %v", err)
	}
}

// UnderTest returns the stream of the workflow under test, or of the workflow of the activity under test.
func (s *Streams) UnderTest() provider.Stream { return s.Workflow(testenv.WorkflowID) }

// Feed appends values to that stream, as an outside producer would. Call it before
// the workflow runs, from a delayed callback, or from a mocked activity.
func Feed[T any](s *Streams, topic provider.Topic[T], values ...T) {
	s.t.Helper()
	p, err := topic.ProducerOn(s.t.Context(), s.UnderTest(), streambed.ProducerOptions{})
	if err == nil {
		_, err = p.Append(s.t.Context(), values...)
	}
	s.check(err)
}

// Published returns the values that a topic of that stream retains, whoever wrote them, less
// those that a retry has superseded. What a failed or cancelled activity left stands. For whole
// records and notices, read [Streams.UnderTest].
func Published[T any](s *Streams, topic provider.Topic[T]) (values []T) {
	s.t.Helper()
	var kept []provider.Record[converter.EncodedValue]
	for record, err := range s.UnderTest().Snapshot(s.t.Context(), streambed.Beginning(), topic.Name()) {
		switch {
		case err != nil:
			s.check(err)
		case record.Kind == streambed.Data:
			kept = append(kept, record)
		case record.Kind == streambed.Superseded:
			kept = slices.DeleteFunc(kept, record.Supersedes)
		}
	}
	for _, record := range kept {
		var value T
		s.check(record.Value.Get(&value))
		values = append(values, value)
	}
	return values
}

// Notify notifies a channel, as a client would. Like [Feed], it works before the workflow runs, from a
// delayed callback, and from a mocked activity. For a linked channel, take the ref from [Streams.Linked].
func (s *Streams) Notify(req provider.NotifyRequest) {
	s.t.Helper()
	_, err := s.Channels().Notify(s.t.Context(), req)
	s.check(err)
}

// Linked returns the channel of this name that is linked to the workflow under test.
func (s *Streams) Linked(name string) provider.ChannelRef {
	return provider.ChannelRef{Name: name, WorkflowID: testenv.WorkflowID}
}
