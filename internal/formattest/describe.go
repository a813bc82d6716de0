package formattest

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/channel"
	"github.com/streambed/streambed/protocol"
)

// A description names each field, so that one added to a type later does not change the text.
// It leaves out what background work may change, and changes nothing itself.
type description struct {
	sample
	text strings.Builder
}

func (d *description) line(format string, values ...any) {
	fmt.Fprintf(&d.text, format+"\n", values...)
}

func brief(text string) string {
	if len(text) > 200 {
		return fmt.Sprintf("%.20q... of %d bytes, SHA-256 %x", text, len(text), sha256.Sum256([]byte(text)))
	}
	return fmt.Sprintf("%q", text)
}

func (s sample) describe() string {
	d := &description{sample: s}
	due, err := s.DueForReview(s.ctx, protocol.DueRequest{Now: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC), Namespace: "default", Cluster: "cluster"})
	s.ok(nil, err)
	d.line("store %s due %v", s.ID(), due)
	pending, err := s.Pending(s.ctx, streambed.StreamID{})
	s.ok(nil, err)
	for _, p := range pending {
		d.line("pending %s staged %t watched %t subscribed %t callbacks %t", p.Stream, p.Staged, p.Watched, p.Subscribed, p.Callbacks)
	}
	for _, channels := range []bool{false, true} {
		infos, err := s.List(s.ctx, streambed.ListRequest{Channels: channels})
		s.ok(nil, err)
		for _, info := range infos {
			d.head(&info)
			d.runs(&info)
			d.work(&info)
			if channels {
				d.channel(&info)
			}
			d.contents(&info)
		}
	}
	return d.text.String()
}

func (d *description) head(i *streambed.Info) {
	n := i.Name
	d.line("\nstream %s owner %q namespace %q id %s activity %q run %q channel %q", i.ID, n.Owner, n.Namespace, brief(n.ID), n.Activity, n.Run, n.Channel)
	d.line("created %d offsets %d %d latest %s listeners %d", i.Created.UnixMilli(), i.Base, i.End, i.Latest, i.Listeners)
	d.line("policy %d %d %d type %q version %q expiry %d %d", i.Policy.MaxRecords, i.Policy.MaxBytes, i.Policy.MaxAge, i.ContentType, i.Version, i.Expiry.Idle, i.Expiry.At.Unix())
	d.line("cluster %q generation %d run %q from %d watcher %q", i.Cluster, i.Generation, i.Run, i.RunFrom, i.Watcher)
	if i.Closed != "" {
		d.line("closed %s %d", i.Closed, i.ClosedAt.UnixMilli())
	}
}

func (d *description) runs(i *streambed.Info) {
	for _, task := range i.Stages {
		d.line("stage %s of %s %d token %x staged %d", task.ID, task.Run, task.Started, task.Token, task.Staged.UnixMilli())
	}
	runs, err := d.Runs(d.ctx, i.ID, "", 10)
	d.ok(nil, err)
	for _, run := range runs {
		d.line("run %s offsets %d %d ended %d reset from %q", run.ID, run.From, run.To, run.Ended.UnixMilli(), run.ResetFrom)
		d.subscriptions(i, run.ID)
	}
	d.subscriptions(i, i.Run)
	if i.Watcher != "" && d.version > 1 {
		s := d.status(i.ID)
		d.line("status %d of %s lineage %q seen %s behind %t pace %d load %d", s.Revision, s.Run, s.Lineage, s.Seen, s.Behind, s.Pace, s.Load)
	}
}

func (d *description) work(i *streambed.Info) {
	all, err := d.ListWork(d.ctx, protocol.WorkRequest{Stream: i.ID, All: true})
	d.ok(nil, err)
	for _, w := range all {
		d.line("work %q of %q %q scheduled %d local %t target %s home %s open %t", w.Producer, w.Workflow, w.Run, w.Scheduled, w.Local, w.Target, w.Home, w.Open)
	}
	if i.OpenWork > 0 {
		d.line("open work %d", i.OpenWork)
	}
}

