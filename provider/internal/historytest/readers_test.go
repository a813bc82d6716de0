package historytest

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

var (
	tokens = provider.NewTopic[string]("tokens")
	status = provider.NewTopic[string]("status")
)

func take(ctx workflow.Context, reader *provider.Reader[string], n int) {
	for range n {
		record, err := reader.Next(ctx)
		noteRecord(ctx, record, err)
	}
}

func starts(ctx workflow.Context, cursor streambed.Cursor) error {
	for _, start := range []streambed.Start{
		streambed.Beginning(), streambed.After(cursor), streambed.At(3), streambed.Last(1), streambed.At(0), streambed.At(0).SkipTruncated(), streambed.At(99),
	} {
		reader := tokens.Reader(ctx, start)
		take(ctx, reader, 1)
		reader.Close()
	}
	must(tokens.Publish(ctx, "before the end"))
	reader, selector := tokens.Reader(ctx, streambed.End()), workflow.NewSelector(ctx)
	must(errors.Join(provider.NewTopic[int]("tokens").Publish(ctx, 7), tokens.Publish(ctx, "after the end"), tokens.Finish(ctx)))
	reader.AddToSelector(ctx, selector, func(record provider.Record[string], err error) { noteRecord(ctx, record, err) })
	for range 3 {
		selector.Select(ctx)
	}
	return nil
}

func driveStarts(s *studio) {
	cursor := s.append("zero", "one")
	s.append("two", "three", "four")
	s.ok(nil, s.stream().Truncate(s.ctx, 1))
	s.start(cursor)
}

// generate is an activity whose second attempt supersedes its first.
func generate(ctx context.Context) error {
	p, err := tokens.Producer(ctx)
	if err != nil {
		return err
	} else if activity.GetInfo(ctx).Attempt == 1 {
		return errors.Join(p.Send(ctx, "draft"), errors.New("try again"))
	}
	return errors.Join(p.Send(ctx, "Hel"), p.Send(ctx, "lo"), p.Finish(ctx))
}

func generating(ctx workflow.Context) workflow.Future {
	return workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: patience, RetryPolicy: &temporal.RetryPolicy{InitialInterval: time.Millisecond},
	}), generate)
}

func readUntil(ctx workflow.Context, reader *provider.Reader[string]) error {
	must(status.Publish(ctx, "another topic"))
	reply := generating(ctx)
	for record, err := range reader.Until(ctx, reply) {
		noteRecord(ctx, record, err)
	}
	return reply.Get(ctx, nil)
}

func until(ctx workflow.Context) error    { return readUntil(ctx, tokens.Reader(ctx)) }
func recorded(ctx workflow.Context) error { return readUntil(ctx, tokens.RecordedReader(ctx)) }

func driveUntil(s *studio) {
	s.append("first")
	s.start()
}

const backlogRecords = 2100

// backlog shows where a reader that never has to wait lets another coroutine run.
func backlog(ctx workflow.Context) error {
	taken := 0
	workflow.Go(ctx, func(ctx workflow.Context) {
		for seen := 0; workflow.Await(ctx, func() bool { return seen < taken && taken < backlogRecords }) == nil; seen = taken {
			note(ctx, "another coroutine runs after %d", taken)
		}
	})
	for _, err := range tokens.Reader(ctx).Values(ctx) {
		if taken++; err != nil || taken == backlogRecords {
			return err
		}
	}
	return nil
}

func driveBacklog(s *studio) {
	s.append(slices.Repeat([]string{"token"}, backlogRecords)...)
	s.start()
}

func watching(ctx workflow.Context) error {
	log, err := provider.Watch(ctx)
	must(err)
	look := func(from int64) {
		note(ctx, "offsets %d %d", log.BaseOffset(), log.EndOffset())
		for record, err := range tokens.Snapshot(ctx, log, from) {
			noteRecord(ctx, record, err)
		}
	}
	must(tokens.Publish(ctx, "its own"))
	look(0)
	must(log.Flush(ctx))
	look(0)
	must(generating(ctx).Get(ctx, nil))
	note(ctx, "%s", describe(log.Truncate(ctx, 99)))
	must(log.Truncate(ctx, 2))
	look(1)
	look(0)
	must(errors.Join(provider.SetPolicy(ctx, streambed.Policy{MaxRecords: 2}), log.Flush(ctx)))
	look(0)
	return nil
}

func driveLog(s *studio) {
	s.append("first")
	s.start()
}
