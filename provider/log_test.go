package provider_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

func watch(ctx workflow.Context) *provider.Log {
	log, err := provider.Watch(ctx)
	must(err)
	return log
}

// errorType is the type of an application error, with its one detail.
func errorType(err error) string {
	failure, ok := errors.AsType[*temporal.ApplicationError](err)
	if !ok {
		return fmt.Sprint(err)
	}
	var offset int64
	must(failure.Details(&offset))
	return fmt.Sprint(failure.Type(), " ", offset)
}

// listed gives a snapshot as offset:value words, or its error's type.
func listed[T any](records iter.Seq2[provider.Record[T], error]) string {
	var words []string
	for record, err := range records {
		if err != nil {
			return errorType(err)
		}
		var value any = record.Value
		if encoded, ok := value.(converter.EncodedValue); ok {
			value = nil
			must(encoded.Get(&value))
		}
		words = append(words, fmt.Sprint(record.Offset, ":", value))
	}
	return strings.Join(words, " ")
}

// consume takes records by snapshot until its activity ends, and not one wake later.
func consume(ctx workflow.Context, log *provider.Log, running workflow.Future) (read []string) {
	for next, done := log.EndOffset(), false; !done; {
		must(workflow.Await(ctx, func() bool { return log.EndOffset() > next || running.IsReady() }))
		done = running.IsReady()
		for record, err := range tokens.Snapshot(ctx, log, next) {
			must(err)
			read = append(read, show(record))
		}
		next = log.EndOffset()
	}
	must(running.Get(ctx, nil))
	return read
}

func TestWorkflowReadsActivityRecords(t *testing.T) {
	t.Parallel()
	if !uncached(t) {
		return
	}
	got := runAndReplay(newRig(t), func(ctx workflow.Context) (got [][]string, _ error) {
		log := watch(ctx)
		for round := range 10 {
			got = append(got, consume(ctx, log, act(ctx, round)))
		}
		return got, nil
	}, func(ctx context.Context, round int) error {
		// The last records come just before the result, with no wake for them.
		for _, value := range numbered(fmt.Sprint(round, "-"), 50) {
			must(sendAll(ctx, []string{value}))
			time.Sleep(time.Duration(round) * 200 * time.Microsecond)
		}
		return nil
	})
	for round, read := range got {
		require.Equal(t, numbered(fmt.Sprint(round, "-"), 50), read)
	}
}

// withoutWakes refuses every wake, as a server does that is throttling its namespace.
func withoutWakes() option {
	return withNetwork(func(req *updateRequest, send func() error) error {
		if req.GetRequest().GetInput().GetName() != "streambed.wake" {
			return send()
		}
		return serviceerror.ToStatus(serviceerror.NewResourceExhausted(enumspb.RESOURCE_EXHAUSTED_CAUSE_APS_LIMIT, "throttled")).Err()
	})
}

func TestResultBringsTheRecordsOfAnAttemptThatDied(t *testing.T) {
	t.Parallel()
	r := newRig(t, withoutWakes())
	got := runAndReplay(r, func(ctx workflow.Context) ([]string, error) {
		log := watch(ctx)
		return consume(ctx, log, act(workflow.WithHeartbeatTimeout(ctx, time.Second))), nil
	}, func(ctx context.Context) error {
		if activity.GetInfo(ctx).Attempt == 1 {
			must(sendAll(ctx, []string{"last words"}))
			<-r.ctx.Done()
		}
		return nil
	})
	require.Equal(t, []string{"last words", "<superseded>"}, got)
}

func TestFlushShowsALocalActivitysRecords(t *testing.T) {
	t.Parallel()
	require.Equal(t, "0:a 1:b", runAndReplay(newRig(t), func(ctx workflow.Context) (string, error) {
		log := watch(ctx)
		ctx = workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{StartToCloseTimeout: patience})
		must(workflow.ExecuteLocalActivity(ctx, sendAll, []string{"a", "b"}).Get(ctx, nil))
		must(log.Flush(ctx))
		return listed(tokens.Snapshot(ctx, log, 0)), nil
	}))
}