func (d *description) subscriptions(i *streambed.Info, run string) {
	subs, err := d.Subscriptions(d.ctx, protocol.SubscriptionsRequest{Stream: i.ID, Run: run})
	if d.ok(nil, err); subs.Run == "" {
		return
	}
	l := subs.Listening
	d.line("listening %s ended %t acked %d lineage %q load %d hands on %t", subs.Run, subs.Ended, l.Acked, l.Lineage, l.Load, l.HandsOn)
	for _, c := range l.Channels {
		d.line("subscription %q linked %t number %d event %d accepted %d taken %d", c.Channel, c.Linked, c.Number, c.Event, c.Accepted, c.Taken)
	}
	// This has the linked channels that were used and not opened.
	all, err := d.hub.DescribeRun(d.ctx, i, run)
	d.ok(nil, err)
	for _, c := range all {
		d.line("channel %q scheduled %d notified %d", c.Channel, c.Scheduled, c.Notified)
	}
	batch, err := channel.ParseBatch(subs.Outbox.Data)
	d.ok(nil, err)
	for _, item := range batch.Items {
		d.line("outbox %d batch %d lineage %q for %q linked %t number %d", subs.Outbox.Number, batch.Number, batch.Lineage, item.Channel, item.Linked, item.Number)
		d.notification(item.Notification)
	}
}

func (d *description) channel(log *streambed.Info) {
	address := channel.AddressOf(log)
	info, err := d.hub.Describe(d.ctx, address)
	d.ok(nil, err)
	for _, l := range info.Listeners {
		d.line("listener %s %q %q %q url %q accepted %d failures %d %q", l.ID, l.Execution.Kind, l.Execution.ID, l.Execution.Run, l.URL, l.Accepted, l.Failures, l.LastFailure)
	}
	retained, err := d.hub.Poll(d.ctx, address, channel.PollOptions{})
	d.ok(nil, err)
	for _, n := range retained {
		d.notification(&n)
	}
}

func (d *description) notification(n *channel.Notification) {
	d.line("notification %d of %q %q owner %q %q %q position %q", n.Counter, n.Namespace, n.Channel, n.Owner.Kind, n.Owner.ID, n.Owner.Run, n.Position)
	for _, key := range slices.Sorted(maps.Keys(n.Metadata)) {
		d.line("metadata %q %q %q", key, n.Metadata[key].Metadata, n.Metadata[key].Data)
	}
}

func (d *description) contents(i *streambed.Info) {
	in, err := d.Inspect(d.ctx, streambed.InspectRequest{Stream: i.ID})
	d.ok(nil, err)
	for _, p := range in.Producers {
		d.line("producer %q attempt %d next %d", p.ID, p.Attempt, p.Next)
		if p.Ended != "" {
			d.line("ended %s", p.Ended)
		}
	}
	from := i.Base
	for _, p := range in.Pins {
		d.line("pin of %s offsets %d %d live %t", p.Run, p.From, p.To, p.Live)
		from = min(from, p.From)
	}
	for req := (streambed.ReadRequest{Stream: i.ID, Start: streambed.At(from), Pinned: true}); ; {
		page, err := d.Read(d.ctx, req)
		if gone, ok := errors.AsType[*streambed.TruncatedError](err); ok {
			d.line("reclaimed %d", gone.Offset)
			req.Start = streambed.At(gone.Offset + 1)
			continue
		}
		d.ok(nil, err)
		for _, r := range page.Records {
			digests, err := d.Digests(d.ctx, i.ID, r.Cursor(i.ID).Offset)
			d.ok(nil, err)
			d.line("%s %d from %d by %q %d %d at %d digest %d %q %q %s",
				r.Kind, r.Offset, r.From, r.Producer, r.Attempt, r.Sequence, r.Time.UnixMilli(), digests[0], r.Topic, r.Metadata, brief(string(r.Body)))
		}
		if req.Start = streambed.After(page.Next); !page.More {
			return
		}
	}
}
