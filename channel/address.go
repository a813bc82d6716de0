package channel

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// Limits, beside [protocol.MaxListeners] and [protocol.MaxSubscriptions].
const (
	// MaxPositionBytes bounds a notification's position.
	MaxPositionBytes = 1 << 10
	// MaxMetadataBytes bounds its metadata: the keys and the payloads, as encoded.
	MaxMetadataBytes = 2 << 10
)

const (
	// maxRetained and maxRetainedLinked are how many notifications a channel keeps.
	maxRetained       = 1000
	maxRetainedLinked = 100
	// idleLife is how long an independent channel lasts with no listener, notification or poll.
	idleLife = time.Hour
)

// An Execution is the owner of a linked channel. The zero Execution is nobody.
type Execution struct {
	// Kind is [streambed.OwnerWorkflow], or [streambed.OwnerActivity] for a standalone activity.
	Kind streambed.Owner `json:"kind"`
	ID   string          `json:"id"`
	// Run is, if empty, the current one.
	Run string `json:"run,omitempty"`
}

// An Address is one channel, whose owner, if it has one, has been found running.
type Address struct {
	Namespace, Name string
	Owner           Execution
	// Chain and Cluster are the Run in the name of the owner's stream, and its Cluster.
	Chain, Cluster string
}

// On returns the address of a channel that is linked to a stream's owner.
func On(owner *streambed.Info, run, name string) Address {
	return Address{owner.Name.Namespace, name, Execution{owner.Name.Owner, owner.Name.ID, run}, owner.Name.Run, owner.Cluster}
}

// AddressOf returns the address of the channel that has this log. Its owner has no run.
func AddressOf(log *streambed.Info) Address {
	if log.Name.Owner == streambed.OwnerNone {
		return Address{Namespace: log.Name.Namespace, Name: log.Name.Channel}
	}
	return On(log, "", log.Name.Channel)
}

// Linked reports whether the channel has an owner.
func (a *Address) Linked() bool { return a.Owner.Kind != streambed.OwnerNone }

// Log returns the name of the stream that holds the channel's notifications.
func (a *Address) Log() streambed.Name {
	name := a.ownerStream()
	name.ID, name.Channel = cmp.Or(name.ID, a.Name), a.Name
	return name
}

func (a *Address) ownerStream() streambed.Name {
	return streambed.Name{Owner: a.Owner.Kind, Namespace: a.Namespace, ID: a.Owner.ID, Run: a.Chain}
}

const streamPrefix = protocol.StreamChannelPrefix

// A slash in an activity's id or in a topic must not pass for the one between them.
var (
	escape   = strings.NewReplacer("%", "%25", "/", "%2F").Replace
	unescape = strings.NewReplacer("%25", "%", "%2F", "/").Replace
)

// OfStream returns the name and owner of the channel that a stream's appends notify.
// That of an owned stream is for one topic; that of a standalone stream is for all.
func OfStream(stream streambed.Name, topic string) (name string, owner Execution) {
	topic = escape(cmp.Or(topic, streambed.DefaultTopic))
	switch stream.Owner {
	case streambed.OwnerNone:
		return streamPrefix + stream.ID, Execution{}
	case streambed.OwnerWorkflow:
		// The name has the chain's first run, which need not be the current one.
		return streamPrefix + topic, Execution{Kind: stream.Owner, ID: stream.ID}
	case streambed.OwnerWorkflowActivity:
		return streamPrefix + escape(stream.Activity) + "/" + topic, Execution{streambed.OwnerWorkflow, stream.ID, stream.Run}
	}
	return streamPrefix + topic, Execution{stream.Owner, stream.ID, stream.Run}
}

// source returns the stream and topics whose appends notify the channel, if it is a stream's.
func (a *Address) source() (stream streambed.Name, topics []string, ok bool) {
	rest, ok := strings.CutPrefix(a.Name, streamPrefix)
	if !ok || !a.Linked() {
		return streambed.Name{ID: rest}, nil, ok
	}
	stream = a.ownerStream()
	if activity, topic, both := strings.Cut(rest, "/"); both && stream.Owner == streambed.OwnerWorkflow {
		stream.Owner, stream.Activity, stream.Run, rest = streambed.OwnerWorkflowActivity, unescape(activity), a.Owner.Run, topic
	}
	return stream, []string{unescape(rest)}, true
}

// Validate returns an error matching [streambed.ErrInvalid], or a [*streambed.LimitError], if there can be no such channel.
func (a *Address) Validate() error {
	switch kind := a.Owner.Kind; {
	case kind == streambed.OwnerNone && a.Owner != Execution{}, a.Linked() && kind != streambed.OwnerWorkflow && kind != streambed.OwnerActivity:
		return fmt.Errorf("%w: a channel's owner is of the kind OwnerWorkflow or OwnerActivity, not %.40q", streambed.ErrInvalid, kind)
	case a.Linked() && a.Owner.ID == "":
		return fmt.Errorf("%w: the channel's owner has no id", streambed.ErrInvalid)
	}
	// The name of a stream's channel is made of others, so it is bounded as they are.
	stream, topics, ok := a.source()
	if !ok {
		return cmp.Or(streambed.ValidateName("channel name", a.Name), a.Log().Validate())
	}
	if err := cmp.Or(a.Log().Validate(), stream.Validate(), (&streambed.ReadRequest{Topics: topics}).Validate()); err != nil {
		return fmt.Errorf("channel %.80q is of no possible stream: %w", a.Name, err)
	}
	return nil
}
