package outcome

import (
	"strconv"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
)

// Producer returns an activity's producer id. Activity ids repeat across a chain, and within a run if the workflow chooses them.
func Producer(run, activityID string, scheduled time.Time) string {
	return run + "/" + activityID + "/" + strconv.FormatInt(scheduled.UnixMicro(), 36)
}

// LocalProducer returns a local activity's, which is the same each time that its task is retried.
func LocalProducer(run, activityID string) string { return run + "/" + activityID + "/local" }

const (
	// waitsHeader is in recorded Histories. Only its presence counts, so a codec cannot hide it.
	waitsHeader     = "streambed.waits"
	scheduledHeader = "streambed.scheduled"
)

// MarkWaits says in an activity's header that the workflow waits for it after a cancellation.
func MarkWaits(header map[string]*commonpb.Payload) {
	header[waitsHeader] = &commonpb.Payload{Metadata: map[string][]byte{converter.MetadataEncoding: []byte(converter.MetadataEncodingNil)}}
}

// MarkScheduled puts the workflow's time in a local activity's header. The SDK gives it only the worker's.
func MarkScheduled(header map[string]*commonpb.Payload, now time.Time) {
	header[scheduledHeader] = &commonpb.Payload{Data: strconv.AppendInt(nil, now.UnixMicro(), 10)}
}

// TakeScheduled removes the time of [MarkScheduled] from a header, and returns it in Unix microseconds.
func TakeScheduled(header map[string]*commonpb.Payload) int64 {
	micros, _ := strconv.ParseInt(string(header[scheduledHeader].GetData()), 10, 64) // It is 0 if there is none.
	delete(header, scheduledHeader)
	return micros
}
