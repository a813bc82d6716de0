package core

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"

	"github.com/google/uuid"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/flow"
)

// NewStoreID returns the identity of a new store.
func NewStoreID() []byte {
	var random [8]byte
	_, _ = rand.Read(random[:]) // It cannot fail.
	return base64.RawURLEncoding.AppendEncode(nil, random[:])
}

// Resolve says how to create a name: by running op on the stream that has it or
// awaits it or, if op is nil, by [index.Create] with a new id. The caller keeps
// other creations of names with the same ID away until that is done.
func Resolve(names index.View, name streambed.Name, options streambed.CreateOptions) (_ streambed.StreamID, op Operation, _ error) {
	id, err := index.Lookup(names, name)
	if !errors.Is(err, streambed.ErrNotFound) || errors.Is(err, streambed.ErrErased) {
		return id, func(st *index.Stream, tx *index.Tx) error { return st.Recreate(tx, options) }, err
	}
	if early := name; name.Run != "" {
		early.Run = ""
		id, err = index.Lookup(names, early)
		if !errors.Is(err, streambed.ErrNotFound) {
			return id, func(st *index.Stream, tx *index.Tx) error {
				st.Adopt(tx, name.Run, options)
				return nil
			}, err
		}
	}
	// Ids in order of time keep the streams in use together on disk, so that compactions leave old ones alone.
	fresh, err := uuid.NewV7()
	return streambed.StreamID(fresh), nil, err
}

// Create implements [streambed.Store].
func (m Methods) Create(ctx context.Context, name streambed.Name, options streambed.CreateOptions) (streambed.Info, error) {
	if err := options.Validate(name); err != nil {
		return streambed.Info{}, err
	}
	for {
		id, err := m.backend.Create(ctx, name, options)
		if err != nil {
			return streambed.Info{}, err
		}
		// Deleted at once by someone else, the stream is made again.
		if info, err := m.Describe(ctx, id); !errors.Is(err, streambed.ErrNotFound) {
			return info, err
		}
	}
}

// Lookup implements [streambed.Store].
func (m Methods) Lookup(ctx context.Context, name streambed.Name) (streambed.Info, error) {
	id, err := m.backend.Lookup(ctx, name)
	if err != nil {
		return streambed.Info{}, err
	}
	return m.Describe(ctx, id)
}

// Delete implements [streambed.Store].
func (m Methods) Delete(ctx context.Context, id streambed.StreamID) error {
	// The mark comes first, so that no crash leaves a deletion without it.
	if err := m.markPrevious(ctx, id); err != nil && !errors.Is(err, streambed.ErrNotFound) && !IsCorrupt(err) {
		return err
	}
	later := false
	err := m.backend.DeleteIf(ctx, id, func(h *index.Head) bool {
		later = h.OutlivesDeletion()
		return h.Erased() == nil && !later
	})
	if err == nil && later {
		err = m.backend.Write(ctx, id, func(st *index.Stream, tx *index.Tx) error {
			st.DeleteLater(tx)
			return nil
		})
	}
	return flow.Ignore(err, streambed.ErrNotFound)
}

// markPrevious leaves word of a workflow's stream that is about to be deleted, for readers that follow its id from an earlier one.
func (m Methods) markPrevious(ctx context.Context, id streambed.StreamID) error {
	info, err := m.Describe(ctx, id)
	if err != nil || info.Name.Owner != streambed.OwnerWorkflow || info.Name.Channel != "" {
		return err
	}
	previous, err := List(ctx, m.backend, func(v index.View) (streambed.StreamID, error) {
		return index.Previous(v, index.Listed{Name: info.Name, ID: id})
	})
	if err != nil || previous == (streambed.StreamID{}) {
		return err
	}
	return m.backend.Write(ctx, previous, func(st *index.Stream, tx *index.Tx) error {
		st.NoteNextDeleted(tx)
		return nil
	})
}

// List implements [streambed.Store]. A stream whose state is damaged has only its ID and Name.
func (m Methods) List(ctx context.Context, req streambed.ListRequest) (infos []streambed.Info, err error) {
	for len(infos) == 0 {
		listed, err := List(ctx, m.backend, func(v index.View) ([]index.Listed, error) { return index.List(v, req) })
		if err != nil || len(listed) == 0 {
			return nil, err
		}
		for _, entry := range listed {
			// A stream deleted or adopted since the scan is left out.
			switch info, err := m.Describe(ctx, entry.ID); {
			case err == nil && info.Name == entry.Name:
				infos = append(infos, info)
			case IsCorrupt(err):
				// Listed all the same, so that it can be found and deleted.
				infos = append(infos, streambed.Info{ID: entry.ID, Name: entry.Name})
			case err != nil && !errors.Is(err, streambed.ErrNotFound):
				return nil, err
			}
		}
		req.After = &listed[len(listed)-1].Name
	}
	return infos, nil
}
