package remote_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// A filler gives every field a value of its own that is not zero.
type filler struct{ count int64 }

func filled[T any](f *filler) (value T) {
	f.fill(reflect.ValueOf(&value).Elem())
	return value
}

func (f *filler) fill(v reflect.Value) {
	f.count++
	switch p := v.Addr().Interface().(type) {
	case *time.Time:
		*p = time.Unix(1e9+f.count, f.count).UTC()
		return
	case *error:
		*p = errors.New(fmt.Sprint("cause ", f.count))
		return
	}
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(true)
	case reflect.String:
		v.SetString(fmt.Sprint("text", f.count))
	case reflect.Int, reflect.Int64:
		v.SetInt(f.count)
	case reflect.Uint8:
		v.SetUint(1)
	case reflect.Uint64:
		v.SetUint(1<<63 + uint64(f.count))
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		f.fill(v.Elem())
	case reflect.Slice, reflect.Array:
		if v.Kind() == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		}
		for i := range v.Len() {
			f.fill(v.Index(i))
		}
	case reflect.Struct:
		for _, field := range v.Fields() {
			f.fill(field)
		}
	default:
		panic("the wire has no way to carry a " + v.Type().String())
	}
	f.makeValid(v)
}

// makeValid keeps a client from refusing a request before it is sent.
func (f *filler) makeValid(v reflect.Value) {
	switch p := v.Addr().Interface().(type) {
	case *streambed.StreamID:
		p[0] = byte(f.count)
	case *streambed.Outcome:
		*p = streambed.Canceled
	case *streambed.AppendRequest:
		p.After.Stream = p.Stream
	case *protocol.RunReader:
		p.Published = 1
	case *streambed.Record:
		p.Time = time.UnixMilli(p.Time.UnixMilli())
	}
}

// An echo is a store that notes the arguments of a call, and answers with every field set.
type echo struct {
	protocol.Store
	calls chan exchange
}

type exchange struct {
	args   []any
	result any
}

func reply[T any](e *echo, args ...any) (T, error) { //nolint:unparam // It is what a method returns.
	result := filled[T](&filler{1000})
	e.calls <- exchange{args, result}
	return result, nil
}

func (e *echo) note(args ...any) error {
	e.calls <- exchange{args: args}
	return nil
}

type (
	ctx = context.Context
	id  = streambed.StreamID
)

