package provider_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
)

func TestAReaderResumesByDefault(t *testing.T) {
	t.Parallel()
	for want, start := range map[string][]streambed.Start{"a b c": nil, "a a a": {streambed.Beginning()}} {
		r := newRig(t).serve(func(ctx workflow.Context, read []string) (string, error) {
			if read = append(read, take(ctx, tokens.Reader(ctx, start...), 1)...); len(read) < 3 {
				return "", workflow.NewContinueAsNewError(ctx, "wf", read)
			}
			return strings.Join(read, " "), nil
		})
		r.append("a", "b", "c")
		require.Equal(t, want, result[string](r, r.start(nil)))
	}
}

func TestASecondReaderWithAnotherStartIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.append("a", "b", "c", "d")
	require.Equal(t, []string{"a", "true", "b", "c", "d"}, runAndReplay(r, func(ctx workflow.Context) ([]string, error) {
		reader := tokens.Reader(ctx, streambed.Beginning())
		got := take(ctx, reader, 1)
		other := tokens.Reader(ctx, streambed.End())
		_, err := other.Next(ctx)
		other.Close()
		got = append(got, fmt.Sprint(errors.Is(err, streambed.ErrInvalid)))
		got = append(got, take(ctx, tokens.Reader(ctx, streambed.Beginning()), 1)...)
		got = append(got, take(ctx, tokens.Reader(ctx, streambed.After(reader.Cursor())), 1)...)
		return append(got, take(ctx, tokens.Reader(ctx), 1)...), nil
	}))
}

func TestAResumedReaderIsOvertakenOnlyByItsOwnTopic(t *testing.T) {
	t.Parallel()
	for _, continues := range []bool{false, true} {
		for _, ownTopic := range []bool{false, true} {
			t.Run(fmt.Sprint("continues ", continues, ", loses a record ", ownTopic), func(t *testing.T) {
				t.Parallel()
				r := newRig(t).serve(func(ctx workflow.Context, continued bool) ([]string, error) {
					if !continued {
						must(decisions.Publish(ctx, "first"))
						reader := decisions.Reader(ctx)
						take(ctx, reader, 1)
						reader.Close()
						if continues {
							return nil, workflow.NewContinueAsNewError(ctx, "wf", true)
						}
					}
					must(tokens.Publish(ctx, "waiting"))
					awaitSignal(ctx, "go")
					must(decisions.Publish(ctx, "second"))
					got := []string{next(ctx, decisions.Reader(ctx))}
					if got[0] != "secon" {
						got = append(got, next(ctx, decisions.Reader(ctx)))
					}
					return got, nil
				})
				run := r.start(false)
				r.eventually(func() bool { return r.describe().End == 2 }, "the reader has closed")
				want := []string{"secon"}
				r.appendApart("other", "other")
				if ownTopic {
					p, err := decisions.ProducerOn(r.ctx, r.stream(), streambed.ProducerOptions{})
					require.NoError(t, err)
					require.NoError(t, failure(p.Append(r.ctx, "lost")))
					want = []string{"TruncatedOffset 6", "secon"}
				}
				r.appendApart("other")
				info := r.describe()
				require.NoError(t, r.stream().Truncate(r.ctx, info.End))
				require.NotContains(t, r.onDisk(info.ID), int64(3), "the range is reclaimed")
				r.signal("go")
				require.Equal(t, want, result[[]string](r, run))
			})
		}
	}
}
