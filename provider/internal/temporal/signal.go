package temporal

import (
	"encoding/json"
	"fmt"

	commonpb "go.temporal.io/api/common/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/converter"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// The provider's signals, which are in recorded Histories.
const (
	// BindSignal, with no argument, names the store of a run whose tasks name none, or that has not used its stream.
	// It also has the run state its readers and channels again.
	// In Histories of version 1 it also has a [SignalledView] for its argument.
	BindSignal = "streambed.wake"
	// BatchSignal has a batch of notifications for its argument.
	BatchSignal = "streambed.notify"
)

// upgradeMark is the argument of the [BindSignal] that [Server.MarkUpgraded] sends.
const upgradeMark = `{"v":2}`

// IsUpgradeMark reports whether an event is that signal.
func IsUpgradeMark(event *historypb.HistoryEvent) bool {
	signal := event.GetWorkflowExecutionSignaledEventAttributes()
	payloads := signal.GetInput().GetPayloads()
	return signal.GetSignalName() == BindSignal && len(payloads) == 1 && string(payloads[0].GetData()) == upgradeMark
}

// A SignalledView is how a History of version 1 records what its run saw.
type SignalledView struct {
	Version int               `json:"v"`
	Store   streambed.StoreID `json:"store"`
	Number  int64             `json:"n"`
	// Lineage is the original run id of the run that it was sent to.
	Lineage string `json:"lineage"`
	protocol.View
}

// ParseView returns the view in a [BindSignal], or nil if it has none for a run of this lineage.
// Anyone may signal a run, and that is in History for good, so nonsense is no error. A reset
// copies in the signals of later runs of the chain, whose readers are other ones.
func ParseView(arg *commonpb.Payloads, lineage string) *SignalledView {
	v := parseView(arg)
	if v == nil || (v.Lineage != "" && v.Lineage != lineage) {
		return nil
	}
	return v
}

func parseView(arg *commonpb.Payloads) *SignalledView {
	v := new(SignalledView)
	if len(arg.GetPayloads()) == 0 || json.Unmarshal(arg.GetPayloads()[0].GetData(), v) != nil {
		return nil
	}
	if v.Version != 1 || v.Number < 1 || !isPossible(&v.View) {
		return nil
	}
	return v
}

// ViewIn returns the view in a signal that a provider of version 1 sent, for whichever run, or nil.
func ViewIn(signal *historypb.WorkflowExecutionSignaledEventAttributes) *SignalledView {
	if signal.GetSignalName() != BindSignal || StampOf(signal.GetIdentity()).Store == "" {
		return nil
	}
	return parseView(signal.GetInput())
}

// CheckReadable refuses an event that is one of the provider's own signals, if something
// on its way has encoded the argument. To take it for nonsense would hide what the run saw.
func CheckReadable(event *historypb.HistoryEvent) error {
	signal := event.GetWorkflowExecutionSignaledEventAttributes()
	name, payloads := signal.GetSignalName(), signal.GetInput().GetPayloads()
	if (name != BindSignal && name != BatchSignal) || len(payloads) == 0 || StampOf(signal.GetIdentity()).Store == "" {
		return nil
	}
	encoding := string(payloads[0].GetMetadata()[converter.MetadataEncoding])
	if encoding == converter.MetadataEncodingJSON && json.Valid(payloads[0].GetData()) {
		return nil
	}
	return fmt.Errorf("%w: the signal %s in event %d cannot be read, and has the encoding %.40q; if a gRPC interceptor or a proxy encodes payloads, get the History through that, or with its codec",
		streambed.ErrInvalid, name, event.GetEventId(), encoding)
}
