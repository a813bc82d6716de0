package remote

import (
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// The headers of store.proto.
const (
	tokenHeader  = "authorization"
	storeHeader  = "streambed-store"
	clientHeader = "streambed-client"

	deliveriesHeader = "streambed-deliveries"
)

// version1Methods starts the name of every method of the protocol's first version.
const version1Methods = "/streambed.v1.Store/"

const (
	// maxRequestBytes has room for a batch's bodies, its metadata, and as much again for its topics.
	maxRequestBytes = 3 * streambed.MaxBatchBytes
	// batchBytes is the size at which a message takes no more appends.
	batchBytes      = 1 << 20
	maxMessageBytes = maxRequestBytes + 2*batchBytes

	// streamWindowBytes bounds what waits in a process for a follower that has stalled.
	// The connection's window is given back on receipt, so that follower holds up no other call.
	streamWindowBytes     = 1 << 20
	connectionWindowBytes = 16 << 20

	// A connection that is silent for pingAfter is pinged, and dropped if there is no answer in pingTimeout.
	pingAfter   = 10 * time.Second
	pingTimeout = 10 * time.Second
	// handshakeTimeout bounds the opening of a connection, TLS included.
	handshakeTimeout = 10 * time.Second
)

// These hold the arguments and results that have no struct of their own. Each is sent as the message of its name.
type (
	none          struct{}
	list[T any]   struct{ Items []T }
	streamRequest struct{ Stream streambed.StreamID }

	offsetRequest struct {
		Stream streambed.StreamID
		Offset int64
	}
	createRequest struct {
		Name    streambed.Name
		Options streambed.CreateOptions
	}
	closeRequest struct {
		Stream  streambed.StreamID
		Outcome streambed.Outcome
	}
	producerRequest struct {
		Stream   streambed.StreamID
		Producer string
	}
	stageRequest struct {
		Stream  streambed.StreamID
		Task    streambed.Task
		Effects protocol.Effects
	}
	taskRequest struct {
		Stream streambed.StreamID
		Task   streambed.Task
	}
	beginRunRequest struct {
		Stream     streambed.StreamID
		Generation int64
		Run        string
		Replaces   *protocol.Replacement
	}
	reconcileRequest struct {
		Stream     streambed.StreamID
		Generation int64
		Outcome    streambed.Outcome
	}
	rollBackRequest struct {
		Stream   streambed.StreamID
		Rollback protocol.Rollback
	}
	runsRequest struct {
		Stream streambed.StreamID
		From   string
		Limit  int
	}
	reviewRequest struct {
		Stream streambed.StreamID
		Review protocol.Review
	}
)