func (e *echo) ID() streambed.StoreID { return "echo" }
func (e *echo) Describe(_ ctx, s id) (streambed.Info, error) {
	if s == (id{}) {
		return streambed.Info{}, streambed.ErrNotFound // The server is checking the store's health.
	}
	return reply[streambed.Info](e, s)
}
func (e *echo) Append(_ ctx, r streambed.AppendRequest) (streambed.Cursor, error) {
	cursor := filled[streambed.Cursor](new(filler))
	cursor.Stream = r.Stream
	e.calls <- exchange{[]any{r}, cursor}
	return cursor, nil
}
func (e *echo) Create(_ ctx, n streambed.Name, o streambed.CreateOptions) (streambed.Info, error) {
	return reply[streambed.Info](e, n, o)
}
func (e *echo) Lookup(_ ctx, n streambed.Name) (streambed.Info, error) {
	return reply[streambed.Info](e, n)
}
func (e *echo) DescribeProducer(_ ctx, s id, p string) (streambed.ProducerInfo, error) {
	return reply[streambed.ProducerInfo](e, s, p)
}
func (e *echo) Inspect(_ ctx, r streambed.InspectRequest) (streambed.Inspection, error) {
	return reply[streambed.Inspection](e, r)
}
func (e *echo) List(_ ctx, r streambed.ListRequest) ([]streambed.Info, error) {
	return reply[[]streambed.Info](e, r)
}
func (e *echo) Read(_ ctx, r streambed.ReadRequest) (streambed.Page, error) {
	return reply[streambed.Page](e, r)
}
func (e *echo) Write(_ ctx, r streambed.WriteRequest) (streambed.WriteResult, error) {
	return reply[streambed.WriteResult](e, r)
}
func (e *echo) Promote(_ ctx, s id, t streambed.Task) (protocol.Receipt, error) {
	return reply[protocol.Receipt](e, s, t)
}
func (e *echo) Pending(_ ctx, s id) ([]protocol.Pending, error) {
	return reply[[]protocol.Pending](e, s)
}
func (e *echo) Look(_ ctx, r protocol.LookRequest) (protocol.View, error) {
	return reply[protocol.View](e, r)
}
func (e *echo) AwaitRun(_ ctx, r protocol.RunRequest) (protocol.RunStatus, error) {
	return reply[protocol.RunStatus](e, r)
}
func (e *echo) ListCarried(_ ctx, r protocol.CarriedRequest) ([]protocol.Carried, error) {
	return reply[[]protocol.Carried](e, r)
}
func (e *echo) BeginRun(_ ctx, s id, g int64, run string, r *protocol.Replacement) error {
	return e.note(s, g, run, r)
}
func (e *echo) Runs(_ ctx, s id, from string, n int) ([]protocol.Run, error) {
	return reply[[]protocol.Run](e, s, from, n)
}
func (e *echo) Digests(_ ctx, s id, n int64) ([]uint64, error)          { return reply[[]uint64](e, s, n) }
func (e *echo) DueForReview(_ ctx, r protocol.DueRequest) ([]id, error) { return reply[[]id](e, r) }
func (e *echo) Touch(_ ctx, s id) error                                 { return e.note(s) }
func (e *echo) Truncate(_ ctx, s id, n int64) error                     { return e.note(s, n) }
func (e *echo) CloseStream(_ ctx, s id, o streambed.Outcome) error      { return e.note(s, o) }
func (e *echo) Delete(_ ctx, s id) error                                { return e.note(s) }
func (e *echo) Drop(_ ctx, s id, t streambed.Task) error                { return e.note(s, t) }
func (e *echo) RollBack(_ ctx, s id, r protocol.Rollback) error         { return e.note(s, r) }
func (e *echo) Review(_ ctx, s id, r protocol.Review) error             { return e.note(s, r) }
func (e *echo) Stage(_ ctx, s id, t streambed.Task, f protocol.Effects) error {
	return e.note(s, t, f)
}
func (e *echo) Reconcile(_ ctx, s id, g int64, o streambed.Outcome) error { return e.note(s, g, o) }
func (e *echo) Erase(_ ctx, r streambed.EraseRequest) (streambed.EraseResult, error) {
	return reply[streambed.EraseResult](e, r)
}
func (e *echo) BeginAttempt(_ ctx, r protocol.AttemptRequest) (int64, error) {
	return reply[int64](e, r)
}
func (e *echo) AddWork(_ ctx, s id, w protocol.Work) error      { return e.note(s, w) }
func (e *echo) Resolve(_ ctx, s id, v []protocol.Verdict) error { return e.note(s, v) }
func (e *echo) ListWork(_ ctx, r protocol.WorkRequest) ([]protocol.Work, error) {
	return reply[[]protocol.Work](e, r)
}
func (e *echo) SetListener(_ ctx, r protocol.ListenerRequest) (protocol.Listener, error) {
	return reply[protocol.Listener](e, r)
}
func (e *echo) Listeners(_ ctx, r protocol.ListenersRequest) (protocol.Listeners, error) {
	return reply[protocol.Listeners](e, r)
}
func (e *echo) Subscriptions(_ ctx, r protocol.SubscriptionsRequest) (protocol.Subscriptions, error) {
	return reply[protocol.Subscriptions](e, r)
}
func (e *echo) Schedule(_ ctx, s id, run string, b protocol.ChannelBatch) (protocol.ChannelBatch, error) {
	return reply[protocol.ChannelBatch](e, s, run, b)
}

// arguments returns a context and the rest of a method's arguments, filled.
func arguments(t *testing.T, method reflect.Method) []reflect.Value {
	f, args := new(filler), []reflect.Value{reflect.ValueOf(testContext(t))}
	for i := 1; i < method.Type.NumIn(); i++ {
		arg := reflect.New(method.Type.In(i)).Elem()
		f.fill(arg)
		if p, ok := arg.Addr().Interface().(*streambed.CreateOptions); ok {
			// Lookup and the results have the fields that cannot go with the rest.
			p.Expiry.Idle, args[1] = 0, reflect.ValueOf(streambed.Name{ID: "a"})
		}
		if _, ok := arg.Interface().(protocol.Effects); ok {
			// Only the owner's task can have every effect.
			args[2].FieldByName("Workflow").SetZero()
		}
		args = append(args, arg)
	}
	return args
}

// A field that fails here needs its line in store.proto, and a method needs its line above.
func TestEveryFieldOfEveryCallCrossesTheWire(t *testing.T) {
	t.Parallel()
	store := &echo{calls: make(chan exchange, 1)}
	client := dial(t, serve(t, store))
	for method := range reflect.TypeFor[protocol.Store]().Methods() {
		if method.Type.NumIn() == 0 {
			continue
		}
		t.Run(method.Name, func(t *testing.T) {
			args := arguments(t, method)
			var sent []any
			for _, arg := range args[1:] {
				sent = append(sent, arg.Interface())
			}
			results := reflect.ValueOf(client).MethodByName(method.Name).Call(args)
			var got any
			if pages, ok := results[0].Interface().(iter.Seq2[streambed.Page, error]); ok {
				for page, err := range pages {
					require.NoError(t, err)
					got = page
				}
			} else if require.Nil(t, results[len(results)-1].Interface()); len(results) > 1 {
				got = results[0].Interface()
			}
			seen := <-store.calls
			require.Equal(t, sent, seen.args)
			require.Equal(t, seen.result, got)
		})
	}
}
