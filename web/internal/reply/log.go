package reply

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/web"
	"github.com/streambed/streambed/web/chat"
)

// patience is how long a request waits for the store, for Temporal, and for its reply to begin.
const patience = 20 * time.Second

// A Log is a conversation's stream, as one request has found it.
type Log struct {
	chat.Conversation
	info streambed.Info
	// decode is nil on the store alone.
	decode web.Decoder
}

// Open finds a conversation. If there is none, the error matches [streambed.ErrNotFound].
func Open(ctx context.Context, c chat.Conversation) (_ *Log, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	l := &Log{Conversation: c}
	switch {
	case c.Provider != nil:
		if l.info, err = c.Provider.Find(ctx, c.Name); err == nil {
			l.decode, err = c.Provider.Decoder(l.info.Name)
		}
	case c.Store != nil:
		l.info, err = c.Store.Lookup(ctx, c.Name)
	default:
		err = errors.New("the zero chat.Conversation names nothing; get one from a provider's Chat method")
	}
	return l, err
}

// Reply returns a turn's reply as far as it has come.
func (l *Log) Reply(ctx context.Context, turnID string) (*Fold, error) {
	f := NewFold(turnID)
	err := l.scan(ctx, l.request(f), func(page *streambed.Page) (bool, error) {
		err := l.applyPage(f, page)
		return !f.Ended(), err
	})
	return f, err
}

// request reads on from where a fold stands.
func (l *Log) request(f *Fold) streambed.ReadRequest {
	return streambed.ReadRequest{Stream: l.info.ID, Start: streambed.After(f.next).SkipSuperseded(), Topics: []string{chat.ReplyPrefix + f.turnID}}
}

func (l *Log) applyPage(f *Fold, page *streambed.Page) error {
	if f.next.IsZero() {
		f.afterTruncation = page.Base > 0
	}
	err := l.each(page.Records, f.Apply)
	if err == nil {
		f.next, f.closed = page.Next, page.Closed
	}
	return err
}

// UnderWay returns the newest reply, after the earlier ones that it continues. It returns none if that has ended.
func (l *Log) UnderWay(ctx context.Context) ([]*Fold, error) {
	ids, err := l.turns(ctx, streambed.Last(1))
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	f, err := l.Reply(ctx, ids[len(ids)-1])
	if err != nil || f.Ended() {
		return nil, err
	}
	replies := []*Fold{f}
	if !f.continues() {
		return replies, nil
	}
	if ids, err = l.turns(ctx, streambed.Beginning()); err != nil {
		return nil, err
	}
	for i := slices.Index(ids, f.turnID) - 1; i >= 0 && f.continues(); i-- {
		if f, err = l.Reply(ctx, ids[i]); err != nil {
			return nil, err
		}
		if f.turn != nil {
			replies = append(replies, f)
		}
	}
	slices.Reverse(replies)
	return replies, nil
}

func (f *Fold) continues() bool { return f.turn != nil && f.Turn().Message == nil }

// turns returns the ids of the turns that stand.
func (l *Log) turns(ctx context.Context, start streambed.Start) (ids []string, _ error) {
	req := streambed.ReadRequest{Stream: l.info.ID, Start: start.SkipSuperseded(), Topics: []string{chat.TurnsTopic}}
	err := l.scan(ctx, req, func(page *streambed.Page) (bool, error) {
		return true, l.each(page.Records, func(r *streambed.Record) error {
			if r.Kind != streambed.Data {
				return nil
			}
			ids = append(ids, "")
			return json.Unmarshal(r.Body, &ids[len(ids)-1])
		})
	})
	return ids, err
}

// scan visits pages until visit reports false, or has seen all that the stream had when the scan began.
func (l *Log) scan(ctx context.Context, req streambed.ReadRequest, visit func(*streambed.Page) (bool, error)) error {
	for end := int64(-1); ; {
		waiting, cancel := context.WithTimeout(ctx, patience)
		page, err := l.Store.Read(waiting, req)
		cancel()
		if err != nil {
			return err
		}
		if end < 0 {
			end = page.End
		}
		if more, err := visit(&page); err != nil || !more || !page.More || page.Next.Offset > end {
			return err
		}
		req.Start = req.Start.After(page.Next)
	}
}

// each visits records with their values as they were before the codec.
func (l *Log) each(records []streambed.Record, visit func(*streambed.Record) error) error {
	entries, err := l.decoded(records)
	if err != nil {
		return err
	}
	// Each is a copy, since other readers share the store's.
	var r streambed.Record
	for _, r = range records {
		if r.Kind == streambed.Data {
			r.Body, entries = entries[0].Body, entries[1:]
		}
		if err := visit(&r); err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) decoded(records []streambed.Record) (_ []streambed.Entry, err error) {
	entries := make([]streambed.Entry, 0, len(records))
	for i := range records {
		if records[i].Kind == streambed.Data {
			entries = append(entries, records[i].Entry)
		}
	}
	if l.decode == nil || len(entries) == 0 {
		return entries, nil
	}
	defer func() {
		if recover() != nil {
			err = errors.New("the data converter panicked")
		}
	}()
	if _, err := l.decode(entries); err != nil {
		return nil, fmt.Errorf("the codec cannot decode a record at or after offset %d: %w", records[0].Offset, err)
	}
	return entries, nil
}
