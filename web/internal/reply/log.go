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

// reply returns a turn's reply as far as it has come.
func (l *Log) reply(ctx context.Context, turnID string) (*Fold, error) {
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

// underWay returns the newest reply, after the earlier ones that it continues. It returns none if that has ended.
func (l *Log) underWay(ctx context.Context) ([]*Fold, error) {
	id, err := l.newestTurn(ctx)
	if err != nil || id == "" {
		return nil, err
	}
	f, err := l.reply(ctx, id)
	if err != nil || f.Ended() {
		return nil, err
	}
	if !f.continues() {
		return []*Fold{f}, nil
	}
	replies, err := l.history(ctx)
	for i, f := range slices.Backward(replies) {
		if !f.continues() {
			return replies[i:], err
		}
	}
	return replies, err
}

func (f *Fold) continues() bool { return f.turn != nil && f.Turn().Message == nil }

// newestTurn returns that turn's id, which is empty if there is none.
func (l *Log) newestTurn(ctx context.Context) (id string, _ error) {
	req := streambed.ReadRequest{Stream: l.info.ID, Start: streambed.Last(1).SkipSuperseded(), Topics: []string{chat.TurnsTopic}}
	err := l.scan(ctx, req, func(page *streambed.Page) (bool, error) {
		return true, l.each(page.Records, func(r *streambed.Record) error {
			if r.Kind != streambed.Data {
				return nil
			}
			return json.Unmarshal(r.Body, &id)
		})
	})
	return id, err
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
