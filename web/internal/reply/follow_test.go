package reply

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/web/chat"
)

// A quietStore has no records for a while, and then fails.
type quietStore struct {
	streambed.Store
	quiet time.Duration
}

func (s quietStore) Follow(ctx context.Context, _ streambed.ReadRequest) iter.Seq2[streambed.Page, error] {
	return func(yield func(streambed.Page, error) bool) {
		select {
		case <-time.After(s.quiet):
		case <-ctx.Done():
		}
		yield(streambed.Page{}, errors.New("the disk at /secret failed"))
	}
}

// A plainEncoder sends each piece's id, and the ending.
type plainEncoder struct{ *Response }

func (e plainEncoder) Add(piece Piece)   { e.SendData([]byte(piece.ID)) }
func (e plainEncoder) Restart([]Piece)   {}
func (e plainEncoder) End(ending Ending) { e.SendData([]byte(ending.Message)) }

// followQuietly returns how long the response lasted, by a clock that is not real, and what was logged.
func followQuietly(t *testing.T, w http.ResponseWriter, f *Fold) (took time.Duration, logged string) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		l := Log{Conversation: chat.Conversation{Store: quietStore{quiet: 50 * time.Second}, Logger: slog.New(slog.NewTextHandler(&log, nil))}}
		out, began := NewResponse(w), time.Now()
		l.Follow(t.Context(), f, plainEncoder{out}, out)
		took, logged = time.Since(began), log.String()
	})
	return took, logged
}

func TestAQuietReplyHasHeartbeatsAndAFailedStoreEndsIt(t *testing.T) {
	w := httptest.NewRecorder()
	_, logged := followQuietly(t, w, newTape(t).Fold)
	require.Equal(t, "data: reply-t-0\n\n:\n\n:\n\n:\n\ndata: "+interruptedText+"\n\n", w.Body.String())
	require.Contains(t, logged, "/secret")
	require.Contains(t, w.Header().Get("Cache-Control"), "no-transform")
	require.Equal(t, "no", w.Header().Get("X-Accel-Buffering"))
}

func TestAReplyThatNeverBeginsEnds(t *testing.T) {
	w := httptest.NewRecorder()
	took, logged := followQuietly(t, w, NewFold("t"))
	require.Equal(t, patience, took)
	require.Contains(t, w.Body.String(), interruptedText)
	require.Contains(t, logged, "has not called provider.Reply")
}

// A stalledWriter takes nothing before its deadline.
type stalledWriter struct {
	http.ResponseWriter
	deadline time.Time
}

func (w *stalledWriter) SetWriteDeadline(deadline time.Time) error {
	w.deadline = deadline
	return nil
}

func (w *stalledWriter) FlushError() error {
	time.Sleep(time.Until(w.deadline))
	return os.ErrDeadlineExceeded
}

func TestAStalledClientIsDropped(t *testing.T) {
	took, logged := followQuietly(t, &stalledWriter{ResponseWriter: httptest.NewRecorder()}, newTape(t).Fold)
	require.Equal(t, stall, took)
	require.Empty(t, logged)
}

func TestAWriterThatCannotFlushIsReported(t *testing.T) {
	w := httptest.NewRecorder()
	_, logged := followQuietly(t, struct{ http.ResponseWriter }{w}, newTape(t).Fold)
	require.Contains(t, logged, "Flush or Unwrap")
	require.Contains(t, w.Body.String(), interruptedText)
}
