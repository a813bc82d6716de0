package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/internal/subagent"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/lifecycle"
	"github.com/streambed/streambed/provider/internal/outcome"
)

// An activity that writes under its own identity is listed in the store, so that its records can follow what Temporal decides.

// maxLocalWriters bounds the local activities that are remembered for their next attempt.
const maxLocalWriters = 16 << 10

func (a *attempt) identify(call outcome.LocalCall) {
	info := &a.info
	run := info.WorkflowExecution.RunID + info.ActivityRunID
	if info.IsLocalActivity {
		a.identity, a.scheduled = outcome.LocalProducer(run, strconv.Itoa(call.Number)), call.Scheduled
	} else {
		a.identity, a.scheduled = outcome.Producer(run, info.ActivityID, info.ScheduledTime), info.ScheduledTime.UnixMicro()
	}
	if a.shared != (streambed.Name{}) {
		a.identity = subagent.Label(a.identity, info.WorkflowExecution.ID)
	}
}

// writer returns the attempt's one writer for a stream and identity, which defaults to the activity's.
func (a *attempt) writer(ctx context.Context, o *opened, options streambed.ProducerOptions) (*writer, error) {
	info := &a.info
	own := options == streambed.ProducerOptions{}
	options.ID = cmp.Or(options.ID, a.identity)
	var home *opened
	if own {
		var err error
		if home, err = a.home(ctx, o); err != nil {
			return nil, err
		}
	}
	key := writerKey{o.p, o.info.ID, options.ID, options.Attempt}
	if options.Attempt == int64(info.Attempt) {
		key.attempt = 0
	}
	return a.writerFor(key, o, func() (w *writer, err error) {
		if options.Attempt == 0 && options.Sequence == 0 {
			w, err = a.beginWriter(ctx, o, home, options.ID, own)
		} else {
			options.Attempt = cmp.Or(options.Attempt, int64(info.Attempt))
			w, err = beginNumberedWriter(ctx, o, options)
		}
		if err != nil {
			return nil, err
		}
		isHome := o.info.Name.Owner == streambed.OwnerWorkflow && o.info.Name.ID == info.WorkflowExecution.ID
		w.unlisted = home == nil && !isHome
		return w, nil
	})
}

// home returns the stream of the activity's own workflow, or nil if that is in another store than target.
func (a *attempt) home(ctx context.Context, target *opened) (*opened, error) {
	if target.p != a.p {
		return nil, nil
	}
	home, err := a.open(ctx, a.forOwnWriter(a.stream(false)))
	return home, flow.Ignore(err, ErrWrongStore)
}

// forOwnWriter spares the opening of the activity's home what beginning its attempt there will do anyway.
// A retry is not spared: it must meet a verdict on the activity before it supersedes anything.
func (a *attempt) forOwnWriter(s Stream) Stream {
	s.beginsAttempt = s.running && s.p == a.p && s.name.Activity == "" && a.info.Attempt == 1
	return s
}

// beginWriter begins the attempt on a stream, from its checkpoint if it has one. With own, the producer's identity is all the activity's.
func (a *attempt) beginWriter(ctx context.Context, o, home *opened, id string, own bool) (*writer, error) {
	resumed, err := a.resumed()
	if err != nil {
		return nil, err
	}
	mark := resumed.find(o.info.ID, id)
	req, err := a.request(ctx, o.p.process.Store, o.info.ID, id, own)
	if err != nil {
		return nil, err
	}
	req.Keep = mark.Keep.Offset
	number, err := a.begin(ctx, o, home, req)
	switch {
	case own && errors.Is(err, streambed.ErrStreamClosed):
		return newRefusedWriter(o, &req, err), nil
	case !own && isLeftForWrite(err):
		number = req.Attempt
	case err != nil:
		return nil, err
	}
	w := newWriter(o, streambed.ProducerOptions{ID: id, Attempt: number})
	for topic, held := range mark.Held {
		w.hold(topic, "", string(held))
	}
	if own && a.running != nil {
		a.track(o, w)
	}
	return w, nil
}

