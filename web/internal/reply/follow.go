package reply

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/lag"
)

// Follow sends a reply, from where its fold stands to its end. Whatever goes wrong, the encoder is given an ending.
func (l *Log) Follow(ctx context.Context, f *Fold, e Encoder, out *Response) {
	err := l.follow(ctx, f, e, out)
	switch {
	case errors.Is(out.err, http.ErrNotSupported):
		report(ctx, l.Conversation, out.err)
		// The client gets this when the handler returns.
		out.err = nil
		e.End(Ending{streambed.Failed, interruptedText})
	case out.err != nil:
		// The client has gone, or stalled.
	case err != nil:
		report(ctx, l.Conversation, err)
		e.End(Ending{streambed.Failed, interruptedText})
	default:
		e.End(f.Ending())
	}
	out.flush()
}

func (l *Log) follow(ctx context.Context, f *Fold, e Encoder, out *Response) error {
	if f.Ended() && f.hasBeginning() {
		f.Update(e)
		return nil
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if l.Provider != nil && l.info.Name.Owner != streambed.OwnerNone {
		// A workflow that is terminated has no last task to close its stream.
		owner, stop := l.Provider.Watch(l.info.ID)
		defer stop()
		defer context.AfterFunc(owner, func() { cancel(context.Cause(owner)) })()
	}
	pages := l.pages(ctx, cancel, l.request(f))
	subscriber, more := lag.Join(l.Provider, lag.Chat, l.info.Name.Namespace), false
	defer subscriber.Leave()
	// The reply so far is sent first.
	subscriber.Delivering(time.Now())
	heartbeats := time.NewTicker(heartbeat)
	defer heartbeats.Stop()
	for overdue := time.After(patience); ; {
		begun := f.hasBeginning()
		if begun {
			f.Update(e)
		}
		switch {
		case f.Ended() && !begun:
			return f.errNoBeginning()
		case f.Ended():
			return nil
		}
		if out.flush(); out.err != nil {
			return out.err
		}
		subscriber.Delivered(more)
		select {
		case page := <-pages:
			subscriber.Delivering(lag.FirstTime(&page))
			more = page.More
			if err := l.applyPage(f, &page); err != nil {
				return err
			}
		case <-heartbeats.C:
			out.write([]byte(":\n\n"))
		case <-overdue:
			if !begun {
				return f.errNoBeginning()
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// hasBeginning reports whether the fold is known to have the reply from its first record.
func (f *Fold) hasBeginning() bool {
	return f.turn != nil || f.undone || (!f.afterTruncation && (len(f.byProducer) > 0 || f.finished))
}

func (f *Fold) errNoBeginning() error {
	return fmt.Errorf("the reply to turn %q has no beginning: the workflow has not called provider.Reply for it, or the stream's policy has truncated it", f.turnID)
}

// pages follows the stream on a goroutine, which ends with ctx. It gives an error to fail.
func (l *Log) pages(ctx context.Context, fail context.CancelCauseFunc, req streambed.ReadRequest) <-chan streambed.Page {
	pages := make(chan streambed.Page)
	go func() {
		for page, err := range l.Store.Follow(ctx, req) {
			if err != nil {
				fail(err)
				return
			}
			select {
			case pages <- page:
			case <-ctx.Done():
				return
			}
		}
	}()
	return pages
}
