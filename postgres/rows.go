package postgres

import (
	"bytes"
	"crypto/sha256"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

// maxKeyBytes is the longest key that is indexed as it is. The function scan has it too.
const maxKeyBytes = 2000

var ownKeys = index.OwnKeys()

// A rowKey is where a key's row is: in entries if it is a stream's own, and else in listings.
type rowKey struct {
	own          bool
	stream       []byte
	key, longKey []byte
}

func rowKeyOf(key []byte) rowKey {
	p := rowKey{own: bytes.HasPrefix(key, ownKeys.Lo), key: key}
	id, held := index.Holder(key)
	if !held || len(key) > maxKeyBytes {
		hash := sha256.Sum256(key)
		if !held {
			id = streambed.StreamID(hash[:])
		}
		if len(key) > maxKeyBytes {
			p.key, p.longKey = slices.Concat(key[:maxKeyBytes], hash[:]), key
		}
	}
	p.stream = id[:]
	return p
}

// bounds returns the range of the column key that has all of [lo, hi), and beyond it only long keys.
func bounds(lo, hi []byte) (least, past []byte) {
	least, past = lo, hi
	if len(lo) > maxKeyBytes {
		least = justAfter(lo[:maxKeyBytes])
	}
	if len(hi) > maxKeyBytes {
		past = slices.Concat(hi[:maxKeyBytes], bytes.Repeat([]byte{0xff}, sha256.Size+1))
	}
	return least, past
}

func justAfter(key []byte) []byte { return append(slices.Clip(key), 0) }

// columns are the arguments of the function apply.
type columns struct {
	deleteBy, putBy                          []int32
	deleteOwn, putOwn                        []bool
	deleteIDs, leastKeys, pastKeys, los, his [][]byte
	putIDs, keys, longKeys, values           [][]byte
}

const applyArguments = "$2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14"

func (c *columns) after(first any, last ...any) []any {
	return append([]any{
		first, c.deleteBy, c.deleteOwn, c.deleteIDs, c.leastKeys, c.pastKeys, c.los, c.his,
		c.putBy, c.putOwn, c.putIDs, c.keys, c.longKeys, c.values,
	}, last...)
}

// reservePuts makes room in empty columns for a put from each of so many changes, and for the few that have more.
func (c *columns) reservePuts(changes int) {
	puts := changes + changes/8
	c.putBy, c.putOwn = make([]int32, 0, puts), make([]bool, 0, puts)
	for _, column := range []*[][]byte{&c.putIDs, &c.keys, &c.longKeys, &c.values} {
		*column = make([][]byte, 0, puts)
	}
}

// add takes the writes of the nth change, counting from 1. Deletions are made before puts, so it leaves out a put that a later write undoes.
func (c *columns) add(n int, writes []index.Write) {
	later, puts := make(map[string]bool, len(writes)), len(c.keys)
	var rangeDeletes []index.Write
	for _, w := range slices.Backward(writes) {
		switch {
		case w.End != nil:
			rangeDeletes = append(rangeDeletes, w)
			least, past := bounds(w.Key, w.End)
			c.addDelete(n, rowKeyOf(w.Key), least, past, w.Key, w.End)
			continue
		case later[string(w.Key)], slices.ContainsFunc(rangeDeletes, func(span index.Write) bool {
			return bytes.Compare(span.Key, w.Key) <= 0 && bytes.Compare(w.Key, span.End) < 0
		}):
		case w.Value == nil:
			p := rowKeyOf(w.Key)
			c.addDelete(n, p, p.key, justAfter(p.key), w.Key, justAfter(w.Key))
		default:
			p := rowKeyOf(w.Key)
			c.putBy, c.putOwn, c.putIDs = append(c.putBy, int32(n)), append(c.putOwn, p.own), append(c.putIDs, p.stream)
			c.keys, c.longKeys, c.values = append(c.keys, p.key), append(c.longKeys, p.longKey), append(c.values, w.Value)
		}
		later[string(w.Key)] = true
	}
	// In their own order again, in which segments are read.
	slices.Reverse(c.putOwn[puts:])
	for _, column := range [...][][]byte{c.putIDs, c.keys, c.longKeys, c.values} {
		slices.Reverse(column[puts:])
	}
}

func (c *columns) addDelete(n int, p rowKey, least, past, lo, hi []byte) {
	c.deleteBy, c.deleteOwn, c.deleteIDs = append(c.deleteBy, int32(n)), append(c.deleteOwn, p.own), append(c.deleteIDs, p.stream)
	c.leastKeys, c.pastKeys, c.los, c.his = append(c.leastKeys, least), append(c.pastKeys, past), append(c.los, lo), append(c.his, hi)
}

// apply queues writes that no row version guards.
func (x *session) apply(writes []index.Write) {
	var c columns
	c.add(1, writes)
	x.queue("select @.apply_v2($1, "+applyArguments+")", c.after([]bool{true})...)
}

// swap queues changes, each on condition that its stream is as it was and not locked. The flush sets won.
func (x *session) swap(won *[]bool, changes ...*change) {
	var c columns
	c.reservePuts(len(changes))
	ids, olds, news := make([][]byte, len(changes)), make([][]byte, len(changes)), make([][]byte, len(changes))
	for i, change := range changes {
		ids[i], olds[i], news[i] = change.id[:], []byte(change.from), []byte(change.to)
		c.add(i+1, change.writes)
	}
	x.queue("select @.apply_v2(@.swap($1, $15, $16), "+applyArguments+")", c.after(ids, olds, news)...).into(won)
}
