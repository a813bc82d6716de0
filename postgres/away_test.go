//go:build postgres

package postgres

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/pgserver"
)

func TestAStoreCanBeOpenedWhileItsServerIsAway(t *testing.T) {
	t.Parallel()
	own, err := pgserver.Start(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, own.Remove()) })
	pooler, url := startPooler(t, own, "transaction"), newURL(own)
	own.Stop()

	require.ErrorContains(t, second(Open(t.Context(), url, Options{MustConnect: true})), "connection refused")
	idle, busy, closed := open(t, url), open(t, url), open(t, url)
	// With TLS only preferred, a server that has none is no refusal.
	preferring := open(t, strings.Replace(url, "sslmode=disable", "sslmode=prefer", 1))
	pooled := openPooled(t, strings.Replace(url, own.Address, pooler.Address, 1), own)
	refused := map[string]*Store{
		"password authentication failed": open(t, strings.Replace(url, own.Password, "wrong", 1)),
		"server refused TLS":             open(t, strings.Replace(url, "sslmode=disable", "sslmode=require", 1)),
	}
	require.Empty(t, idle.ID())
	require.NoError(t, closed.Close())

	brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err = busy.Describe(brief, streambed.StreamID{1})
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.ErrorContains(t, err, "connection refused")
	created := make(chan error, 1)
	go func() {
		created <- second(busy.Create(t.Context(), streambed.Name{ID: "s"}, streambed.CreateOptions{}))
	}()

	require.NoError(t, own.Restart(t.Context()))
	require.NoError(t, next(t, created))
	require.NotEmpty(t, busy.ID())
	for _, s := range []*Store{idle, preferring, pooled} {
		require.Eventually(t, func() bool { return s.ID() == busy.ID() }, wait, tick, "no call is needed")
	}
	requireNotified(t, busy, pooled)

	ctx, cancel := context.WithTimeout(t.Context(), wait)
	defer cancel()
	for want, s := range refused {
		require.ErrorContains(t, second(s.List(ctx, streambed.ListRequest{})), want)
		require.ErrorContains(t, second(s.Describe(ctx, streambed.StreamID{1})), want)
		require.NoError(t, ctx.Err())
		require.Empty(t, s.ID())
	}
}

func TestARefusalThatLooksLikeAnOutageFailsOpen(t *testing.T) {
	t.Parallel()
	pooled := newURL(startPooler(t, server, "session"))
	for url, want := range map[string]string{
		strings.Replace(newURL(server), "sslmode=disable", "sslmode=require", 1): "server refused TLS",
		strings.Replace(pooled, server.Password, "wrong", 1):                     "authentication failed",
		strings.Replace(pooled, "//postgres:", "//nobody:", 1):                   "authentication failed",
		strings.Replace(pooled, "/postgres?", "/absent?", 1):                     "absent",
		pooled + "&search_path=public":                                           "unsupported startup parameter",
	} {
		require.ErrorContains(t, second(Open(t.Context(), url, Options{})), want, url)
	}
}
