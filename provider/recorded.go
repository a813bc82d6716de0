package provider

import (
	"encoding/json"
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
)

// maxRecordedBytes keeps a marker of many records well under the server's limit on a payload.
const maxRecordedBytes = 256 << 10

// A recordedPage is the value of a recorded reader's marker. It is in recorded Histories.
type recordedPage struct {
	// Name is in the first marker, for the codec's serialization context.
	Name    streambed.Name   `json:"name,omitzero"`
	Records []portableRecord `json:"records,omitempty"`
	Next    streambed.Cursor `json:"next"`
}

// A portableRecord is a record as markers and exports keep it.
type portableRecord struct {
	Kind     streambed.Kind `json:"kind,omitempty"`
	Offset   int64          `json:"offset"`
	From     int64          `json:"from,omitempty"`
	Topic    string         `json:"topic,omitempty"`
	Producer string         `json:"producer,omitempty"`
	Attempt  int64          `json:"attempt,omitempty"`
	Sequence int64          `json:"sequence,omitempty"`
	Time     int64          `json:"time"`
	Metadata []byte         `json:"metadata,omitempty"`
	Body     []byte         `json:"body,omitempty"`
}

func portable(r *streambed.Record) portableRecord {
	return portableRecord{r.Kind, r.Offset, r.From, r.Topic, r.Producer, r.Attempt, r.Sequence, r.Time.UnixMilli(), []byte(r.Metadata), r.Body}
}

func (p *portableRecord) record() streambed.Record {
	return streambed.Record{
		Entry:  streambed.Entry{Kind: p.Kind, Topic: p.Topic, Metadata: streambed.Metadata(p.Metadata), Body: p.Body},
		Offset: p.Offset, From: p.From, Producer: p.Producer, Attempt: p.Attempt, Sequence: p.Sequence, Time: time.UnixMilli(p.Time),
	}
}

// fillRecorded takes the reader's next page through a marker: from the store the first time, and from History after.
func (r *reader) fillRecorded(ctx workflow.Context) (err error) {
	marker := workflow.SideEffect(ctx, func(workflow.Context) any {
		var page recordedPage
		unhurried(ctx, func() { page, err = r.readToRecord() })
		data, _ := json.Marshal(page) // It has no field that can fail.
		return data
	})
	if err != nil {
		return err
	}
	var data []byte
	var page recordedPage
	if err = marker.Get(&data); err == nil {
		err = json.Unmarshal(data, &page)
	}
	if err != nil || page.Next.Compare(r.scanned) <= 0 {
		return fmt.Errorf("%w: the marker here is not the next page of the recorded reader of %q: %.80q (%v)", ErrReplayMismatch, r.Topics[0], data, err) //nolint:errorlint // It may be nil.
	}
	if page.Name.Run != "" {
		r.log.name = page.Name
	}
	r.ahead, r.scanned = make([]streambed.Record, len(page.Records)), page.Next
	for i := range page.Records {
		r.ahead[i] = page.Records[i].record()
	}
	return nil
}

func (r *reader) readToRecord() (recorded recordedPage, err error) {
	l := r.log
	if l.name.Run == "" {
		mine, err := l.identify(l.seen.Stream)
		if !mine && err == nil {
			err = l.explain(fmt.Errorf("%w: a wake named another workflow's stream", errDiffers))
		}
		if recorded.Name = l.name; err != nil {
			return recorded, err
		}
	}
	size := 0
	for recorded.Next = r.scanned; len(recorded.Records) == 0 && recorded.Next.Compare(l.seen) < 0 && !l.isLost(recorded.Next.Offset); {
		page, err := l.read(recorded.Next, l.seen, r.Topics)
		if err != nil {
			return recorded, err
		}
		for i := range page.Records {
			record := &page.Records[i]
			after := record.Cursor(l.seen.Stream)
			if after.Compare(l.seen) > 0 {
				break
			}
			if size += len(record.Body) + len(record.Metadata) + len(record.Producer) + 100; size > maxRecordedBytes && i > 0 {
				return recorded, nil
			}
			recorded.Records, recorded.Next = append(recorded.Records, portable(record)), after
		}
		if recorded.Next = page.Next; page.Next.Compare(l.seen) > 0 {
			recorded.Next = l.seen
		}
	}
	return recorded, nil
}
