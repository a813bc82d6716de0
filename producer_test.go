package streambed_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

func entry(body string) streambed.Entry { return streambed.Entry{Body: []byte(body)} }

// A slowStore answers each append when it is given the answer. It reads the entries only then.
type slowStore struct {
	answers chan error
	batches []string
}

func (s *slowStore) Append(_ context.Context, req streambed.AppendRequest) (streambed.Cursor, error) {
	err := <-s.answers
	batch := fmt.Sprint(req.Sequence, ":")
	for _, e := range req.Entries {
		batch += string(e.Body[:min(len(e.Body), 1)])
	}
	s.batches = append(s.batches, batch)
	return streambed.Cursor{Offset: req.Sequence + int64(len(req.Entries))}, err
}

func (s *slowStore) answer(errs ...error) {
	for _, err := range errs {
		s.answers <- err
	}
	synctest.Wait()
}

// withSlowStore runs test on a fake clock, which moves only if everything is waiting.
func withSlowStore(t *testing.T, test func(*testing.T, *slowStore, *streambed.Producer)) {
	synctest.Test(t, func(t *testing.T) {
		store := &slowStore{answers: make(chan error, 8)}
		test(t, store, streambed.NewProducer(store, someStream, streambed.ProducerOptions{}))
	})
}

func TestSendBatchesInOrderWithNoDelay(t *testing.T) {
	withSlowStore(t, func(t *testing.T, store *slowStore, p *streambed.Producer) {
		start, buffer := time.Now(), make([]byte, 1)
		send := func(letters string) {
			for i := range letters {
				ctx, cancel := context.WithCancel(t.Context())
				buffer[0] = letters[i]
				require.NoError(t, p.Send(ctx, streambed.Entry{Body: buffer}))
				buffer[0] = '!'
				cancel()
				synctest.Wait()
			}
		}
		send("abcd")
		store.answer(nil)
		send("ef")
		store.answer(nil)
		send("g")
		store.answer(nil, nil, nil)
		cursor, err := p.Append(t.Context(), entry("h"))
		require.NoError(t, err)
		require.EqualValues(t, 8, cursor.Offset)
		require.Equal(t, []string{"0:a", "1:bcd", "4:ef", "6:g", "7:h"}, store.batches)
		require.Equal(t, start, time.Now())
	})
}

func TestAppendAndFlushWaitForSends(t *testing.T) {
	withSlowStore(t, func(t *testing.T, store *slowStore, p *streambed.Producer) {
		require.NoError(t, p.Send(t.Context(), entry("a")))
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		_, err := p.Append(ctx, entry("b"))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, p.Flush(ctx), context.DeadlineExceeded)
		store.answer(nil)
		require.NoError(t, p.Flush(t.Context()))
		require.Equal(t, []string{"0:a"}, store.batches)
	})
}

func TestTheQueueIsBounded(t *testing.T) {
	for bodyBytes, fits := range map[int]int{0: 8192, 64 << 10: 16} {
		withSlowStore(t, func(t *testing.T, store *slowStore, p *streambed.Producer) {
			sized := streambed.Entry{Body: make([]byte, bodyBytes)}
			require.NoError(t, p.Send(t.Context(), sized))
			synctest.Wait()
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			for range fits {
				require.NoError(t, p.Send(ctx, sized))
			}
			require.ErrorIs(t, p.Send(ctx, sized), context.DeadlineExceeded)
			time.AfterFunc(time.Hour, func() { close(store.answers) })
			require.NoError(t, p.Send(t.Context(), sized))
			cursor, err := p.Append(t.Context(), sized)
			require.NoError(t, err)
			require.EqualValues(t, fits+3, cursor.Offset)
		})
	}
}

func TestAFailedSendIsSticky(t *testing.T) {
	withSlowStore(t, func(t *testing.T, store *slowStore, p *streambed.Producer) {
		require.ErrorIs(t, p.Send(t.Context(), streambed.Entry{Topic: "\n"}), streambed.ErrInvalid, "refused at once, and not sticky")
		require.NoError(t, p.Send(t.Context(), entry("a")))
		synctest.Wait()
		require.NoError(t, p.Send(t.Context(), entry("b")))
		broken := errors.New("broken")
		store.answer(broken)
		_, appendErr := p.Append(t.Context(), entry("c"))
		for _, err := range []error{appendErr, p.Send(t.Context(), entry("d")), p.Flush(t.Context())} {
			require.ErrorIs(t, err, broken)
		}
		require.Equal(t, []string{"0:a"}, store.batches)
	})
}

func TestProducerIdentity(t *testing.T) {
	unnamed := func() *streambed.Producer { return streambed.NewProducer(nil, someStream, streambed.ProducerOptions{}) }
	require.NotEqual(t, unnamed().ID(), unnamed().ID())
	require.EqualValues(t, 1, unnamed().Attempt())
}

func TestAnEmptyAppendWritesNothing(t *testing.T) {
	withSlowStore(t, func(t *testing.T, store *slowStore, p *streambed.Producer) {
		cursor, err := p.Append(t.Context())
		require.NoError(t, err)
		require.Equal(t, streambed.Cursor{Stream: someStream, Epoch: streambed.FirstEpoch}, cursor)
		require.NoError(t, p.Send(t.Context(), entry("a")))
		store.answer(nil)
		cursor, err = p.Append(t.Context())
		require.NoError(t, err)
		require.EqualValues(t, 1, cursor.Offset)
		require.Equal(t, []string{"0:a"}, store.batches)
	})
}
