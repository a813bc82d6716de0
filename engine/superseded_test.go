package engine

import (
	"context"
	"fmt"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/core"
)

// A keyCounter counts the keys that reads scan.
type keyCounter struct {
	core.Backend
	index.View
	keys int
}

func (c *keyCounter) Read(ctx context.Context, id streambed.StreamID, f core.ReadFunc) error {
	return c.Backend.Read(ctx, id, func(view index.View, snapshot *index.Snapshot) error {
		c.View = view
		return f(c, snapshot)
	})
}

func (c *keyCounter) Scan(from, to []byte, order index.Order, visit func(key, value []byte) (bool, error)) error {
	return c.View.Scan(from, to, order, func(key, value []byte) (bool, error) {
		c.keys++
		return visit(key, value)
	})
}

func TestSkippingSupersededRecordsCostsNoMoreThanTheRead(t *testing.T) {
	const producers = 2000
	r := newRig(t, vfs.NewMem())
	for i := range producers {
		r.ok(r.put(fmt.Sprint(i), 1, 0, "draft"))
		r.ok(r.put(fmt.Sprint(i), 2, 0, "final"))
	}
	r.reopen()
	scanned := func(start streambed.Start, want int) int {
		counter := &keyCounter{Backend: backend{r.Store}}
		store, finals := core.NewMethods(counter), 0
		for req, more := (streambed.ReadRequest{Stream: r.stream, Start: start, Limit: 20}), true; more; {
			page, err := store.Read(t.Context(), req)
			r.ok(err)
			for _, record := range page.Records {
				require.NotEqual(t, "draft", string(record.Body))
				if record.Kind == streambed.Data {
					finals++
				}
			}
			req.Start, more = req.Start.After(page.Next), page.More
		}
		require.Equal(t, want, finals)
		t.Logf("%d records scanned %d keys", finals, counter.keys)
		return counter.keys
	}
	// Reading all later notices for each page would scan about 50 keys for each record.
	require.Less(t, scanned(streambed.Beginning().SkipSuperseded(), producers), 8*producers)
	require.Less(t, scanned(streambed.Last(5).SkipSuperseded(), 5), 100)
}
