package runstate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/fault"
	"github.com/streambed/streambed/provider/internal/sdkhooks"
)

const (
	// maxRecordedBytes keeps a marker of many records well under the server's limit on a payload.
	maxRecordedBytes = 256 << 10
	// recordOverhead is about the size of a record's other fields.
	recordOverhead = 100
)

// A recordedPage is the value of a recorded reader's marker. It is in recorded Histories.
type recordedPage struct {
	// Name is in the first marker, for the codec's serialization context.
	Name    streambed.Name   `json:"name,omitzero"`
	Records []PortableRecord `json:"records,omitempty"`
	Next    streambed.Cursor `json:"next"`
}

// A PortableRecord is a record as markers and exports keep it.
type PortableRecord struct {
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
	// Epoch is left out if it is the first, as format 1 has it.
	Epoch streambed.Epoch `json:"epoch,omitempty,string"`
}

// Portable returns a record as markers and exports keep it.
func Portable(r *streambed.Record) PortableRecord {
	portable := PortableRecord{r.Kind, r.Offset, r.From, r.Topic, r.Producer, r.Attempt, r.Sequence, r.Time.UnixMilli(), []byte(r.Metadata), r.Body, r.Epoch}
	if r.Epoch == streambed.FirstEpoch {
		portable.Epoch = 0
	}
	return portable
}

// Record undoes [Portable].
func (p *PortableRecord) Record() streambed.Record {
	return streambed.Record{
		Entry:  streambed.Entry{Kind: p.Kind, Topic: p.Topic, Metadata: streambed.Metadata(p.Metadata), Body: p.Body},
		Offset: p.Offset, From: p.From, Producer: p.Producer, Attempt: p.Attempt, Sequence: p.Sequence, Time: time.UnixMilli(p.Time),
		Epoch: cmp.Or(p.Epoch, streambed.FirstEpoch),
	}
}

// fillRecorded takes the reader's next page through a marker: from the store the first time, and from History after.
func (r *Reader) fillRecorded(ctx workflow.Context) (err error) {
	marker := workflow.SideEffect(ctx, func(workflow.Context) any {
		var page recordedPage
		sdkhooks.WithoutDeadlockDetection(ctx, func() { page, err = r.readToRecord() })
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
		return fmt.Errorf("%w: the marker here is not the next page of the recorded reader of %q: %.80q (%v)", fault.ErrReplayMismatch, r.stated.Topics[0], data, err) //nolint:errorlint // It may be nil.
	}
	if page.Name.ID != "" {
		r.position.name, r.position.nameRecorded = page.Name, true
	}
	r.ahead, r.scanned = make([]streambed.Record, len(page.Records)), page.Next
	for i := range page.Records {
		r.ahead[i] = page.Records[i].Record()
	}
	return nil
}

func (r *Reader) readToRecord() (recorded recordedPage, _ error) {
	p := r.position
	if err := p.identify(p.seen.Stream); err != nil {
		return recorded, err
	}
	if !p.nameRecorded {
		recorded.Name, p.nameRecorded = p.name, true
	}
	size := 0
	recorded.Next = r.scanned
	for len(recorded.Records) == 0 && recorded.Next.Compare(p.seen) < 0 && p.lostAt(recorded.Next.Offset) == nil {
		page, err := p.read(recorded.Next, p.seen, r.stated.Topics)
		if err != nil {
			return recorded, err
		}
		for i := range page.Records {
			record := &page.Records[i]
			after := record.Cursor(p.seen.Stream)
			if after.Compare(p.seen) > 0 {
				break
			}
			size += len(record.Body) + len(record.Metadata) + len(record.Producer) + recordOverhead
			if size > maxRecordedBytes && i > 0 {
				return recorded, nil
			}
			recorded.Records, recorded.Next = append(recorded.Records, Portable(record)), after
		}
		recorded.Next = page.Next
		if page.Next.Compare(p.seen) > 0 {
			recorded.Next = p.seen
		}
	}
	return recorded, nil
}
