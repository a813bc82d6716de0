package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/streambed/streambed"
)

// resolve finds the stream. One whose state is damaged has only its ID and Name, so that it can still be removed.
func (s *selector) resolve(ctx context.Context, c *console, store streambed.Store) (streambed.Info, error) {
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
	found, err := namesakes(ctx, store, name)
	switch {
	case err != nil:
		return streambed.Info{}, err
	case len(found) == 0:
		return streambed.Info{}, missing(ctx, store, name)
	case s.run != "":
		return withRun(ctx, store, found, s.run)
	}
	newest := slices.MaxFunc(found, func(a, b streambed.Info) int {
		return cmp.Or(a.Created.Compare(b.Created), bytes.Compare(a.ID[:], b.ID[:]))
	})
	if len(found) > 1 {
		if i := slices.IndexFunc(found, func(info streambed.Info) bool { return isDamaged(&info) }); i >= 0 {
			return streambed.Info{}, exitDamaged.errorf("the stream of %s is damaged, and may be the newest; choose with -r", found[i].Name)
		}
		c.notef("Using the newest of %d streams with this id: %s", len(found), arguments(newest.Name))
	}
	return newest, nil
}

// namesakes returns the streams that have this name with any run, or none.
func namesakes(ctx context.Context, store streambed.Store, name streambed.Name) (found []streambed.Info, _ error) {
	info, err := store.Lookup(ctx, name)
	if damage, ok := errors.AsType[*streambed.CorruptError](err); ok && damage.Stream != (streambed.StreamID{}) {
		info, err = streambed.Info{ID: damage.Stream, Name: name}, nil
	}
	if err == nil {
		found = append(found, info)
	} else if !errors.Is(err, streambed.ErrNotFound) {
		return nil, err
	}
	if name.Owner == streambed.OwnerNone {
		return found, nil
	}
	prefix := streambed.Name{Owner: name.Owner, Namespace: name.Namespace, ID: name.ID}
	for info, err := range listed(ctx, store, streambed.ListRequest{Prefix: &prefix, After: &name, Limit: 100}) {
		if err != nil || info.Name.ID != name.ID || info.Name.Activity != name.Activity {
			return found, err
		}
		found = append(found, info)
	}
	return found, nil
}

// withRun returns the one of the streams whose chain has the run.
func withRun(ctx context.Context, store streambed.Store, streams []streambed.Info, run string) (streambed.Info, error) {
	if i := slices.IndexFunc(streams, func(info streambed.Info) bool { return info.Name.Run == run || info.Run == run }); i >= 0 {
		return streams[i], nil
	}
	for _, info := range streams {
		if isDamaged(&info) || info.Name.Owner != streambed.OwnerWorkflow {
			continue
		}
		if ended, err := store.Runs(ctx, info.ID, run, 1); err != nil || (len(ended) > 0 && ended[0].ID == run) {
			return info, err
		}
	}
	name := streams[0].Name
	name.Run = ""
	return streambed.Info{}, exitNotFound.errorf("no stream of %s knows run %q; 'streambed ls %s' shows the first run of each", name, run, shellWord(name.ID))
}

// missing explains that no stream has this name, and offers one of another kind or namespace that has its id.
func missing(ctx context.Context, store streambed.Store, name streambed.Name) error {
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
func similar(ctx context.Context, store streambed.Store, name streambed.Name) (streambed.Name, bool) {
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
