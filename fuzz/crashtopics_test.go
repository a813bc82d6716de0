package fuzz

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/streambed/streambed"
)

// crashIndexed gets a batch in its index of topics, or loses one, at nearly every step. Its records are large, and compress to little.
var crashIndexed = streambed.Name{ID: "indexed"}

const crashIndexedBatch, crashIndexedKept = 5, 12

var crashIndexedBody = make([]byte, 128<<10)

// crashTopic says by the offset alone which records a topic must have, so the ledger need not.
func crashTopic(offset int64) string { return fmt.Sprint(offset * offset / 3 % 5) }

func (l crashLoad) writeTopics(ctx context.Context) error {
	info, err := l.store.Create(ctx, crashIndexed, streambed.CreateOptions{Policy: streambed.Policy{MaxRecords: crashIndexedKept}})
	if err != nil {
		return err
	}
	req := streambed.WriteRequest{Stream: info.ID}
	for i := range int64(crashIndexedBatch) {
		req.Entries = append(req.Entries, streambed.Entry{Topic: crashTopic(info.End + i), Body: crashIndexedBody})
	}
	if _, err := l.store.Write(ctx, req); err != nil {
		return err
	}
	return errors.Join(l.store.Tidy(ctx), l.checkTopics(ctx))
}

func (l crashLoad) checkTopics(ctx context.Context) error {
	info, err := l.store.Lookup(ctx, crashIndexed)
	if errors.Is(err, streambed.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	topic := crashTopic(info.End / 2)
	var want, got []int64
	for offset := info.Base; offset < info.End; offset++ {
		if crashTopic(offset) == topic {
			want = append(want, offset)
		}
	}
	for page := (streambed.Page{More: true}); page.More; {
		if page, err = l.store.Read(ctx, streambed.ReadRequest{Stream: info.ID, Start: streambed.After(page.Next), Topics: []string{topic}}); err != nil {
			return err
		}
		for _, r := range page.Records {
			got = append(got, r.Offset)
		}
	}
	if !slices.Equal(want, got) {
		return fmt.Errorf("topic %s has the offsets %v, not %v", topic, got, want)
	}
	return nil
}
