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
	switch other, found, err := similar(ctx, store, name); {
	case err != nil:
		return exitNotFound.errorf("%s, and the search for another with that id failed: %w", what, err)
	case found:
		return exitNotFound.errorf("%s; did you mean %s?", what, arguments(other))
	}
	return exitNotFound.errorf("%s; 'streambed ls' lists the streams", what)
}

// similar returns a name with the same id, of any kind and in any namespace.
func similar(ctx context.Context, store protocol.Store, name streambed.Name) (_ streambed.Name, found bool, _ error) {
	others, err := catalog.Groups(ctx, store, false)
	if err != nil {
		return streambed.Name{}, false, err
	}
	for _, prefix := range others {
		prefix.ID = name.ID
		page, err := store.List(ctx, streambed.ListRequest{Prefix: &prefix, Limit: 1})
		if err != nil {
			return streambed.Name{}, false, err
		}
		if len(page) > 0 && page[0].Name.ID == name.ID {
			page[0].Name.Run = ""
			return page[0].Name, true, nil
		}
	}
	return streambed.Name{}, false, nil
}