// newRefusedWriter returns the writer of an attempt that a closed stream did not let begin. It stays refused even if a reset opens the stream again.
func newRefusedWriter(o *opened, req *protocol.AttemptRequest, refusal error) *writer {
	w := newWriter(o, streambed.ProducerOptions{ID: req.Producer, Attempt: req.Attempt})
	w.refusal.Store(&refusal)
	return w
}

// begin returns the attempt's number in the store. With a home, it lists the activity's work there.
func (a *attempt) begin(ctx context.Context, o, home *opened, req protocol.AttemptRequest) (int64, error) {
	if home == nil {
		return o.p.process.Store.BeginAttempt(ctx, req)
	}
	return o.p.owners.BeginAttempt(ctx, home.client, lifecycle.Attempt{
		AttemptRequest: req, Target: &o.info, Home: home.info.ID,
		Work: protocol.Work{
			Producer: req.Producer, Workflow: a.info.WorkflowExecution.ID, Run: a.info.WorkflowExecution.RunID,
			Scheduled: a.scheduled, Local: a.info.IsLocalActivity,
		},
	})
}

// track has the activity's own writer learn of its fence, and a local activity's next attempt learn of the stream.
func (a *attempt) track(o *opened, w *writer) {
	if a.info.IsLocalActivity {
		o.p.rememberLocal(w.ID(), o.info.ID)
		if o.p == a.p {
			o.p.committer.NoteLocalWrite(a.info.WorkflowExecution.RunID)
		}
	}
	o.p.process.Go(func() { w.awaitFence(a.running) })
}

func (a *attempt) request(ctx context.Context, store streambed.Store, stream streambed.StreamID, producer string, own bool) (protocol.AttemptRequest, error) {
	req := protocol.AttemptRequest{Stream: stream, Producer: producer, Attempt: int64(a.info.Attempt)}
	if a.info.IsLocalActivity {
		// A local activity counts from 1 again each time its task is retried.
		before, err := store.DescribeProducer(ctx, stream, producer)
		req.Attempt = max(req.Attempt, before.Attempt+1)
		return req, err
	}
	// An operator can lower an activity's attempt, so the time at which Temporal started it tells which is the newest.
	if own {
		req.Started = a.info.StartedTime.UnixMicro()
	}
	return req, nil
}

func (p *Provider) rememberLocal(producer string, stream streambed.StreamID) {
	streams, _ := p.localWriters.Get(producer)
	if !slices.Contains(streams, stream) {
		p.localWriters.Add(producer, append(slices.Clip(streams), stream))
	}
}

// resume begins the attempt wherever an earlier one is known to have written, since this one may open no producer.
//
// For any other activity a verdict takes back what the earlier attempts wrote. But History has no
// checkpoint, so the verdict would take back too much, and it has no attempts of a local activity.
func (a *attempt) resume(ctx context.Context) error {
	p, producer := a.p, a.identity
	var marks checkpoint
	if a.info.IsLocalActivity {
		streams, _ := p.localWriters.Get(producer)
		for _, stream := range streams {
			marks = append(marks, mark{Producer: producer, Keep: streambed.Cursor{Stream: stream}})
		}
	} else {
		var err error
		if marks, err = a.resumed(); err != nil {
			return err
		}
	}
	for _, mark := range marks {
		if mark.Producer != producer {
			continue
		}
		req, err := a.request(ctx, p.process.Store, mark.Keep.Stream, producer, true)
		if err == nil {
			req.Keep = mark.Keep.Offset
			_, err = p.process.Store.BeginAttempt(ctx, req)
		}
		if err != nil && !errors.Is(err, streambed.ErrNotFound) && !errors.Is(err, streambed.ErrStreamClosed) {
			return fmt.Errorf("streambed: resuming the activity's records: %w", err)
		}
	}
	return nil
}
