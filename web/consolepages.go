package web

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/inflight"
)

const (
	// browsedAtOnce is the usual number of records in a console's page, and mostBrowsed the most that it can ask for.
	browsedAtOnce, mostBrowsed = 200, 1000
	// consoleWait is the longest wait for a change. The page takes a longer silence for a server that has stopped.
	consoleWait = 4 * time.Second
	// unusedTopic keeps the store from loading records for a read that wants only notices.
	unusedTopic = "streambed:none"
)

type pageJSON struct {
	Stream  listedJSON  `json:"stream"`
	Records []shownJSON `json:"records"`
	// From is where a page that goes backward begins. It is the next such request's before.
	From int64 `json:"from"`
	// Next and More are as in a [streambed.Page], for one that goes forward.
	Next streambed.Cursor `json:"next,omitzero"`
	More bool             `json:"more"`
}

// A pageQuery asks for the records after a start, or else for those before an offset.
type pageQuery struct {
	streambed.ReadRequest
	backward    bool
	before      int64
	onlyNotices bool
}

// browse answers with a page of records. It does not keep an idle stream from expiring.
func (c *call) browse(ctx context.Context) error {
	info, err := c.chosenStream(ctx)
	if err != nil {
		return err
	}
	q, err := c.parsePage(&info)
	if err != nil {
		return err
	}
	if c.query.Has("live") && q.Start.Cursor.Compare(info.Latest) == 0 {
		if info, err = c.awaitChange(ctx, &info); err != nil {
			return err
		}
	}
	body, room, err := inflight.Load(ctx, c.budget, func(*inflight.Hold) ([]byte, int, error) {
		page, err := c.loadPage(ctx, &info, &q)
		if err != nil {
			return nil, 0, err
		}
		body, err := json.Marshal(page)
		return body, len(body), err
	})
	if err == nil {
		c.hold(room)
		c.sendHeld(body)
	}
	return err
}

// parsePage takes a cursor in after, an offset in from, or an offset in before. With none of them the page is the stream's last.
func (c *call) parsePage(info *streambed.Info) (q pageQuery, err error) {
	limit, err := parseWhole("limit", cmp.Or(c.query.Get("limit"), "0"), mostBrowsed)
	if err != nil {
		return q, err
	}
	q.Stream, q.Limit, q.onlyNotices = info.ID, cmp.Or(int(limit), browsedAtOnce), c.query.Has("notices")
	if q.onlyNotices {
		q.Topics = []string{unusedTopic}
	} else if topic := c.query.Get("topic"); topic != "" {
		q.Topics = []string{topic}
	}
	switch {
	case c.query.Has("after"):
		var cursor streambed.Cursor
		cursor, err = streambed.ParseCursor(c.query.Get("after"))
		q.Start = streambed.After(cursor).SkipTruncated()
	case c.query.Has("from"):
		var from int64
		from, err = parseWhole("from", c.query.Get("from"), maxWhole)
		q.Start = streambed.At(from).SkipTruncated()
	case c.query.Has("before"):
		q.backward = true
		q.before, err = parseWhole("before", c.query.Get("before"), maxWhole)
	default:
		q.backward, q.before = true, info.End
	}
	return q, cmp.Or(err, q.Validate())
}

// awaitChange returns where the stream stands once it has changed, or after a short time.
func (c *call) awaitChange(ctx context.Context, info *streambed.Info) (streambed.Info, error) {
	if provider := c.options.Provider; provider != nil && info.Name.Owner != streambed.OwnerNone && info.Closed == "" {
		// The watch lasts until the next request has one, so that Temporal is not asked again.
		_, unwatch := provider.Watch(info.ID)
		defer func() { time.AfterFunc(c.linger, unwatch) }()
	}
	waiting, cancel := context.WithTimeout(ctx, min(consoleWait, c.options.LongPollTimeout))
	defer cancel()
	defer context.AfterFunc(c.serving, cancel)()
	// If the follower fails for any reason but the time, so does the read after it.
	for page, err := range c.store.Follow(waiting, streambed.ReadRequest{Stream: info.ID, Start: streambed.After(info.Latest), Limit: 1}) {
		if err != nil || len(page.Records) > 0 {
			break
		}
	}
	if c.serving.Err() != nil {
		return streambed.Info{}, errShutdown
	}
	return c.store.Describe(ctx, info.ID)
}

func (c *call) loadPage(ctx context.Context, info *streambed.Info, q *pageQuery) (answer pageJSON, err error) {
	var page streambed.Page
	if q.backward {
		page.Records, answer.From, err = c.readBefore(ctx, q.ReadRequest, info.Base, min(q.before, info.End))
	} else {
		page, err = c.readFull(ctx, q.ReadRequest)
	}
	if err != nil {
		return answer, err
	}
	if q.onlyNotices {
		page.Records = slices.DeleteFunc(page.Records, func(r streambed.Record) bool { return !r.Kind.IsNotice() })
	}
	answer.Stream, answer.Next, answer.More = listedOf(info), page.Next, page.More
	answer.Stream.End = max(info.End, page.End)
	answer.Records = (&view{Handler: c.Handler, stream: info.ID, name: info.Name}).show(page.Records)
	// A page that reaches the end has all the notices that could be of its records.
	if q.backward || page.More || slices.ContainsFunc(page.Records, func(r streambed.Record) bool { return r.Kind == streambed.Superseded }) {
		err = c.markSuperseded(ctx, q.ReadRequest, answer.Records)
	}
	return answer, err
}
