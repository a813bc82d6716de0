package provider

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/catalog"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/provider/internal/lifecycle"
)

// FollowReuse makes a read go on from one stream of a workflow id to the next, as when update-with-start
// begins a new workflow under an old id. A [streambed.Reused] notice marks each change, and a cursor resumes
// across it. A subscription then ends only with its context or an error. Other uses of the handle are as before.
//
// [streambed.Beginning] is that of the id's oldest stream, and the starts that count from
// the end or name an offset are within its newest. With [Stream.Run], all are in that run's.
func (s Stream) FollowReuse() Stream {
	s.followsReuse = true
	return s
}

// readSuccession reads the streams of a workflow id, one after another.
func readSuccession[T any](ctx context.Context, s Stream, req streambed.ReadRequest, use lifecycle.Use, yield func(Record[T], error) bool) error {
	if req.Start.Origin == streambed.FromCursor {
		// The stream at which the reader began may be gone by now.
		s.name.Run = ""
	}
	// This finds a wrong set-up, and puts every task that Temporal has accepted into the newest stream.
	named, err := s.open(ctx, use)
	if err != nil {
		return err
	}
	name := named.info.Name
	if s.name.Run == "" {
		name.Run = ""
	}
	for succession := catalog.NewSuccession(s.p.process.Store, name); ; {
		step, err := s.awaitStep(ctx, succession, req.Start, use)
		if err != nil {
			return flow.Ignore(err, catalog.ErrCaughtUp)
		}
		o, err := s.openStep(ctx, named, &step.Stream, use)
		if err != nil {
			return err
		}
		if step.Notice != nil {
			notice, err := newDecoder[T](o.codec, o.info.ID).next([]streambed.Record{*step.Notice})
			if !yield(notice, err) {
				return nil
			}
			req.Start = req.Start.After(notice.Cursor)
		}
		r, err := readOpened(ctx, o, req, use, yield)
		req.Start = r.req.Start
		switch {
		case r.stopped:
			return nil
		case r.closed != "", errors.Is(err, streambed.ErrNotFound) && o.isDeleted(ctx):
			// The next notice tells of an owner that vanished, and of a stream that was deleted.
		case err != nil || o.info.Closed == "":
			return err
		default:
			// A snapshot stops at the stream's last offset, short of some notices there.
			req.Start = req.Start.After(o.info.Latest)
		}
	}
}

// awaitStep waits, unless the read is a snapshot. It asks only the store, so an idle reader costs Temporal nothing.
func (s Stream) awaitStep(ctx context.Context, succession *catalog.Succession, start streambed.Start, use lifecycle.Use) (catalog.Step, error) {
	closing := s.p.process.Context
	for delays := flow.BackOff(20*time.Millisecond, time.Second); ; {
		step, err := succession.Locate(ctx, start)
		if !errors.Is(err, catalog.ErrCaughtUp) || use != lifecycle.ToFollow {
			return step, err
		}
		if err := cmp.Or(flow.Pause(ctx, delays.NextBackOff(), closing.Done()), context.Cause(closing)); err != nil {
			return step, err
		}
	}
}

// openStep returns one of the id's streams, to be read through the same client as another.
func (s Stream) openStep(ctx context.Context, other *opened, info *streambed.Info, use lifecycle.Use) (*opened, error) {
	if use == lifecycle.ToLook && info.Closed == "" && info.ID != other.info.ID {
		// Its owner may have closed unseen, and the snapshot would end here. A subscription's watch finds that out.
		return s.Run(info.Name.Run).open(ctx, use)
	}
	return &opened{p: s.p, client: other.client, info: *info, codec: newCodec(ctx, other.client, info.Name)}, nil
}

func (o *opened) isDeleted(ctx context.Context) bool {
	_, err := o.p.process.Store.Describe(ctx, o.info.ID)
	return errors.Is(err, streambed.ErrNotFound)
}