func TestOffsetsFiltersAndTruncation(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	wf := func(ctx workflow.Context) (map[string]string, error) {
		got, log := map[string]string{}, watch(ctx)
		offsets := func() string { return fmt.Sprint(log.BaseOffset(), "-", log.EndOffset()) }
		must(workflow.SetQueryHandler(ctx, "log", func() ([]string, error) { return []string{offsets(), listed(log.Snapshot(ctx, 0))}, nil }))
		for i := range 3 {
			must(errors.Join(tokens.Publish(ctx, fmt.Sprint("t", i)), decisions.Publish(ctx, fmt.Sprint("d", i))))
		}
		got["uncommitted"] = offsets() + listed(log.Snapshot(ctx, 0))
		must(log.Flush(ctx))
		got["flushed"] = offsets()
		got["all"] = listed(log.Snapshot(ctx, 0))
		got["typed"] = listed(tokens.Snapshot(ctx, log, 1))
		got["filtered"] = listed(log.Snapshot(ctx, 2, "decisions", "unused"))
		raw, _ := first(provider.NewTopic[converter.RawValue]("tokens").Snapshot(ctx, log, 0))
		got["raw"] = string(raw.Value.Payload().GetData())
		got["at and past the end"] = listed(log.Snapshot(ctx, 6)) + listed(log.Snapshot(ctx, 99))
		got["negative"] = listed(log.Snapshot(ctx, -1))[:27]

		got["truncate past the end"] = errorType(log.Truncate(ctx, 7))
		must(errors.Join(log.Truncate(ctx, 3), log.Truncate(ctx, 2), log.Truncate(ctx, -1)))
		got["truncated"] = offsets()
		got["retained"] = listed(log.Snapshot(ctx, 0))
		got["below the base"] = listed(log.Snapshot(ctx, 2))
		got["at the base"] = listed(tokens.Snapshot(ctx, log, 3))

		must(workflow.Await(ctx, func() bool { return log.BaseOffset() > 3 }))
		got["truncated by a client"] = offsets()
		return got, nil
	}
	go func() {
		for info := (streambed.Info{}); info.Base != 3 && r.ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			info, _ = r.stream().Describe(r.ctx)
		}
		_ = r.stream().Truncate(r.ctx, 5)
	}()
	require.Equal(t, map[string]string{
		"uncommitted": "0-0", "flushed": "0-6", "all": "0:t0 1:d0 2:t1 3:d1 4:t2 5:d2", "typed": "2:t1 4:t2", "filtered": "3:d1 5:d2",
		"raw": `"t0"`, "at and past the end": "", "negative": streambed.ErrInvalid.Error(),
		"truncate past the end": "TruncateOutOfRange 6", "truncated": "3-6", "retained": "3:d1 4:t2 5:d2",
		"below the base": "TruncatedOffset 3", "at the base": "4:t2", "truncated by a client": "5-6",
	}, runAndReplay(r, wf))

	answer, err := r.query("log")
	require.NoError(t, err)
	require.Equal(t, []string{"5-6", "5:d2"}, answer)
	require.Equal(t, []string{"d2"}, showAll(t, r.stream().Snapshot(r.ctx, streambed.Beginning())))
	require.ErrorAs(t, r.stream().Truncate(r.ctx, 7), new(*streambed.BeyondEndError))
}

func TestSnapshotPagesALargeLog(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const count = 300_000
	r.append(slices.Repeat([]string{"t"}, count)...)
	require.EqualValues(t, count, runAndReplay(r, func(ctx workflow.Context) (n int64, _ error) {
		for record, err := range tokens.Snapshot(ctx, watch(ctx), 0) {
			if n++; err != nil || record.Offset != n-1 {
				return n, fmt.Errorf("offset %d: %w", record.Offset, err)
			}
		}
		return n, nil
	}))
}
