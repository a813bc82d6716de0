package fuzz

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/anishathalye/porcupine"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
)

var linearHistories = flag.Int("histories", 40, "histories for TestLinearizability to check")

// linearDo makes a call. An append is the rest of req.
func linearDo(ctx context.Context, store streambed.Store, req streambed.AppendRequest, call linearCall) (result linearResult, err error) {
	switch {
	case call.Bodies != nil:
		for _, body := range call.Bodies {
			req.Entries = append(req.Entries, streambed.Entry{Body: []byte(body)})
		}
		cursor, err := store.Append(ctx, req)
		return linearResult{End: cursor.Offset}, err
	case call.Truncate:
		err = store.Truncate(ctx, req.Stream, call.Offset)
	default:
		var page streambed.Page
		page, err = store.Read(ctx, streambed.ReadRequest{Stream: req.Stream, Start: streambed.At(call.Offset), Limit: linearPage})
		result.Base, result.End = page.Base, page.End
		for _, r := range page.Records {
			result.Bodies = append(result.Bodies, string(r.Body))
		}
	}
	if beyond, ok := errors.AsType[*streambed.BeyondEndError](err); ok {
		return linearResult{Refusal: "beyond", End: beyond.End}, nil
	} else if truncated, ok := errors.AsType[*streambed.TruncatedError](err); ok {
		return linearResult{Refusal: "truncated", Base: truncated.Base}, nil
	}
	return result, err
}

// linearRecord has clients race on a new stream. Each pair is one producer, so that appends race with their own repeats.
func linearRecord(t *testing.T, r *diskRig, seed uint64) []porcupine.Operation {
	const clients, calls = 6, 40
	var clock, end atomic.Int64
	var histories [clients][]porcupine.Operation
	var group errgroup.Group
	for client := range clients {
		group.Go(func() error {
			random := rand.New(rand.NewPCG(seed, uint64(client)))
			req := streambed.AppendRequest{Stream: r.stream, Producer: fmt.Sprint(client / 2), Attempt: 1}
			for range calls {
				call := linearCall{Offset: max(end.Load()+3-random.Int64N(14), 0)}
				switch pick := random.IntN(10); {
				case pick < 4:
					for i := range 1 + req.Sequence%3 {
						call.Bodies = append(call.Bodies, fmt.Sprint(req.Producer, "/", req.Sequence+i))
					}
				case pick == 4:
					call.Truncate = true
				case pick == 5:
					if err := r.Tidy(t.Context()); err != nil {
						return err
					}
				}
				began := clock.Add(1)
				result, err := linearDo(t.Context(), r, req, call)
				histories[client] = append(histories[client], porcupine.Operation{ClientId: client, Input: call, Call: began, Output: result, Return: clock.Add(1)})
				if err != nil {
					return err
				}
				req.Sequence += int64(len(call.Bodies))
				end.Store(max(end.Load(), result.End))
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
	return slices.Concat(histories[:]...)
}

func TestLinearizability(t *testing.T) {
	// Yielding at the disk leaves writes half done for longer.
	disk := errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(errorfs.Op) error { runtime.Gosched(); return nil }))
	store := newDiskRig(t, crashOptions(disk))
	for seed := range uint64(*linearHistories) {
		r := store.another(fmt.Sprint(seed))
		if seed%2 == 1 {
			// With a follower, reads are served from memory.
			next, stop := leakFollow(t, r)
			_, err, _ := next()
			require.NoError(t, err)
			t.Cleanup(stop)
		}
		history := linearRecord(t, r, seed)
		require.True(t, porcupine.CheckOperations(linearModel, history), "history %d: %+v", seed, history)
		require.NoError(t, r.Delete(t.Context(), r.stream))
	}
}
