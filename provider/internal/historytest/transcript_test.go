package historytest

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

// A scribe keeps a transcript of each run. The SDK compares only the kinds of a replay's commands, not what it read.
type scribe struct {
	interceptor.WorkerInterceptorBase
	mu   sync.Mutex
	runs []*transcript
}

func (s *scribe) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := new(transcript)
	t.Next, s.runs = next, append(s.runs, t)
	return t
}

func (s *scribe) all() []*transcript {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.runs)
}

// A transcript is what a run was given, each line after the event that began its task.
type transcript struct {
	interceptor.WorkflowInboundInterceptorBase
	lines strings.Builder
	// run is set once the workflow has returned, and next if it continues as new.
	run  workflow.Execution
	next *workflow.ContinueAsNewError
}

type transcriptKey struct{}

func (t *transcript) ExecuteWorkflow(ctx workflow.Context, in *interceptor.ExecuteWorkflowInput) (any, error) {
	ctx = workflow.WithValue(ctx, transcriptKey{}, t)
	result, err := t.Next.ExecuteWorkflow(ctx, in)
	t.run = workflow.GetInfo(ctx).WorkflowExecution
	errors.As(err, &t.next)
	note(ctx, "returns")
	return result, err
}

func (t *transcript) ExecuteUpdate(ctx workflow.Context, in *interceptor.UpdateInput) (any, error) {
	result, err := t.Next.ExecuteUpdate(ctx, in)
	answer, _ := json.Marshal(result) // It is about to be sent as JSON.
	note(workflow.WithValue(ctx, transcriptKey{}, t), "answers %s %s", answer, describe(err))
	return result, err
}

// text ends with the handover, which is made after the workflow has returned.
func (t *transcript) text() string {
	var handover struct {
		End         int64
		Subscribers []int64
		Publishers  map[string]struct{ N, T int64 }
	}
	if t.next != nil && json.Unmarshal(t.next.Header.GetFields()["streambed.workflowstreams"].GetData(), &handover) == nil {
		return fmt.Sprintf("%shands over %+v\n", &t.lines, handover)
	}
	return t.lines.String()
}

func note(ctx workflow.Context, format string, values ...any) {
	line := strings.TrimSpace(fmt.Sprintf(format, values...))
	fmt.Fprintf(&ctx.Value(transcriptKey{}).(*transcript).lines, "%d: %s\n", workflow.GetInfo(ctx).GetCurrentHistoryLength(), line)
}

func noteRecord(ctx workflow.Context, r provider.Record[string], err error) {
	if err != nil {
		note(ctx, "%s", describe(err))
		return
	}
	note(ctx, "%s %q offset %d from %d topic %q by %q %d %d at %d cursor %s",
		r.Kind, r.Value, r.Offset, r.From, r.Topic, r.Producer, r.Attempt, r.Sequence, r.Time.UnixMilli(), r.Cursor)
}

// describe gives what code may depend on of an error, which is not its wording.
func describe(err error) string {
	if e, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		var offset int64
		if e.HasDetails() {
			must(e.Details(&offset))
		}
		return fmt.Sprint("error ", e.Type(), " ", offset)
	} else if e, ok := errors.AsType[*streambed.BeyondEndError](err); ok {
		return fmt.Sprint("error beyond the end ", e.Offset, e.End)
	} else if e, ok := errors.AsType[*streambed.LimitError](err); ok {
		return fmt.Sprint("error limit of ", e.What, " ", e.Size, e.Limit)
	} else if e, ok := errors.AsType[*provider.DecodeError](err); ok {
		return fmt.Sprint("error decoding ", e.Offset)
	}
	must(err)
	return ""
}

// must fails the task on an error that the scenario does not expect.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
