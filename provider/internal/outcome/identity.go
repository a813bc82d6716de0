package outcome

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"

	"github.com/streambed/streambed/internal/subagent"
)

// Producer returns an activity's producer id. Activity ids repeat across a chain, and within a run if the workflow chooses them.
func Producer(run, activityID string, scheduled time.Time) string {
	return run + "/" + activityID + "/" + strconv.FormatInt(scheduled.UnixMicro(), 36)
}

// LocalProducer returns a local activity's, which is the same each time that its task is retried.
func LocalProducer(run, activityID string) string { return run + "/" + activityID + "/local" }

// withinRun returns the part of an activity's producer id that its History gives.
func withinRun(run, producer string) string {
	producer, _ = subagent.Split(producer)
	return strings.TrimPrefix(producer, run)
}

const (
	// waitsHeader is in recorded Histories. Only its presence counts, so a codec cannot hide it.
	waitsHeader = "streambed.waits"
	// localHeader never leaves the worker.
	localHeader = "streambed.local"
)

// MarkWaits says in an activity's header that the workflow waits for it after a cancellation.
func MarkWaits(header map[string]*commonpb.Payload) {
	header[waitsHeader] = &commonpb.Payload{Metadata: map[string][]byte{converter.MetadataEncoding: []byte(converter.MetadataEncodingNil)}}
}

// A LocalCall is what the SDK does not tell a local activity about itself.
type LocalCall struct {
	// Number counts the run's local activities from 1. So does the SDK's id, but that changes with each retry that waits on a timer.
	Number int
	// Scheduled is the workflow's time, in Unix microseconds.
	Scheduled int64
}

// Mark puts the call in its header.
func (c LocalCall) Mark(header map[string]*commonpb.Payload) {
	header[localHeader] = &commonpb.Payload{Data: fmt.Append(nil, c.Number, c.Scheduled)}
}

// LocalCallIn returns the call that a header has, or the zero one.
func LocalCallIn(header map[string]*commonpb.Payload) (c LocalCall) {
	_, _ = fmt.Sscan(string(header[localHeader].GetData()), &c.Number, &c.Scheduled)
	return c
}
