package storetest

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

var fixtureName = streambed.Name{Namespace: "fixture", ID: "stream"}

// A fixture is a store with one stream in it. Its helpers end the test on an error.
type fixture struct {
	protocol.Store
	t    *testing.T
	ctx  context.Context
	open func() streambed.Store
	id   streambed.StreamID
	// ends has the stream's latest cursor at each reopening. Epoch is the open store's, once it is known.
	ends  []streambed.Cursor
	epoch streambed.Epoch
}

func (f *fixture) ok(err error) {
	f.t.Helper()
	require.NoError(f.t, err)
}

func (f *fixture) reopen() {
	f.t.Helper()
	if info, err := f.Describe(f.ctx, f.id); err == nil {
		f.ends = append(f.ends, info.Latest)
	}
	f.epoch = 0
	f.ok(f.Close())
	f.start()
}

func (f *fixture) start() {
	f.t.Helper()
	store, err := protocol.Of(f.open())
	f.ok(err)
	f.Store = store
}

// andReopened runs f on the store as it is, and again once it has only its disk to go by.
func (f *fixture) andReopened(check func()) {
	check()
	f.reopen()
	check()
}

func (f *fixture) create(name streambed.Name) streambed.Info {
	f.t.Helper()
	info, err := f.Create(f.ctx, name, streambed.CreateOptions{})
	f.ok(err)
	return info
}

func (f *fixture) info() streambed.Info {
	f.t.Helper()
	info, err := f.Describe(f.ctx, f.id)
	f.ok(err)
	return info
}

// at returns the cursor that the store gives, or will give, before the notices at an offset.
func (f *fixture) at(offset int64) streambed.Cursor { return f.afterNotices(offset, 0) }

func (f *fixture) afterNotices(offset, notices int64) streambed.Cursor {
	c := streambed.Cursor{Stream: f.id, Offset: offset, Notices: notices, Epoch: streambed.FirstEpoch}
	if c.Compare(streambed.Cursor{}) <= 0 {
		return c
	}
	for _, end := range f.ends {
		if end.Stream == f.id && c.Compare(end) <= 0 {
			c.Epoch = end.Epoch
			return c
		}
	}
	c.Epoch = f.presentEpoch()
	return c
}

func (f *fixture) presentEpoch() streambed.Epoch {
	if f.epoch == 0 {
		probe, err := f.Create(f.ctx, streambed.Name{Namespace: "fixture", ID: "probe"}, streambed.CreateOptions{Entries: entries("a")})
		f.ok(err)
		f.ok(f.Delete(f.ctx, probe.ID))
		f.epoch = probe.Latest.Epoch
	}
	return f.epoch
}

// byHand returns a cursor that has no epoch.
func (f *fixture) byHand(offset int64) streambed.Cursor {
	return streambed.Cursor{Stream: f.id, Offset: offset}
}

// entries makes one entry of each word, which is "body" or "topic:body".
func entries(words string) (list []streambed.Entry) {
	for word := range strings.FieldsSeq(words) {
		topic, body, named := strings.Cut(word, ":")
		if !named {
			topic, body = "", word
		}
		list = append(list, streambed.Entry{Topic: topic, Body: []byte(body)})
	}
	return list
}

// words is the bodies of records, with a notice as "!" and its producer and attempt, and then any ":" and outcome.
func words(records []streambed.Record) string {
	list := make([]string, len(records))
	for i, r := range records {
		switch r.Kind {
		case streambed.Superseded:
			list[i] = fmt.Sprintf("!%s%d", r.Producer, r.Attempt)
		case streambed.Aborted:
			list[i] = fmt.Sprintf("!%s%d:%s", r.Producer, r.Attempt, r.Outcome())
		default:
			list[i] = string(r.Body)
		}
	}
	return strings.Join(list, " ")
}

func (f *fixture) try(producer string, attempt, sequence int64, list ...streambed.Entry) (streambed.Cursor, error) {
	return f.Append(f.ctx, streambed.AppendRequest{Stream: f.id, Producer: producer, Attempt: attempt, Sequence: sequence, Entries: list})
}

func (f *fixture) put(producer string, attempt, sequence int64, words string) streambed.Cursor {
	f.t.Helper()
	cursor, err := f.try(producer, attempt, sequence, entries(words)...)
	f.ok(err)
	return cursor
}

func (f *fixture) refusal(producer string, attempt, sequence int64, words string) error {
	_, err := f.try(producer, attempt, sequence, entries(words)...)
	return err
}

// pages reads the fixture's stream to its end.
func (f *fixture) pages(req streambed.ReadRequest) (pages []streambed.Page) {
	f.t.Helper()
	for req.Stream = f.id; ; {
		page, err := f.Read(f.ctx, req)
		f.ok(err)
		if pages = append(pages, page); !page.More {
			return pages
		}
		require.NotEqual(f.t, req.Start, req.Start.After(page.Next), "a page short of the end must move on")
		req.Start = req.Start.After(page.Next)
	}
}

func (f *fixture) records(req streambed.ReadRequest) (records []streambed.Record) {
	f.t.Helper()
	for _, page := range f.pages(req) {
		records = append(records, page.Records...)
	}
	return records
}

func (f *fixture) from(start streambed.Start, topics ...string) string {
	f.t.Helper()
	return words(f.records(streambed.ReadRequest{Start: start, Topics: topics}))
}

func (f *fixture) all() string {
	f.t.Helper()
	return f.from(streambed.Beginning())
}

func (f *fixture) readError(start streambed.Start) error {
	_, err := f.Read(f.ctx, streambed.ReadRequest{Stream: f.id, Start: start})
	return err
}

// as returns the error of type E in err's chain.
func as[E error](t *testing.T, err error) (target E) {
	t.Helper()
	require.ErrorAs(t, err, &target)
	return target
}

// second drops the result that a refused call does not have.
func second[T any](_ T, err error) error { return err }
