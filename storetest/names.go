package storetest

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

func workflow(id, run string) streambed.Name {
	return streambed.Name{Owner: streambed.OwnerWorkflow, Namespace: "ns", ID: id, Run: run}
}

func (f *fixture) list(req streambed.ListRequest) (names []streambed.Name) {
	f.t.Helper()
	for {
		infos, err := f.List(f.ctx, req)
		f.ok(err)
		if len(infos) == 0 {
			return names
		}
		if req.Limit > 0 {
			require.LessOrEqual(f.t, len(infos), req.Limit)
		}
		for _, info := range infos {
			names = append(names, info.Name)
		}
		req.After = &infos[len(infos)-1].Name
	}
}

var nameChecks = []check{
	{"AStreamKnowsThatTheNextOfItsIDWasDeleted", func(t *testing.T, f *fixture) {
		var ids []streambed.StreamID
		for _, run := range []string{"z", "y", "x"} {
			ids = append(ids, f.create(streambed.Name{Owner: streambed.OwnerWorkflow, ID: "reused", Run: run}).ID)
		}
		f.ok(f.Delete(f.ctx, ids[1]))
		f.andReopened(func() {
			f.id = ids[0]
			require.True(t, f.info().NextDeleted)
			f.id = ids[2]
			require.False(t, f.info().NextDeleted)
		})
	}},
	{"CreateIsIdempotent", func(t *testing.T, f *fixture) {
		store, made := f.ID(), f.info()
		require.NotEmpty(t, store)
		require.False(t, made.Created.IsZero())
		require.Equal(t, streambed.Info{ID: f.id, Name: fixtureName, Created: made.Created, Latest: f.at(0)}, made)
		f.andReopened(func() {
			require.Equal(t, store, f.ID())
			require.Equal(t, made, f.create(fixtureName))
			found, err := f.Lookup(f.ctx, fixtureName)
			f.ok(err)
			require.Equal(t, made, found)
			require.ErrorIs(t, second(f.Lookup(f.ctx, streambed.Name{ID: fixtureName.ID})), streambed.ErrNotFound)
		})
	}},
	{"InvalidNamesAreRefused", func(t *testing.T, f *fixture) {
		for _, name := range []streambed.Name{{}, {ID: "\xff"}, {ID: "a", Run: "r"}, {ID: "a", Owner: "nobody"}} {
			require.ErrorIs(t, second(f.Create(f.ctx, name, streambed.CreateOptions{})), streambed.ErrInvalid, name)
			require.ErrorIs(t, second(f.Lookup(f.ctx, name)), streambed.ErrInvalid, name)
		}
		require.ErrorIs(t, second(f.List(f.ctx, streambed.ListRequest{Limit: -1})), streambed.ErrInvalid)
		require.Len(t, f.list(streambed.ListRequest{}), 1)
	}},
	{"TheFirstRunAdopts", func(t *testing.T, f *fixture) {
		f.id = f.create(workflow("w", "")).ID
		f.put("p", 1, 0, "early")
		require.ErrorIs(t, second(f.Lookup(f.ctx, workflow("w", "r1"))), streambed.ErrNotFound)
		f.andReopened(func() {
			adopted := f.create(workflow("w", "r1"))
			require.Equal(t, f.id, adopted.ID)
			require.Equal(t, workflow("w", "r1"), adopted.Name)
			require.Equal(t, "early", f.all())
			require.ErrorIs(t, second(f.Lookup(f.ctx, workflow("w", ""))), streambed.ErrNotFound)
			require.NotEqual(t, f.id, f.create(workflow("w", "r2")).ID, "a reused workflow id is a new stream")
		})
	}},
	{"ListOrdersPagesAndFilters", func(t *testing.T, f *fixture) {
		ordered := []streambed.Name{
			{ID: "a"}, {ID: "a\x00"}, {ID: "a\x00\x01"}, {ID: "a\x01"}, {ID: "a%"}, {ID: "a/b"}, {ID: "aé"}, {ID: "b"},
			{Namespace: "a", ID: "b"}, fixtureName,
			workflow("a", "r1"), workflow("a", "r2"), workflow("a\x00\x01r1", ""), workflow("b", "r"),
		}
		for _, name := range slices.Backward(ordered) {
			f.create(name)
		}
		f.andReopened(func() {
			for _, limit := range []int{0, 1, 3, 5000} {
				list := func(prefix, after *streambed.Name) []streambed.Name {
					return f.list(streambed.ListRequest{Prefix: prefix, After: after, Limit: limit})
				}
				require.Equal(t, ordered, list(nil, nil))
				require.Equal(t, ordered[:8], list(&streambed.Name{}, nil))
				require.Equal(t, ordered[:7], list(&ordered[0], nil))
				require.Equal(t, ordered[1:3], list(&ordered[1], nil))
				require.Equal(t, ordered[4:5], list(&ordered[4], nil))
				require.Equal(t, ordered[10:13], list(new(workflow("a", "")), &ordered[0]))
				require.Equal(t, ordered[7:], list(nil, &streambed.Name{ID: "aéz"}))
				require.Empty(t, list(&ordered[0], &ordered[9]))
			}
		})
	}},
	{"ADeletedNameMakesANewStream", func(t *testing.T, f *fixture) {
		old := f.put("p", 2, 0, "old")
		f.ok(f.Delete(f.ctx, f.id))
		f.andReopened(func() {
			f.ok(f.Delete(f.ctx, f.id))
			require.ErrorIs(t, second(f.Lookup(f.ctx, fixtureName)), streambed.ErrNotFound)
			require.Empty(t, f.list(streambed.ListRequest{}))
		})
		f.id = f.create(fixtureName).ID
		require.NotEqual(t, old.Stream, f.id)
		require.Equal(t, f.at(1), f.put("p", 1, 0, "new"))
		require.ErrorIs(t, f.readError(streambed.After(old)), streambed.ErrForeignCursor)
		f.ok(f.Delete(f.ctx, old.Stream))
		require.Equal(t, "new", f.all())
	}},
}
