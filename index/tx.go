package index

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// A View reads ordered keys. It shows at least every write of the [Head] that it is used with.
type View interface {
	// Get returns a value that the caller may keep, or nil if the key is absent.
	Get(key []byte) ([]byte, error)
	// Scan visits the keys in [lo, hi), from one consistent state, until visit
	// returns false or an error. The slices are valid only during the visit.
	Scan(lo, hi []byte, order Order, visit func(key, value []byte) (bool, error)) error
}

// Order is the direction of a scan.
type Order bool

// The orders.
const (
	Ascending  Order = false
	Descending Order = true
)

// A Write sets Key to Value. With no Value it deletes Key, or all of [Key, End) if End is set.
type Write struct{ Key, Value, End []byte }

// A Tx is one operation's view, time and results. After an error, discard its results.
type Tx struct {
	View View
	Now  time.Time
	// Epoch is the store's, from [NewEpoch].
	Epoch streambed.Epoch

	// Writes are to be applied atomically, in order.
	Writes []Write
	// Records are those that the operation added, notices included. Their bodies may be the caller's.
	Records []streambed.Record
	// AppendedBytes is the size of the segments among Writes, if the operation is an append.
	AppendedBytes int
	// Saved says that a later operation may Get one of the keys written.
	Saved bool
	// Rescheduled says that the writes change when [Head.PlanCompaction] is due.
	Rescheduled bool

	// newEpoch says that the operation has begun an epoch, which only a checkpoint records.
	newEpoch bool
	// arena holds the keys and values of segments, so that an append allocates nothing.
	arena []byte
}

// A Tx keeps buffers up to these sizes. Each pooled Tx would otherwise hold the memory of its largest operation.
const (
	maxKeptItems      = 1 << 14
	maxKeptArenaBytes = 4 << 20
)

// Reset makes tx ready for another operation, reusing its memory unless that is large.
func (tx *Tx) Reset() {
	if max(cap(tx.Writes), cap(tx.Records)) > maxKeptItems || cap(tx.arena) > maxKeptArenaBytes {
		*tx = Tx{}
		return
	}
	clear(tx.Writes)
	clear(tx.Records)
	*tx = Tx{Writes: tx.Writes[:0], Records: tx.Records[:0], arena: tx.arena[:0]}
}

func (tx *Tx) set(key, value []byte) { tx.Writes = append(tx.Writes, Write{Key: key, Value: value}) }
func (tx *Tx) delete(key []byte)     { tx.Writes = append(tx.Writes, Write{Key: key}) }
func (tx *Tx) deleteRange(lo, hi []byte) {
	tx.Writes = append(tx.Writes, Write{Key: lo, End: hi})
}

// stored lists the types kept as JSON. None has a field that can fail to marshal.
type stored interface {
	Head | endedEpoch | producer | notice | pin | otherPin | receipt | stagedEffects | pendingMark | run | cursors | reclaimedTopic | protocol.Listener | protocol.Subscriptions | protocol.Work
}

func put[T stored](tx *Tx, key []byte, value *T) {
	data, _ := json.Marshal(value)
	tx.set(key, data)
}

// get returns nil if the key is absent.
func get[T stored](view View, stream streambed.StreamID, key []byte) (*T, error) {
	data, err := view.Get(key)
	if data == nil || err != nil {
		return nil, err
	}
	return parse[T](stream, data)
}

func parse[T stored](stream streambed.StreamID, data []byte) (*T, error) {
	value := new(T)
	err := json.Unmarshal(data, value)
	if checked, ok := any(value).(checker); ok && err == nil && !checked.possible(stream) {
		err = errImpossible
	}
	if err != nil {
		return nil, &streambed.CorruptError{Stream: stream, Cause: fmt.Errorf("reading %T: %w", *value, err)}
	}
	return value, nil
}

// scan visits the stored values in [lo, hi) until visit returns false.
func scan[T stored](view View, stream streambed.StreamID, lo, hi []byte, visit func(*T) bool) error {
	return view.Scan(lo, hi, Ascending, func(_, data []byte) (bool, error) {
		value, err := parse[T](stream, data)
		return err == nil && visit(value), err
	})
}
