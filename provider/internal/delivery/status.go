package delivery

import (
	"context"
	"errors"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

var errOtherMoved = errors.New("another stream has something for the run")

// A statusSource gives a run's status each time that it changes. A store's operation touches
// one stream, so whether the run is behind in the others that it reads is found out here.
type statusSource struct {
	*Deliverer
	req protocol.RunRequest
	// last is the store's last answer. BehindAt is the last revision at which another stream had something for the run.
	last     protocol.RunStatus
	behindAt int64
	// watches has, for each of the other streams, what stops the watch on its owner.
	watches map[streambed.StreamID]func()
}

func (s *statusSource) next(ctx context.Context) (protocol.RunStatus, error) {
	waiting, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	for _, other := range s.last.Others {
		if !other.Idle && s.behindAt != s.last.Revision {
			s.Go(func() {
				s.awaitNews(waiting, other)
				cancel(errOtherMoved)
			})
		}
	}
	status, err := s.Store.AwaitRun(waiting, s.req)
	switch {
	case err == nil:
		s.last, s.req.Revision, s.req.Behind = status, status.Revision, status.Behind
		s.watchOwners(ctx, status.Others)
	case errors.Is(context.Cause(waiting), errOtherMoved):
		status, s.behindAt = s.last, s.last.Revision
	default:
		return status, err
	}
	status.Behind = status.Behind || s.behindAt == status.Revision
	return status, nil
}

// awaitNews returns when a look would find a record, a notice, the stream's end or an error.
func (s *statusSource) awaitNews(ctx context.Context, other protocol.OtherStream) {
	req := streambed.ReadRequest{Stream: other.Seen.Stream, Start: streambed.After(other.Seen), Topics: other.Topics, Limit: 1, Pinned: true}
	for page, err := range s.Store.Follow(ctx, req) {
		if err != nil || len(page.Records) > 0 {
			return
		}
	}
}

// watchOwners has each of these streams, and no other, closed when its owner is terminated.
func (s *statusSource) watchOwners(ctx context.Context, others []protocol.OtherStream) {
	for id, stop := range s.watches {
		if !slices.ContainsFunc(others, func(other protocol.OtherStream) bool { return other.Seen.Stream == id }) {
			stop()
			delete(s.watches, id)
		}
	}
	for _, other := range others {
		if id := other.Seen.Stream; s.watches[id] == nil {
			if s.watches == nil {
				s.watches = map[streambed.StreamID]func(){}
			}
			s.watches[id] = s.watchOwner(ctx, id)
		}
	}
}

func (s *statusSource) watchOwner(ctx context.Context, id streambed.StreamID) (stop func()) {
	stream, err := s.Store.Describe(ctx, id)
	if err == nil {
		_, err = s.Clients.ServerIn(stream.Name.Namespace)
	}
	if err != nil || stream.Name.Owner == streambed.OwnerNone {
		return func() {}
	}
	return s.owners.WatchList(id)
}
