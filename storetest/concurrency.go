package storetest

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
)

// together runs n calls at once.
func (f *fixture) together(n int, call func(i int) error) {
	f.t.Helper()
	var group errgroup.Group
	for i := range n {
		group.Go(func() error { return call(i) })
	}
	f.ok(group.Wait())
}

var concurrencyChecks = []check{
	{"OneNameIsOneStream", func(t *testing.T, f *fixture) {
		early := f.create(workflow("adopted", "")).ID
		ids := make([]streambed.StreamID, 16)
		f.together(len(ids), func(i int) error {
			info, err := f.Create(f.ctx, workflow([]string{"adopted", "new"}[i/8], "r"), streambed.CreateOptions{})
			ids[i] = info.ID
			return err
		})
		want := []streambed.StreamID{early, ids[8]}
		require.Equal(t, want, slices.Compact(ids))
	}},
	{"RacingRetriesLandOnceAndFollowersAgree", func(t *testing.T, f *fixture) {
		const producers, appends, followers = 4, 40, 3
		followed := make([][]streambed.Record, followers)
		var following errgroup.Group
		for i := range followers {
			following.Go(func() error {
				for page, err := range f.Follow(f.ctx, streambed.ReadRequest{Stream: f.id, Limit: i}) {
					if err != nil {
						return err
					}
					followed[i] = append(followed[i], page.Records...)
				}
				return nil
			})
		}
		var cursors [2 * producers][appends]streambed.Cursor
		f.together(len(cursors), func(i int) (err error) {
			for n := int64(0); n < appends && err == nil; n++ {
				cursors[i][n], err = f.try(fmt.Sprint(i%producers), 1, 2*n, entries(fmt.Sprintf("%d.%d end", i%producers, n))...)
			}
			return err
		})
		f.ok(f.CloseStream(f.ctx, f.id, streambed.Completed))
		f.ok(following.Wait())

		records := f.records(streambed.ReadRequest{})
		require.Len(t, records, 2*producers*appends)
		for i := range cursors {
			require.True(t, slices.IsSortedFunc(cursors[i][:], streambed.Cursor.Compare))
			for n, cursor := range cursors[i] {
				require.Equal(t, fmt.Sprintf("%d.%d end", i%producers, n), words(records[cursor.Offset-2:cursor.Offset]))
			}
		}
		for _, got := range followed {
			require.Equal(t, words(records), words(got))
		}
	}},
	{"RacingCommitsLandOnceAndWhole", func(t *testing.T, f *fixture) {
		const tasks = 20
		f.together(4, func(int) error {
			for n := range int64(tasks) {
				if err := f.Stage(f.ctx, f.id, task("r", n), publish("x:a y:b z:c")); err != nil {
					return err
				}
				receipt, err := f.Promote(f.ctx, f.id, task("r", n))
				info, infoErr := f.Describe(f.ctx, f.id)
				if err != nil || infoErr != nil || receipt.From != 3*n || info.End%3 != 0 || info.End < receipt.To {
					return errors.Join(fmt.Errorf("task %d got %+v with the end at %d", n, receipt, info.End), err, infoErr)
				}
			}
			return nil
		})
		require.EqualValues(t, 3*tasks, f.info().End)
	}},
	{"RacingProcessesBeginARunOnce", func(t *testing.T, f *fixture) {
		f.commit(task("a", 1), publish("a"))
		generation := f.info().Generation
		f.together(8, func(int) error { return f.BeginRun(f.ctx, f.id, generation, "b", retryOf("a")) })
		require.Equal(t, "a !2", f.all())
	}},
	{"CloseKeepsWhatItAcknowledged", func(t *testing.T, f *fixture) {
		var acknowledged [4]int64
		var total atomic.Int64
		f.together(len(acknowledged), func(i int) error {
			for ; ; acknowledged[i]++ {
				if total.Add(1) == 50 {
					return f.Close()
				}
				if err := f.refusal(fmt.Sprint(i), 1, acknowledged[i], "a"); errors.Is(err, streambed.ErrStoreClosed) {
					return nil
				} else if err != nil {
					return err
				}
			}
		})
		f.reopen()
		for i, count := range acknowledged {
			require.Contains(t, []int64{count, count + 1}, f.producer(fmt.Sprint(i)).Next)
		}
	}},
}
