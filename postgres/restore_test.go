//go:build postgres

package postgres

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

// The server does not restart, and the second process finds the stream just as it had cached it.
func TestRowsThatArePutBackUnderLiveProcessesBeginAnEpoch(t *testing.T) {
	ctx, url := t.Context(), newURL(server)
	a, b := open(t, url), open(t, url)
	query := func(statements string) {
		require.NoError(t, server.Query(ctx, strings.ReplaceAll(statements, "@", a.quoted)))
	}
	id := create(t, a, "s")
	kept, err := b.Append(ctx, request(id, 0, "a"))
	require.NoError(t, err)
	query("create table @.old_streams as table @.streams; create table @.old_entries as table @.entries")
	lost, err := a.Append(ctx, request(id, 1, "b"))
	require.NoError(t, err)

	query("truncate @.streams, @.entries; insert into @.streams table @.old_streams; insert into @.entries table @.old_entries")
	put(t, b, id, 1, "X", "Y")
	for _, s := range []*Store{a, b} {
		_, err := s.Read(ctx, streambed.ReadRequest{Stream: id, Start: streambed.After(lost)})
		require.ErrorIs(t, err, streambed.ErrRolledBack)
		page, err := s.Read(ctx, streambed.ReadRequest{Stream: id, Start: streambed.After(kept)})
		require.NoError(t, err)
		require.Len(t, page.Records, 2)
	}
}
