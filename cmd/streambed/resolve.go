package main

import (
	"context"
	"errors"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/catalog"
	"github.com/streambed/streambed/protocol"
)

// resolve finds the stream. One whose state is damaged has only its ID and Name, so that it can still be removed.
func (s *selector) resolve(ctx context.Context, c *console, store protocol.Store) (streambed.Info, error) {
	if s.id != "" {
		var id streambed.StreamID
		_ = id.UnmarshalText([]byte(s.id)) // It has passed validate.
		info, err := store.Describe(ctx, id)
		if isDamage(err) {
			return streambed.Info{ID: id, Name: streambed.Name{ID: s.id}}, nil
		}
		return info, err
	}
	name := s.name()
	sought := name
	sought.Run = s.run
	found, among, err := catalog.Find(ctx, store, sought)
	switch absent := errors.Is(err, streambed.ErrNotFound); {
	case absent && among == 0:
		err = missing(ctx, store, name)
	case absent:
		err = exitNotFound.errorf("no stream of %s knows run %q; 'streambed ls %s' shows the first run of each", name, s.run, shellWord(name.ID))
	case err == nil && among > 1 && s.run == "":
		c.notef("Using the newest of %d streams with this id: %s", among, arguments(found.Name))
	}
	return found, err
}

// missing explains that no stream has this name, and offers one of another kind or namespace that has its id.
func missing(ctx context.Context, store protocol.Store, name streambed.Name) error {
	what := "there is no stream of " + name.String()
	if name.Owner == streambed.OwnerNone {
		what = "there is no standalone stream " + name.String()
	}
	if other, ok := similar(ctx, store, name); ok {
		return exitNotFound.errorf("%s; did you mean %s?", what, arguments(other))
	}
	return exitNotFound.errorf("%s; 'streambed ls' lists the streams", what)
}

// similar is for advice alone, so it takes an error for no answer.
func similar(ctx context.Context, store protocol.Store, name streambed.Name) (streambed.Name, bool) {
	others, _ := groups(ctx, store)
	for _, prefix := range others {
		prefix.ID = name.ID
		if page, _ := store.List(ctx, streambed.ListRequest{Prefix: &prefix, Limit: 1}); len(page) > 0 && page[0].Name.ID == name.ID {
			page[0].Name.Run = ""
			return page[0].Name, true
		}
	}
	return streambed.Name{}, false
}
