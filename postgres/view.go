package postgres

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

// A scan fetches pageBytes at a time, a little more than a reader that is catching up takes. A row counts as at least leastRowBytes.
const pageBytes, leastRowBytes = 272 << 10, 256

// A sessionView reads on one connection, in its transaction if it has one.
type sessionView struct {
	ctx context.Context
	*session
}

func (x *session) view(ctx context.Context) sessionView { return sessionView{ctx, x} }

func (x *session) queueGet(key []byte, value *[]byte) {
	p := rowKeyOf(key)
	x.queue("select @.get($1, $2, $3)", p.own, p.stream, p.key).into(value)
}

func (x *session) queueScan(direction string, lo, hi []byte, into *page) {
	least, past := bounds(lo, hi)
	stream := lo[min(len(lo), 1):min(len(lo), 1+len(streambed.StreamID{}))]
	x.queue("select * from @.scan($1, $2, $3, $4, $5, $6, $7)", direction, stream, least, past, lo, hi, pageBytes).Query(into.fill)
}

func (v sessionView) Get(key []byte) (value []byte, _ error) {
	v.queueGet(key, &value)
	err := v.flush(v.ctx)
	return value, err
}

// Scan goes through the tables that the span touches.
func (v sessionView) Scan(lo, hi []byte, order index.Order, visit func(key, value []byte) (bool, error)) error {
	// Pages from two snapshots could have a segment, and then the merged one that replaced it.
	if !v.inTransaction() {
		v.queue(oneSnapshot)
	}
	if id, held := index.Holder(lo); held && bytes.HasPrefix(lo, ownKeys.Lo) && bytes.Compare(hi, index.StreamSpan(id).Hi) <= 0 {
		direction := "up"
		if order == index.Descending {
			direction = "down"
		}
		_, err := v.scan(direction, lo, hi, visit)
		return err
	} else if order == index.Descending {
		return errors.New("streambed: only one stream's keys can be read backwards")
	}
	for _, part := range [...]struct {
		direction string
		end       []byte
	}{{"listings", ownKeys.Lo}, {"across", ownKeys.Hi}, {"listings", hi}} {
		if end := slices.MinFunc([][]byte{hi, part.end}, bytes.Compare); bytes.Compare(lo, end) < 0 {
			if more, err := v.scan(part.direction, lo, end, visit); !more || err != nil {
				return err
			}
			lo = end
		}
	}
	return nil
}

// A page is rows in one buffer, which is reused.
type page struct {
	rows   []row
	data   []byte
	budget int
}

type row struct{ key, value []byte }

var pages = sync.Pool{New: func() any { return new(page) }}

func (v sessionView) scan(direction string, lo, hi []byte, visit func(key, value []byte) (bool, error)) (more bool, _ error) {
	p := pages.Get().(*page)
	defer pages.Put(p)
	for lo = append([]byte{}, lo...); ; {
		v.queueScan(direction, lo, hi, p)
		if err := v.flush(v.ctx); err != nil {
			return false, err
		}
		if direction == "down" {
			slices.Reverse(p.rows)
		}
		for _, r := range p.rows {
			if more, err := visit(r.key, r.value); !more || err != nil {
				return false, err
			}
		}
		if p.budget > 0 {
			return true, nil
		} else if last := bytes.Clone(p.rows[len(p.rows)-1].key); direction == "down" {
			hi = last
		} else {
			lo = justAfter(last)
		}
	}
}

func (p *page) fill(rows pgx.Rows) error {
	p.rows, p.data, p.budget = p.rows[:0], p.data[:0], pageBytes
	var key, value pgtype.DriverBytes
	_, err := pgx.ForEachRow(rows, []any{&key, &value}, func() error {
		start := len(p.data)
		p.data = append(append(p.data, key...), value...)
		p.rows = append(p.rows, row{slices.Clip(p.data[start : start+len(key)]), slices.Clip(p.data[start+len(key):])})
		p.budget -= max(len(key)+len(value), leastRowBytes)
		return nil
	})
	// Long keys can be out of order.
	slices.SortFunc(p.rows, func(a, b row) int { return bytes.Compare(a.key, b.key) })
	return err
}

// Provisional implements [index.Provisional].
func (*poolView) Provisional() {}
